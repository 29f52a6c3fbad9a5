"""Intervals, scores, gates, losses and the search, against planted truth and other libraries."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

pytest.importorskip("torch")
pytest.importorskip("darksignal_tau", reason="the tau plugin is not installed")

import torch
from darksignal_tau.conformal import half_width
from darksignal_tau.grading import gate, grade, grade_shuffled, worst
from darksignal_tau.network import LOSSES, Network, check_device, count_parameters
from darksignal_tau.scores import scatter_ratio, score
from darksignal_tau.search import Trial, choose, draw_designs
from darksignal_tau.settings import Design, Limits, Loss, Preset

from darksignal_cli import CorrectorError, Estimate, InputError

RNG = np.random.default_rng(0)
TRUE, ERROR, CALIBRATION = RNG.uniform(0.05, 0.07, 500), *RNG.normal(0, 4e-4, (2, 500))
DESIGN = Design(blocks=2, filters=4, dense_layers=1, width=10, dropout=0.2, learning_rate=0.01, loss=Loss.MSE)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(20, 60), st.sampled_from([0.5, 0.68, 0.9, 0.95]))
def test_leaving_each_residual_out_covers_at_the_level_and_no_more_than_needed(count, level):
    residuals = np.random.default_rng(count).standard_cauchy(count)
    covered = np.mean([abs(residuals[n]) <= half_width(np.delete(residuals, n), level) for n in range(count)])
    assert level - 1e-9 <= covered < level + 1 / count


@pytest.mark.parametrize("level", [0.999, 90, 0, np.nan])
def test_a_level_that_cannot_be_met_is_refused(level):
    with pytest.raises(InputError, match="--level"):
        half_width(CALIBRATION, level)


def test_scores_match_scipy():
    predicted = 0.9 * TRUE + 0.007 + ERROR
    found, line = score(TRUE, predicted, CALIBRATION), stats.linregress(TRUE, predicted)
    assert (found.slope.value, found.intercept) == pytest.approx((line.slope, line.intercept))
    assert found.slope.high - found.slope.low == pytest.approx(2 * 1.96 * line.stderr, rel=0.15)
    assert found.scatter_percent.value == pytest.approx(100 * stats.tstd(predicted / TRUE))
    assert found.error_ratio.value**2 == pytest.approx(1 - metrics.r2_score(TRUE, predicted))
    binned = stats.binned_statistic(TRUE, predicted - TRUE, bins=10).statistic
    assert [each.bias for each in found.bins] == pytest.approx(binned)
    assert scatter_ratio(TRUE, TRUE + 2 * ERROR, TRUE + ERROR).value == pytest.approx(2)


@pytest.mark.parametrize(
    ("error", "calibration", "broken"),
    [
        (ERROR, CALIBRATION, None),
        (ERROR - 0.0012, 9 * CALIBRATION, "bias"),
        (ERROR - 0.06 * (TRUE - 0.06), 9 * CALIBRATION, "slope"),
        (7 * ERROR, 9 * CALIBRATION, "scatter"),
        (ERROR, 0.6 * CALIBRATION, "coverage"),
    ],
)
def test_each_planted_fault_breaks_its_own_gate(error, calibration, broken):
    gates = grade("planted", score(TRUE, TRUE + error, calibration), Limits())
    assert worst(gates) == ("FAIL" if broken else "PASS")
    assert all(broken in each.quantity for each in gates if each.verdict == "FAIL")


def test_too_little_evidence_is_never_a_pass():
    assert worst(grade("few", score(TRUE[:20], TRUE[:20] + ERROR[:20] / 9, CALIBRATION), Limits())) == "INCONCLUSIVE"
    one_tau = np.full(500, 0.06)
    assert worst(grade("no slope", score(one_tau, one_tau + ERROR, CALIBRATION), Limits())) == "INCONCLUSIVE"
    assert gate("", "", Estimate(np.nan, np.nan, np.nan), "max", 1).verdict == "INCONCLUSIVE"


def test_the_shuffled_control_fails_if_anything_is_recovered():
    assert worst(grade_shuffled("blind", score(TRUE, 0.06 + ERROR, CALIBRATION))) == "PASS"
    assert worst(grade_shuffled("leak", score(TRUE, (0.06 + TRUE) / 2, CALIBRATION))) == "FAIL"


def test_the_losses_match_scikit_learn():
    true, predicted = 1000 * TRUE, 1000 * (TRUE + ERROR)
    expected = {
        Loss.RSR: metrics.mean_squared_error(np.ones(500), predicted / true),
        Loss.MSE: metrics.mean_squared_error(true, predicted),
        Loss.MAE: metrics.mean_absolute_error(true, predicted),
        Loss.MAPE: 100 * metrics.mean_absolute_percentage_error(true, predicted),
        Loss.MSLE: metrics.mean_squared_log_error(true, predicted),
    }
    found = {name: loss(torch.tensor(predicted), torch.tensor(true)).item() for name, loss in LOSSES.items()}
    assert found == pytest.approx(expected)


def test_the_network_has_the_papers_layers():
    layers = [type(layer).__name__ for layer in Network(DESIGN, 30).neurons]
    assert layers[:8] == ["Conv2d", "ReLU", "BatchNorm2d", "MaxPool2d"] * 2
    assert layers[8:] == ["AdaptiveAvgPool2d", "Flatten", "Dropout", "Linear", "ReLU", "Dropout", "Linear"]
    convolutions, dense = (30 * 9 + 3) * 4 + (4 * 9 + 3) * 8, 9 * 10 + 11 * 20 + 21
    assert count_parameters(DESIGN, 30) == convolutions + dense


@pytest.mark.parametrize("preset", list(Preset))
def test_a_search_tries_every_loss_and_follows_its_seed(preset):
    designs = draw_designs(preset.training, 1)
    assert {design.loss for design in designs} == set(Loss)
    assert designs == draw_designs(preset.training, 1) != draw_designs(preset.training, 2)
    assert preset.simulation.grid >= 2 ** max(preset.training.blocks)


def test_the_smallest_design_that_performs_well_is_chosen():
    trials = [Trial(DESIGN, size, error**2, 0) for size, error in ((10, 2.0), (20, 1.04), (30, 1.0), (15, 1.06))]
    diverged = Trial(DESIGN, 5, np.nan, np.nan)
    assert choose([diverged, *trials]).parameters == 20
    with pytest.raises(CorrectorError, match="diverged"):
        choose([diverged])


@pytest.mark.parametrize("device", ["abacus", "cuda:99", "meta", ""])
def test_a_device_that_cannot_be_used_is_refused(device):
    with pytest.raises(InputError, match="--device"):
        check_device(device)
