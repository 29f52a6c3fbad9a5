"""Intervals, scores, gates, losses and the search, against planted truth and other libraries."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import ensemble, metrics

pytest.importorskip("torch")
pytest.importorskip("darksignal_tau", reason="the tau plugin is not installed")

import torch
from darksignal_tau.conformal import ErrorModel, Intervals, half_width
from darksignal_tau.forest import as_arrays, predict_from_forest
from darksignal_tau.grading import gate, grade, grade_shuffled, worst
from darksignal_tau.network import LOSSES, Network, check_device, count_parameters
from darksignal_tau.novelty import Familiar
from darksignal_tau.scores import scatter_ratio, score
from darksignal_tau.search import Trial, choose, draw_designs
from darksignal_tau.settings import Design, Limits, Loss, Preset
from darksignal_tau.stacking import stack
from darksignal_tau.summaries import summarise

from darksignal_cli import CorrectorError, Estimate, InputError

RNG = np.random.default_rng(0)
TRUE, ERROR, CALIBRATION = RNG.uniform(0.05, 0.07, 500), *RNG.normal(0, 4e-4, (2, 500))
DESIGN = Design(blocks=2, filters=4, dense_layers=1, width=10, dropout=0.2, learning_rate=0.01, loss=Loss.MSE)


def scored(true, predicted, residuals):
    return score(true, predicted, partial(Intervals(residuals).bounds, predicted, None))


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
    found, line = scored(TRUE, predicted, CALIBRATION), stats.linregress(TRUE, predicted)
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
    gates = grade("planted", scored(TRUE, TRUE + error, calibration), Limits())
    assert worst(gates) == ("FAIL" if broken else "PASS")
    assert all(broken in each.quantity for each in gates if each.verdict == "FAIL")


def test_too_little_evidence_is_never_a_pass():
    assert worst(grade("few", scored(TRUE[:20], TRUE[:20] + ERROR[:20] / 9, CALIBRATION), Limits())) == "INCONCLUSIVE"
    one_tau = np.full(500, 0.06)
    assert worst(grade("no slope", scored(one_tau, one_tau + ERROR, CALIBRATION), Limits())) == "INCONCLUSIVE"
    assert gate("", "", "", Estimate(np.nan, np.nan, np.nan), "max", 1).verdict == "INCONCLUSIVE"


def test_the_shuffled_control_fails_if_anything_is_recovered():
    assert worst(grade_shuffled("blind", scored(TRUE, 0.06 + ERROR, CALIBRATION))) == "PASS"
    assert worst(grade_shuffled("leak", scored(TRUE, (0.06 + TRUE) / 2, CALIBRATION))) == "FAIL"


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


def levelling_estimator(count, seed):
    """Its estimates level off at both ends of the range, and its noise, which a summary shows, varies threefold."""
    rng = np.random.default_rng(seed)
    true, noise = rng.uniform(0.05, 0.07, count), rng.uniform(1, 3, count)
    estimates = true - 0.0012 * ((true - 0.06) / 0.01) ** 3 + 2e-4 * noise * rng.standard_normal(count)
    return true, estimates, noise[:, None, None] * np.ones((1, 1, 2))


def test_adaptive_intervals_hold_at_each_tau_and_noise_where_one_width_does_not():
    errors, calibration = ErrorModel.learn(*levelling_estimator(2000, 1)), levelling_estimator(2000, 2)
    true, estimates, summaries = levelling_estimator(20_000, 3)
    adaptive, plain = Intervals(errors.residuals(*calibration), errors), Intervals(calibration[1] - calibration[0])

    def coverage(intervals, along):
        low, high = intervals.bounds(estimates, summaries, 0.9)
        return stats.binned_statistic(along, (low <= true) & (true <= high), bins=10).statistic

    for along in (true, summaries[:, 0, 0]):
        assert coverage(adaptive, along) == pytest.approx(0.9, abs=0.05)
    assert coverage(plain, true).min() < 0.75


def test_intervals_cover_on_average_even_for_an_estimator_that_knows_nothing():
    (true, _, summaries), guesses = levelling_estimator(6000, 4), np.random.default_rng(5).normal(0.06, 1e-4, 6000)
    fit, calibration, test = ([each[part::3] for each in (true, guesses, summaries)] for part in range(3))
    errors = ErrorModel.learn(*fit)
    low, high = Intervals(errors.residuals(*calibration), errors).bounds(*test[1:], 0.9)
    assert np.mean((low <= test[0]) & (test[0] <= high)) == pytest.approx(0.9, abs=0.025)


def test_the_stack_weights_members_by_inverse_variance_and_has_unit_slope():
    rng = np.random.default_rng(6)
    true = rng.uniform(0.05, 0.07, 20_000)
    members = [true + rng.normal(0, noise, 20_000) for noise in (0.002, 0.004)] + [rng.permutation(true)]
    assert stack(np.array(members), true, np.empty((len(true), 0))) == pytest.approx([0.8, 0.2, 0, 0], abs=0.01)
    assert stack(np.array(members[2:]), true, np.empty((len(true), 0)))[0] < 0.03


def test_the_stack_counts_an_error_that_follows_the_cosmology_four_times():
    true, sigma8, noise = np.random.default_rng(0).standard_normal((3, 50_000))
    members = true + 0.1 * np.array([sigma8, noise])
    # Inverse-variance weights, for the variances (1 + ANCHOR) and 1.
    assert stack(members, true, sigma8[:, None])[:2] == pytest.approx([0.2, 0.8], abs=0.01)


def test_stored_trees_predict_as_scikit_learn_does():
    features = np.random.default_rng(7).random((600, 4))
    trees = ensemble.ExtraTreesRegressor(5, random_state=0).fit(features[:500], TRUE)
    forest = as_arrays(trees)
    assert predict_from_forest(forest, features) == pytest.approx(trees.predict(features), rel=1e-12)
    forest["children"][0] = 0
    with pytest.raises(ValueError, match="loop"):
        predict_from_forest(forest, features)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_summaries_match_their_definitions_in_any_unit(unit):
    cubes = np.random.default_rng(8).exponential(size=(2, 20, 64, 64))
    found = summarise([(unit * cubes).astype(np.float32)]) / unit
    spreads = [each.std(axis=(2, 3)) for each in (cubes, np.diff(cubes, axis=2), np.diff(cubes, axis=3))]
    moments = [stats.moment(cubes, order, axis=(2, 3)) ** (1 / order) for order in (3, 4)]
    assert found[:, :5] == pytest.approx(np.stack([*spreads, *moments], axis=1), rel=1e-4)
    assert found[:, 5:].mean(axis=(0, 2)) == pytest.approx(1, abs=0.08)


def test_one_familiar_cube_in_200_is_flagged():
    training, calibration, fresh = np.random.default_rng(9).standard_normal((3, 4000, 3, 2))
    assert np.mean(Familiar.learn(training, calibration).novelty(fresh) > 1) == pytest.approx(0.005, abs=0.004)
