import json
from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from support import NSIDE, smooth_sky, write_healpix

import darksignal_cli as ds
from darksignal_cli.core.inputs import WeightMap
from darksignal_cli.geometry.bands import band_means, gate_bands
from darksignal_cli.grading.audit.auditor import Auditor
from darksignal_cli.grading.audit.expectations import Expectations
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.methods.linear import linear
from darksignal_cli.mocks.responses import nonlinear_response
from darksignal_cli.statistics.band_response import BandResponse, band_power
from darksignal_cli.statistics.jackknife import leave_one_out


def with_weights(inputs, values, data=True):
    values = values * np.average(1 / values, weights=inputs.footprint.weights)
    return replace(inputs, weight_map=WeightMap("w", values), survey=inputs.survey if data else None, world=None)


@pytest.fixture(scope="module")
def mock(small):
    world = ds.simulate(small.load(), assume=ds.Assumptions(contamination="linear"), seed=3).world
    return ds.Inputs(world.survey.footprint, world.survey, world)


@pytest.fixture(scope="module")
def second_tier(mock):
    setup, bands = SurveySetup.of(mock, None, 0), gate_bands(mock.footprint.geometry)
    auditor = Auditor(setup, bands, ds.Gates(), False, Expectations.of(setup, bands))
    return lambda weights: auditor.second_tier(weights, auditor.first_tier(weights, False)[0])


def test_linear_weights_pass_only_with_their_declaration(cli, shared_data):
    templates = "--templates", shared_data / "catwise/templates.fits"
    cli("correct", shared_data / "catwise/counts.fits", *templates, "--method", "linear", "--out", "w.fits")
    ran = cli("audit", "w.fits", *templates, "--json", "-")
    assert (ran.status, ran.json["tier"]) == (0, 1)
    assert "preservation only" in ran.json["reason"]
    assert ran.json["tested"] and ran.json["not_tested"] and ran.json["assumptions"]

    weights = hp.read_map("w.fits")
    for name, factor in (("same.fits", 1), ("scaled.fits", 4)):
        write_healpix(name, {"WEIGHT": np.where(weights > 0, 1 / (1 + factor * (1 / weights - 1)).clip(0.1), np.nan)})
        assert cli("audit", name, *templates).status == 3
    assert cli("audit", "same.fits", *templates, "--fitted-on-these-templates").status == 0
    with fits.open("w.fits", "update") as file:
        file[1].data["WEIGHT"] = 1 / (1 + 1.5 * (1 / file[1].data["WEIGHT"] - 1))
    assert cli("audit", "w.fits", *templates).status == 3


def test_only_a_least_squares_method_writes_the_declaration(cli, small):
    ds.correct(small.load(), lambda train, target, seed: 3 * linear(train, target, seed=seed), keep_failed=True).write(
        "w.fits"
    )
    assert cli("audit", "w.fits", "--templates", small.templates_path).status == 3
    ds.correct(small.load(), "linear").write("w.fits")
    ran = cli("audit", "w.fits", "--templates", small.templates_path, "--exclude-templates", "DEPTH")
    assert ran.status == 3
    assert "header lists: DEPTH" in ran.out


@pytest.mark.parametrize("value", [-0.5, np.inf])
def test_invalid_weights_fail(cli, small, value):
    weights = 1 / small.selection
    weights[7] = value
    ran = cli("audit", write_healpix("w.fits", {"WEIGHT": weights}), "--templates", small.templates_path)
    assert ran.status == 1
    assert "negative or infinite" in ran.out


def test_the_bound_is_the_power_ratio_and_the_verdict_turns_where_it_says(mock):
    inputs = with_weights(mock, 1 + 0.01 * mock.footprint.templates[:, 0], data=False)
    turning = ds.audit(inputs).signal_sd_to_pass
    verdicts = [ds.audit(inputs, assume=ds.Assumptions(signal_sd=turning * factor)).verdict for factor in (0.99, 1.01)]
    assert verdicts == ["INCONCLUSIVE", "PASS"]

    sky, ell = np.zeros(12 * NSIDE**2), np.arange(2, 10)
    sky[mock.footprint.geometry.pixels] = inputs.weight_map.values - inputs.weight_map.values.mean()
    power = np.average(hp.anafast(sky, iter=0)[ell], weights=2 * ell + 1) / np.mean(sky != 0)
    flat = ds.Assumptions(ds.Spectrum(np.arange(200.0), np.full(200, 1e-5), pixelised=True))
    assert ds.audit(inputs, assume=flat).weights.bands[0].whole_bound == pytest.approx(np.sqrt(power / 1e-5), rel=0.02)


def test_it_finds_the_link_the_terms_and_the_driver(mock):
    dust, stars, _ = mock.footprint.templates.T
    found = ds.audit(with_weights(mock, np.exp(0.2 * stars + 0.05 * dust * stars), data=False)).weights
    assert (found.link, found.basis, found.degrees_of_freedom) == ("log F", "linear + 1 product", 4)
    assert found.drivers[0].template == "STARS"


def test_degraded_weights_do_not_pass_on_what_is_left_of_them(small):
    fine = 1 + 0.2 * np.random.default_rng(0).permuted(np.tile([1, -1, 1, -1], (12 * NSIDE**2, 1)), axis=1).ravel()
    templates = {name: hp.reorder(values, r2n=True) for name, values in small.templates.items()}
    result = ds.audit(ds.load(None, templates, weights=fine, kind="selection", ordering="nested", nside=NSIDE))
    assert result.weights.lost_variance == pytest.approx(0.04)
    assert result.verdict == "INCONCLUSIVE"
    assert "within the pixels" in result.reason


@pytest.mark.parametrize("method", ["linear", "whitened"])
def test_sound_weights_pass_with_the_data(mock, second_tier, method):
    assert second_tier(ds.correct(mock, method).weights)[2].verdict == "PASS"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda f, other: 1 + 0.5 * (f - 1), "contamination is left"),
        (lambda f, other: 1 + 2 * (f - 1), "contamination is left"),
        (lambda f, other: 1 / f, "inverted"),
        (lambda f, other: 1 + 0.05 * other, "another's"),
        (lambda f, other: f * (1 + 0.02 * other), "false power"),
    ],
)
def test_wrong_weights_fail_with_the_data(mock, second_tier, make, cause):
    other = smooth_sky(np.random.default_rng(5), slope=1.5)[mock.footprint.geometry.pixels]
    other -= mock.footprint.span.project(other)
    selection = make(mock.world.selection, other * (2 if cause == "false power" else 1))
    finding = second_tier(selection.mean() / selection)[2]
    assert finding.verdict == "FAIL"
    assert cause in finding.reason


def test_weights_a_little_too_weak_fail_by_their_own_trend(mock, second_tier):
    fitted = ds.correct(mock, "linear").weights
    assert second_tier(fitted)[0].p_own_trend > 0.1
    evidence, _, finding = second_tier(1 / (1 + 0.85 * (1 / fitted - 1)))
    assert finding.verdict == "FAIL"
    assert evidence.p_own_trend < min(0.01, evidence.p_contamination_left)


def test_the_added_power_of_a_planted_error_is_measured(mock, second_tier):
    footprint, planted = mock.footprint, smooth_sky(np.random.default_rng(6), slope=1.5)[mock.footprint.geometry.pixels]
    planted = 0.03 * (planted - footprint.span.project(planted))
    rows = second_tier(ds.correct(mock, "linear").weights * (1 + planted))[0].bands
    bands, spectrum = [row.band for row in rows], SurveySetup.of(mock, None, 0).recipe.spectrum
    signal = band_means(footprint.geometry, bands, spectrum.at(footprint.geometry.mode_scales))
    truth = band_power(footprint, bands, [planted])[:, 0, 0] / signal
    np.testing.assert_allclose([row.added_power.value for row in rows], truth, rtol=0.2)
    assert all(row.added_power.low < each for row, each in zip(rows, truth, strict=True))


def test_contamination_that_the_default_corrector_misses_too_does_not_pass(catwise):
    setup = SurveySetup.of(catwise, None, 0)
    footprint, rng = setup.footprint, np.random.default_rng(0)
    world = setup.recipe.observe(setup.recipe.draw_signal(rng), 0.06 * nonlinear_response(footprint, rng), rng)
    fitted = ds.correct(inputs := ds.Inputs(footprint, world.survey))
    clean = world.signal + world.noise
    left = fitted.corrected - (clean - footprint.span.project(clean))
    geometry, bands = footprint.geometry, gate_bands(footprint.geometry)
    signal = band_means(geometry, bands, setup.recipe.spectrum.at(geometry.mode_scales))
    false_power = band_power(footprint, bands, [left])[0, 0, 0] / signal[0]
    assert false_power > 0.25

    result = ds.audit(with_weights(inputs, fitted.weights), mocks=100)
    assert (result.verdict, result.data.reference_passes) == ("INCONCLUSIVE", True)
    assert result.data.bands[0].added_power.high > 0.25
    assert result.next_steps[0].commands[-1].changes["lmin"] == 10
    assert ds.audit(with_weights(inputs, fitted.weights), mocks=100, lmin=10).verdict == "PASS"


def test_weights_of_one_fail_only_where_there_is_contamination(mock, second_tier):
    ones = np.ones(len(mock.footprint))
    assert second_tier(ones)[2].verdict == "FAIL"
    world = SurveySetup.of(mock, None, 0).recipe.observe(mock.world.signal, None, np.random.default_rng(0))
    assert ds.audit(with_weights(ds.Inputs(mock.footprint, world.survey), ones), mocks=100).verdict != "FAIL"


def test_a_sky_too_noisy_to_reveal_contamination_does_not_pass(small):
    world = ds.simulate(small.load(), assume=ds.Assumptions(density=3, contamination="none")).world
    inputs = ds.Inputs(world.survey.footprint, world.survey)
    assumed = ds.Assumptions(signal_sd=0.03)
    assert (
        ds.audit(with_weights(inputs, ds.correct(inputs).weights), assume=assumed, mocks=32).verdict == "INCONCLUSIVE"
    )


def test_data_that_show_no_clustering_pass_only_with_a_stated_signal(mock):
    counts = np.random.default_rng(0).poisson(200 * mock.world.selection)
    inputs = ds.Inputs(mock.footprint, ds.Survey.from_counts(mock.footprint, counts))
    inputs = with_weights(inputs, ds.correct(inputs, "linear").weights)
    assert ds.audit(inputs, mocks=32, lmin=30).reason.endswith("no clustering; give it with `spectrum`.")
    assert ds.audit(inputs, mocks=32, lmin=30, assume=ds.Assumptions(signal_sd=0.01)).verdict == "PASS"


def test_boosting_is_high_risk_then_fails_and_its_transfer_is_estimated(mock, second_tier):
    boosted = ds.correct(mock, "gbm")
    alone = ds.audit(with_weights(mock, boosted.weights, data=False))
    assert (alone.verdict, alone.risk) == ("INCONCLUSIVE", "high")
    evidence, _, finding = second_tier(boosted.weights)
    assert "erase signal" in finding.reason
    power = band_power(
        mock.footprint, [row.band for row in evidence.bands], [mock.world.signal, mock.world.noise, boosted.corrected]
    )
    truth = BandResponse.of(leave_one_out([power])).transfer.value
    np.testing.assert_allclose([row.transfer.value for row in evidence.bands], truth, atol=0.1)


def test_true_weights_from_a_template_that_was_not_supplied_do_not_fail(mock):
    footprint = mock.footprint.with_templates(mock.footprint.templates[:, 1:], ("STARS", "DEPTH"))
    world = SurveySetup.of(mock, None, 0).recipe.observe(
        mock.world.signal, 0.05 * mock.footprint.templates[:, 0], np.random.default_rng(0)
    )
    result = ds.audit(
        with_weights(ds.Inputs(footprint, replace(world.survey, footprint=footprint)), 1 / world.selection)
    )
    assert result.verdict == "INCONCLUSIVE"
    assert "missing" in result.reason


def test_the_third_tier_needs_the_method_to_reproduce_the_weights(mock):
    def jittery(train, target, *, seed):
        return linear(train, target, seed=seed) + 0.003 * np.random.default_rng(seed).normal(size=len(target))

    inputs = with_weights(mock, ds.correct(mock, jittery, seed=99).weights)
    result = ds.audit(inputs, jittery, mocks=8)
    assert (result.verdict, result.tier, result.reproduction.reproduced) == ("PASS", 3, True)
    result = ds.audit(with_weights(mock, 1 / mock.world.selection), "linear", mocks=8)
    assert (result.verdict, result.tier, result.controls) == ("INCONCLUSIVE", 2, None)


@pytest.mark.parametrize(("also_on_clean_skies", "verdict"), [(False, "INCONCLUSIVE"), (True, "FAIL")])
def test_spurious_templates_alone_neither_fail_nor_pass_the_weights(mock, also_on_clean_skies, verdict):
    def erratic(train, target, *, seed):
        fitted = linear(train, target, seed=seed)
        if "SMOOTH_1" in train.template_names:
            return fitted + 0.5 * (train.values - fitted)
        # Too rare for the first look at the mocks to show.
        rare = also_on_clean_skies and seed % 3 == 1
        return fitted + 0.6 * rare * (train.values - fitted)

    result = ds.audit(with_weights(mock, ds.correct(mock, "linear").weights), erratic, mocks=128)
    assert (result.verdict, result.tier, result.controls.verdict) == (verdict, 3, "FAIL")
    assert result.controls.mocks > 8


def test_linear_regression_leaves_curved_trends_on_catwise_and_its_controls_say_so(catwise):
    result = ds.audit(with_weights(catwise, ds.correct(catwise, "linear").weights), "linear", mocks=32)
    assert result.verdict == "FAIL" and result.controls.verdict != "PASS"
    assert "the false power left in" in result.controls.reason
    trends = {trend.template: trend.p_after for trend in result.data.trends}
    assert max(trends["W1_COVERAGE"], trends["W2_COVERAGE"]) < 0.02


def test_a_blind_audit_has_the_same_verdict_and_none_of_the_clustering(mock):
    inputs = with_weights(mock, ds.correct(mock, ds.Method("gbm", {"trees": 50})).weights)
    seen, blind = (ds.audit(inputs, blind=blind, mocks=32).to_dict() for blind in (False, True))
    assert blind["verdict"] == seen["verdict"] == "FAIL"
    secrets = [seen["assumptions"][0].split()[6], seen["weights"]["bands"][0]["whole_bound"], seen["signal_sd_to_pass"]]
    secrets += [seen["data"]["bands"][0]["added_power"]["value"], seen["data"]["trends"][0]["error"][0]]
    assert all(str(each) in json.dumps(seen) and f" {each}" not in json.dumps(blind) for each in secrets)


@pytest.mark.parametrize("depth", ["20.0", "20.5"])
def test_the_quaia_selection_functions(cli, shared_data, depth):
    arguments = (
        shared_data / f"quaia/selection_function_NSIDE64_G{depth}.fits",
        "--templates",
        shared_data / "quaia/templates.fits",
    )
    assert "--kind" in cli("audit", *arguments).err
    ran = cli("audit", *arguments, "--kind", "selection", "--json", "-")
    assert (ran.status, ran.json["weights"]["remainder"]) == (3, "flexible")
    assert depth == "20.0" or ran.json["inputs"]["pixels"] == 42_853


def test_the_boss_weights_lack_a_template_and_do_not_fail(cli, shared_data):
    folder = shared_data / "boss-cmass-south"
    ran = cli("audit", folder / "galaxies.fits", "--templates", folder / "templates.fits")
    assert ran.status == 3
    assert "a template seems to be missing" in ran.out.splitlines()[0]
