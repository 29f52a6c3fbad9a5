"""The paper's six hypotheses, judged on its own methods by the rules in docs/study.md."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

import pandas as pd

from darksignal_cli.core.results import Estimate
from darksignal_cli.paper.study.ladders import RIGID, gap_growth, selected_rungs
from darksignal_cli.paper.study.scores import CONTROLS, FLEXIBLE, PAPER_METHODS, control_score, pooled_share
from darksignal_cli.paper.study.table import by_replicate, mean_of, paired, select
from darksignal_cli.statistics.resampling import bootstrap_mean, holm, wilcoxon_p

SIGNIFICANCE = 0.05
# A bootstrap of two replicates has only three outcomes.
MIN_REPLICATES = 3
NONLINEAR_FAMILIES = ("nonlinear", "artefacts")


class Outcome(StrEnum):
    SUPPORTED = "supported"
    REFUTED = "refuted"
    MIXED = "mixed"
    UNDECIDED = "undecided"
    NOT_TESTED = "not tested"


@dataclass(frozen=True)
class Comparison:
    name: str
    estimate: Estimate
    replicates: int
    holm_p: float | None = None


@dataclass(frozen=True)
class Hypothesis:
    name: str
    claim: str
    paper: Outcome
    verdict: Outcome
    reason: str
    comparisons: tuple[Comparison, ...]


Finding = tuple[Outcome, str, tuple[Comparison, ...]]
NO_RUNS: Finding = (Outcome.NOT_TESTED, "The study lacks the slices or methods that it needs.", ())


def judge_hypotheses(table: pd.DataFrame) -> tuple[Hypothesis, ...]:
    table = table[table["method"].isin(PAPER_METHODS)]
    removal = {method: removal_gain(table, method) for method in FLEXIBLE}
    growth = {method: gap_growth(table, method) for method in FLEXIBLE}
    scales = {method: -scale_difference(table, method) for method in ("linear", *FLEXIBLE)}
    claims: list[tuple[str, Outcome, Finding]] = [
        (
            "Flexible methods remove more nonlinear contamination than linear regression",
            Outcome.SUPPORTED,
            all_positive(removal),
        ),
        ("At matched removal, their extra erasure grows with ρ", Outcome.REFUTED, all_positive(growth)),
        ("Block cross-validation selects a capacity far from the best", Outcome.REFUTED, _selection_is_poor(table)),
        (
            "The controls catch methods that block cross-validation favours",
            Outcome.REFUTED,
            _controls_catch_more(table),
        ),
        (
            "Ridge beats flexible methods on weak signals and small maps",
            Outcome.SUPPORTED,
            all_positive(_excess_losses(table)),
        ),
        ("Large scales are erased more than small ones", Outcome.SUPPORTED, all_positive(scales)),
    ]
    return tuple(Hypothesis(f"H{n}", claim, paper, *found) for n, (claim, paper, found) in enumerate(claims, 1))


def all_positive(differences: Mapping[str, pd.Series]) -> Finding:
    """Judge the claim that every one of these paired differences, each with one value for each replicate, is positive.

    One holds if its mean is positive and its two-sided signed-rank p (Wilcoxon 1945), after the correction of
    Holm (1979) for their number, is below 0.05, as in §6 of the DarkSignal paper.
    """
    tested = {name: values for name, values in differences.items() if len(values)}
    if not tested:
        return NO_RUNS
    adjusted = holm([wilcoxon_p(values) for values in tested.values()])
    comparisons = tuple(
        Comparison(name, bootstrap_mean(values), len(values), float(p))
        for (name, values), p in zip(tested.items(), adjusted, strict=True)
    )
    missed = [
        each for each, p in zip(comparisons, adjusted, strict=True) if p >= SIGNIFICANCE or each.estimate.value <= 0
    ]
    held = f"It holds in {len(tested) - len(missed)} of {len(tested)} comparisons at Holm p < {SIGNIFICANCE}"
    if not missed:
        return Outcome.SUPPORTED, f"{held}.", comparisons
    # n pairs cannot give a two-sided signed-rank p below 2/2^n.
    thin = [each.name for each in missed if 2 * len(tested) * 0.5**each.replicates >= SIGNIFICANCE]
    if len(thin) == len(missed):
        return Outcome.UNDECIDED, f"{held}, and the rest have too few replicates to decide.", comparisons
    caveat = f" Too few replicates to decide: {'; '.join(thin)}." if thin else ""
    if len(missed) < len(tested):
        return Outcome.MIXED, f"{held}, and not for {'; '.join(each.name for each in missed)}.{caveat}", comparisons
    return Outcome.REFUTED, f"{held}.{caveat}", comparisons


def removal_gain(table: pd.DataFrame, method: str) -> pd.Series:
    """H1: removal(method) − removal(linear), by replicate, on nonlinear contamination."""
    rows = select(table, "family", contamination=NONLINEAR_FAMILIES)
    return paired(rows[rows["method"] == method], rows[rows["method"] == "linear"], "removal")


def excess_loss(rows: pd.DataFrame, method: str) -> pd.Series:
    """H5: loss(method) − loss(ridge), by replicate."""
    return paired(rows[rows["method"] == method], rows[rows["method"] == RIGID], "loss")


def scale_difference(table: pd.DataFrame, method: str) -> pd.Series:
    """H6: ⟨T(k < 6)⟩ − ⟨T(k ≥ 6)⟩, by replicate, on the canonical world."""
    rows = select(table, "canonical", method=method)
    return by_replicate(rows, rows["large_scale"] - rows["small_scale"])


def poor_selections(table: pd.DataFrame) -> Comparison:
    """H3: the share of ladders with |rung of the best block-CV R² − rung of the least loss| > 1."""
    rows = selected_rungs(table[table["method"].isin(FLEXIBLE)], "blocks")
    share = pooled_share(rows, (rows["rung"] - rows["best_rung"]).abs() > 1)
    return Comparison("share of choices more than one rung from the least loss", share, rows["replicate"].nunique())


def block_scores(table: pd.DataFrame) -> dict[bool, dict[str, Comparison]]:
    """Block-CV R² by method, under whether its mean transfer meets the zero-contamination threshold."""
    scores: dict[bool, dict[str, Comparison]] = {True: {}, False: {}}
    for method, rows in select(table, "validation", method=PAPER_METHODS, scheme="blocks", status="ok").groupby(
        "method"
    ):
        if pd.notna(transfer := control_score(table, "zero", method).metric.value):
            meets = transfer >= CONTROLS["zero"][1]
            name = f"R² of {method}, which {'meets' if meets else 'fails'} the control"
            scores[meets][method] = Comparison(name, mean_of(rows, "r_squared"), rows["replicate"].nunique())
    return scores


def _excess_losses(table: pd.DataFrame) -> dict[str, pd.Series]:
    weak, small = select(table, "snr"), select(table, "size")
    hard = pd.concat([weak[weak["signal_sd"] <= 0.5], small[small["size"] <= 32]]).drop_duplicates(["run", "method"])
    return {
        f"{method} at {world}": excess_loss(rows, method)
        for world, rows in hard.groupby("world")
        for method in FLEXIBLE
    }


def _selection_is_poor(table: pd.DataFrame) -> Finding:
    poor = poor_selections(table)
    if not poor.replicates:
        return NO_RUNS
    share = poor.estimate
    reason = f"{share.value:.0%} of its choices are more than one rung from the least loss; the claim needs most."
    if poor.replicates < MIN_REPLICATES or share.low <= 0.5 <= share.high:
        return Outcome.UNDECIDED, reason, (poor,)
    return Outcome.SUPPORTED if share.low > 0.5 else Outcome.REFUTED, reason, (poor,)


def _controls_catch_more(table: pd.DataFrame) -> Finding:
    """H4: the best block-CV R² of a method that fails the zero control − the best of one that meets it."""
    scores = block_scores(table)
    if not (scores[True] and scores[False]):
        return NO_RUNS
    good, bad = (max(scores[meets].items(), key=lambda item: item[1].estimate.value) for meets in (True, False))
    rows = select(table, "validation", scheme="blocks")
    lead = paired(rows[rows["method"] == bad[0]], rows[rows["method"] == good[0]], "r_squared")
    margin = bootstrap_mean(lead)
    comparisons = (good[1], bad[1], Comparison(f"{bad[0]} − {good[0]}", margin, len(lead)))
    reason = (
        f"The best R² is {bad[1].estimate.value:.3f} ({bad[0]}) among methods that fail the zero-contamination "
        f"control, and {good[1].estimate.value:.3f} ({good[0]}) among the rest."
    )
    if len(lead) < MIN_REPLICATES or margin.low <= 0 <= margin.high:
        return Outcome.UNDECIDED, reason, comparisons
    return Outcome.SUPPORTED if margin.low > 0 else Outcome.REFUTED, reason, comparisons
