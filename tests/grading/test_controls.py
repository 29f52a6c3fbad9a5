from dataclasses import replace

import numpy as np
import pytest
from support import smooth_sky

import darksignal_cli as ds
from darksignal_cli.geometry.bands import gate_bands
from darksignal_cli.grading.controls.sequential import TOTAL_ERROR, looks
from darksignal_cli.grading.controls.trials import ControlsPlan
from darksignal_cli.grading.gates import Gate
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.methods.linear import linear
from darksignal_cli.methods.trees import gbm
from darksignal_cli.statistics.jackknife import Jackknife, leave_one_out

SMALL_WORLD = ds.FlatWorld(size=32)


def broken(result):
    return {(gate.source, gate.measure) for gate in result.gates if gate.verdict == "FAIL"}


def boosts_when_contaminated(train, target, *, seed):
    fit = linear(train, train.footprint, seed=seed)
    return (
        gbm(train, target, seed=seed, trees=40)
        if fit.var() > 0.01 * train.values.var()
        else linear(train, target, seed=seed)
    )


@pytest.fixture(scope="module")
def synthetic(small):
    """The twin of the real surveys, for a checkout without them."""
    return small.load()


@pytest.fixture(scope="module")
def curved(synthetic):
    """A survey whose selection no straight line can follow."""
    dust, stars, _ = synthetic.footprint.templates.T
    counts = np.random.default_rng(0).binomial(
        synthetic.survey.counts.astype(int), 0.8 + 0.15 * np.tanh(2 * dust * stars)
    )
    return replace(synthetic, survey=ds.Survey.from_counts(synthetic.footprint, counts))


@pytest.mark.parametrize("survey", ["synthetic", "lrg"])
@pytest.mark.parametrize(("method", "verdict"), [("linear", "PASS"), ("none", "FAIL")])
def test_verdicts_where_the_selection_is_linear(survey, method, verdict, request):
    result = ds.controls(request.getfixturevalue(survey), method)
    assert result.verdict == verdict
    assert {each.verdict for each in result.bands} == {verdict}


@pytest.mark.parametrize("survey", ["curved", "catwise"])
def test_what_a_method_leaves_in_withholds_its_pass_and_only_the_data_show_it(survey, request):
    inputs = request.getfixturevalue(survey)
    result = ds.controls(inputs, "linear", mocks=32)
    assert result.verdict != "PASS" and "the false power left in" in result.reason
    without = ds.controls(ds.Inputs(inputs.footprint), "linear", mocks=64)
    assert without.verdict == "PASS" and "linear in the templates" in without.reason


def test_a_pass_rests_on_59_fits_with_and_without_contamination_and_on_fewer_than_160(synthetic):
    for source in (synthetic, ds.Inputs(synthetic.footprint)):
        mocks = {each.name.id: each.mocks for each in ds.controls(source, "linear").controls}
        pairs = sum(mocks.get(name, 0) for name in ("linear", "nonlinear", "fitted"))
        assert min(mocks["zero"] + mocks["spurious"], 2 * pairs) >= 59
        assert sum(mocks.values()) + pairs < 160


def test_no_scale_below_the_gates_can_be_asked_for():
    with pytest.raises(ds.InputError, match="lmin"):
        ds.controls(SMALL_WORLD, "linear", lmin=0)


@pytest.mark.parametrize("survey", ["synthetic", "catwise"])
def test_boosting_erases_the_signal(survey, request):
    result = ds.controls(request.getfixturevalue(survey), ds.Method("gbm", {"trees": 60}))
    assert result.verdict == "FAIL"
    assert ("zero", "erased") in broken(result)


def test_block_cross_fitting_fails_by_adding_power_and_the_band_is_named(catwise):
    result = ds.controls(catwise, ds.Method("gbm", {"trees": 30}, crossfit="blocks"))
    assert result.verdict == "FAIL"
    assert "false power added" in result.reason
    assert "≤ ℓ <" in result.reason


def test_a_corrector_that_boosts_only_when_contaminated_fails_the_default_gates_alone(synthetic):
    result = ds.controls(synthetic, boosts_when_contaminated)
    assert result.verdict == "FAIL"
    assert {control for control, _ in broken(result)} <= {"linear", "nonlinear", "fitted"}
    assert ds.controls(synthetic, boosts_when_contaminated, gates="paper", mocks=8).verdict == "PASS"


def test_the_forced_loss_matches_the_published_figure(shared_data):
    result = ds.controls(ds.load(None, shared_data / "catwise/templates.fits"), "linear")
    np.testing.assert_allclose([row.transfer.value for row in result.controls[0].bands], [0.91, 1, 1], atol=0.025)


def test_a_planted_loss_is_measured_in_every_band():
    def erases_a_fifth(train, target, *, seed):
        fit = linear(train, target, seed=seed)
        return fit + 0.2 * (train.values - fit)

    for control in ds.controls(None, erases_a_fifth, mocks=8).controls:
        for row in control.bands:
            assert row.transfer.value == pytest.approx(0.8 * row.linear_transfer.value, abs=0.03)


def test_over_correction_fails():
    result = ds.controls(SMALL_WORLD, lambda train, target, seed: 1.1 * linear(train, target, seed=seed))
    assert ("strong", "removal_beyond") in broken(result)


@pytest.mark.parametrize("seed", range(4))
def test_a_corrector_that_erases_only_now_and_then_does_not_pass(seed):
    def erratic(train, target, *, seed):
        return train.values if seed % 10 == 0 else linear(train, target, seed=seed)

    assert ds.controls(SMALL_WORLD, erratic, mocks=64, seed=seed).verdict != "PASS"


def test_too_few_mocks_cannot_pass():
    assert ds.controls(SMALL_WORLD, "linear", mocks=4).verdict == "INCONCLUSIVE"


def test_a_ruinous_forced_loss_withholds_the_pass_until_declared(small):
    rng = np.random.default_rng(0)
    inputs = ds.load(small.counts, [smooth_sky(rng, slope=4) for _ in range(60)], ordering="ring")
    result = ds.controls(inputs, "linear", mocks=16)
    assert result.verdict == "INCONCLUSIVE"
    assert "`debiased`" in result.reason
    assert ds.controls(inputs, "linear", mocks=16, debiased=True).verdict == "PASS"


def test_a_gate_that_is_just_broken_passes_within_the_error_budget():
    rng, schedule, passes = np.random.default_rng(0), list(looks(400)), 0
    for samples in rng.normal(size=(1000, 400)):
        gates = (Gate("", "", Jackknife(leave_one_out(samples[:count])), "max", 0.0, id="") for count in schedule)
        passes += any(gate.decide(TOTAL_ERROR / len(schedule), 1e-9).verdict == "PASS" for gate in gates)
    assert 0 < passes <= 15


def test_a_gates_file_sets_thresholds_and_names_a_typo(tmp_path):
    (tmp_path / "gates.toml").write_text("[gates]\nmin_removal = 0.5\n")
    assert ds.Gates.named(tmp_path / "gates.toml") == replace(ds.Gates(), min_removal=0.5)
    (tmp_path / "gates.toml").write_text("min_removel = 0.5\n")
    with pytest.raises(ds.InputError, match=r"'min_removel'.*'min_removal'"):
        ds.Gates.named(tmp_path / "gates.toml")


def test_cross_fitting_restores_what_memorising_erases():
    result = ds.crossfit(SMALL_WORLD, ds.Method("gbm", {"trees": 60}), mocks=4)
    in_sample, blocks, pixels = result.schemes
    assert in_sample.transfer.clean.value < pixels.transfer.clean.value < blocks.transfer.clean.value
    assert in_sample.r_squared.value > pixels.r_squared.value > blocks.r_squared.value


def test_failing_fast_spares_a_bad_method_the_other_controls():
    fits = []

    def erases(train, target, *, seed):
        fits.append(seed)
        return 0.3 * train.values

    result = ds.controls(SMALL_WORLD, erases, fail_fast=True)
    assert result.verdict == "FAIL" and len(fits) == 8
    assert broken(result) <= broken(ds.controls(SMALL_WORLD, erases))


@pytest.mark.parametrize("method", ["linear", "none"])
def test_failing_fast_changes_nothing_for_a_method_that_keeps_the_signal(method):
    fast, usual = (ds.controls(SMALL_WORLD, method, mocks=64, fail_fast=each) for each in (True, False))
    assert (fast.verdict, fast.gates, fast.controls) == (usual.verdict, usual.gates, usual.controls)


def test_each_pair_of_the_fitted_selection_has_a_draw_of_its_own(curved):
    method = ds.Method("linear")
    plan = ControlsPlan.of(
        SurveySetup.of(curved, None, 0), method, method, gate_bands(curved.footprint.geometry), False
    )
    draws = np.concatenate(list(plan.with_selections(range(96)).selections.values()))
    assert len(np.unique(draws, axis=0)) == 96
