"""The analyses, on tables whose truth is planted and on one small real study."""

import numpy as np
import pandas as pd
import pytest

from darksignal_cli.paper.study.hypotheses import all_positive, judge_hypotheses
from darksignal_cli.paper.study.ladders import clean_at_removal
from darksignal_cli.paper.study.measure import METRICS
from darksignal_cli.paper.study.run import study
from darksignal_cli.paper.study.scores import grid_rows, rank_methods, score_methods
from darksignal_cli.paper.study.table import mean_of, select
from darksignal_cli.reports.study_figures import write_figures

ROW = {"world": "w", "rung": np.nan, "default": True, "scheme": "in-sample", "status": "ok", "oracle": False}
ROW |= {"contamination": "linear", "amplitude": 1.5, "rho": 0.3, "signal_sd": 1.0, "size": 64}
ROW |= dict.fromkeys(METRICS, np.nan)


def planted(*cells, replicates=10):
    """Each cell once per replicate, with a little scatter on its metrics."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame([ROW | cell | {"replicate": n} for cell in cells for n in range(replicates)])
    table[list(METRICS)] += 1e-3 * rng.standard_normal((len(table), len(METRICS)))
    return table.assign(run=range(len(table)))


def cells_where_claims_hold(sign, flexible="gbm"):
    """Every hypothesis is true for sign = 1, and false for −1."""
    shift = 0.2 * sign
    for method, effect in (("linear", 0), ("ridge", 0), (flexible, shift)):
        own = {"method": method}
        yield own | {"slice": "family", "contamination": "nonlinear", "removal": 0.5 + effect}
        yield own | {"slice": "snr", "signal_sd": 0.2, "loss": 0.5 + effect}
        yield own | {"slice": "canonical", "large_scale": 0.5, "small_scale": 0.5 + shift}
        yield own | {"slice": "zero", "transfer": 0.5 if effect else 1}
        yield own | {"slice": "validation", "scheme": "blocks", "r_squared": 0.4 + effect}
        for rho in (0, 0.5):
            yield own | {
                "slice": "ladder",
                "world": str(rho),
                "rho": rho,
                "rung": 1,
                "removal": 1,
                "clean": 0.7 - effect * rho,
            }
    for rung in (1, 2, 3):
        own = {"method": flexible, "slice": "validation", "rung": rung, "default": False}
        yield own | {"loss": rung}
        yield own | {"scheme": "blocks", "r_squared": shift * rung}


@pytest.mark.parametrize(("sign", "verdict"), [(1, "supported"), (-1, "refuted")])
def test_each_hypothesis_can_go_either_way(sign, verdict):
    assert [each.verdict for each in judge_hypotheses(planted(*cells_where_claims_hold(sign)))] == [verdict] * 6


def test_methods_from_outside_the_paper_do_not_enter_its_verdicts():
    table = planted(*cells_where_claims_hold(1))
    others = planted(*cells_where_claims_hold(-1, "whitened")).query("method == 'whitened'")
    assert judge_hypotheses(pd.concat([table, others], ignore_index=True)) == judge_hypotheses(table)


def test_too_few_replicates_decide_nothing_however_many_worlds_share_them():
    cells = [
        cell | {"world": f"{n}"} for cell in cells_where_claims_hold(1) if cell["slice"] == "family" for n in range(8)
    ]
    assert judge_hypotheses(planted(*cells, replicates=5))[0].verdict == "undecided"
    rising = pd.Series(np.arange(1.0, 11))
    assert all_positive({"a": rising, "b": -rising})[0] == "mixed"
    assert all_positive({"a": rising, "b": rising[:3]})[0] == "undecided"


def test_matched_removal_interpolates_at_the_first_crossing():
    assert clean_at_removal(np.array([0.5, 1.0, 0.7]), np.array([0.9, 0.4, 0.1]), 0.9) == pytest.approx(0.5)
    assert clean_at_removal(np.array([1.0]), np.array([0.0]), 0.8) == pytest.approx(0.2)
    assert np.isnan(clean_at_removal(np.array([0.5]), np.array([1.0]), 0.9))


def test_a_failed_run_is_never_safe():
    own = {"slice": "family", "method": "mine", "clean": 1, "removal": 1}
    hidden = own | {"world": "hidden", "contamination": "half-unmodelled", "removal": 0.5}
    (score,) = score_methods(planted(own, hidden, {"slice": "rho", "method": "mine", "status": "failed"}))
    shares = (score.safe, score.safe_without_half_unmodelled, score.safe_half_unmodelled)
    assert [each.value for each in shares] == pytest.approx([1 / 3, 1 / 2, 0])


def test_the_best_method_follows_the_loss_weights():
    both = {"slice": "family", "unexplained": 0}
    leaky, erasing = {"method": "a", "leakage": 0.3, "transfer": 1}, {"method": "b", "leakage": 0, "transfer": 0.6}
    ranking = rank_methods(grid_rows(planted(both | leaky, both | erasing)))
    winners = {each.weights: each.method for each in ranking.winners}
    assert (winners[1, 1, 1], winners[4, 1, 1], ranking.kendall_w.value) == ("a", "b", 1)


REAL = """
seeds = 3
methods = ["ridge", "gbm"]
world = { size = 32 }
[slices.canonical]
[slices.rho]
vary.rho = [0, 0.5]
[slices.ladder]
rungs = 2
methods = ["ridge"]
[slices.crossfit]
schemes = ["in-sample", "blocks", "pixels"]
[slices.new-sky]
protocol = "deploy"
skies = ["same", "new"]
[slices.ensemble]
protocol = "ensemble"
[slices.disagreement]
protocol = "disagreement"
seeds = 1
[slices.mechanism]
worlds = [{ covariates = "white", contamination = "none" }]
"""


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "real.toml").write_text(REAL)
    return study(folder / "real.toml", folder)


def test_erasure_needs_the_same_sky_and_the_same_blocks(real):
    def clean(part, **conditions):
        return mean_of(select(real.table, part, method="gbm", **conditions), "clean").value

    assert not real.failures
    assert clean("new-sky", sky="same") == pytest.approx(clean("canonical"), abs=0.02)
    assert clean("canonical") < 0.3 and clean("new-sky", sky="new") > 0.8
    assert clean("canonical") < clean("crossfit", scheme="pixels") < clean("crossfit", scheme="blocks")


def test_memorisation_takes_signal_and_noise_alike_and_shows_in_the_spread(real):
    white = select(real.table, "mechanism", method="gbm")
    assert white["transfer"].mean() == pytest.approx(white["noise_transfer"].mean(), abs=0.03)
    spread = select(real.table, "ensemble").groupby("method")["spread"].mean()
    assert spread["gbm"] > 2 * spread["ridge"]


def test_figures_and_the_papers_numbers_follow_the_slices(real):
    assert write_figures(real) == ["frontier.png", "ladders.png", "transfer.png", "rho.png", "mechanisms.png"]
    beside = {each.quantity: each.ours.value for each in real.paper}
    assert beside["Clean transfer: gbm"] == pytest.approx(
        real.table.query("slice == 'canonical' and method == 'gbm'")["clean"].mean()
    )
    assert "Clean transfer: mlp" not in beside
