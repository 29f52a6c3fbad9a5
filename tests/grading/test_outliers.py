from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
from scipy.stats import norm, poisson
from support import NSIDE, smooth_sky, write_healpix

import darksignal_cli as ds
from darksignal_cli.core.inputs import WeightMap
from darksignal_cli.geometry.bands import gate_bands
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.statistics.outliers import find_outliers, poisson_lognormal_sigmas

ROWS = [40, 3000, 7000]


def with_counts(inputs, counts, poisson=True):
    return replace(inputs, survey=ds.Survey.from_counts(inputs.footprint, counts, poisson=poisson))


def spoiled(inputs, height=10_000, rows=ROWS):
    counts = inputs.survey.counts
    counts[rows] = height
    return with_counts(inputs, counts)


def audited(inputs, small, strength):
    selection = 1 + strength * (small.selection[small.observed] - 1)
    return ds.audit(replace(inputs, weight_map=WeightMap("w", selection.mean() / selection)))


@pytest.mark.parametrize(("count", "expected", "variance"), [(200, 100, 0.01), (20, 100, 0.04), (60, 3, 0.3)])
def test_sigmas_match_the_summed_tail_of_the_distribution(count, expected, variance):
    g = np.linspace(-12, 12, 20_001)
    means = expected * np.exp(np.sqrt(variance) * g - variance / 2)
    tail = poisson.sf(count - 1, means) if count > expected else poisson.cdf(count, means)
    exact = np.sign(count - expected) * norm.isf(np.average(tail, weights=norm.pdf(g)))
    assert poisson_lognormal_sigmas(np.array(count), np.array(expected), variance) == pytest.approx(exact, abs=0.2)


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize(("density", "sd"), [(0.05, 0.1), (2, 0.8), (30, 0.5), (5000, 0.05)])
def test_a_clean_sky_has_no_outliers_and_planted_ones_are_all_found(small, density, sd, whole):
    rng, inputs = np.random.default_rng(0), small.load()
    coverage = rng.uniform(0.1, 1, len(inputs.footprint))
    inputs = replace(inputs, footprint=replace(inputs.footprint, coverage=coverage))
    counts = rng.poisson(density * coverage * rng.lognormal(0, sd, len(coverage))).astype(float)
    assert find_outliers(with_counts(inputs, counts, whole).survey, 0 * counts).count == 0
    rows = np.sort(rng.choice(len(counts), 100, replace=False))
    counts[rows] = 1e9
    np.testing.assert_array_equal(find_outliers(with_counts(inputs, counts, whole).survey).rows, rows)


@pytest.mark.parametrize("height", [0, 1000, 1e4, 1e12])
def test_outliers_are_listed_where_they_are_and_do_not_set_the_mocks(small, height):
    clean, setup = (SurveySetup.of(each, None, 0) for each in (small.load(), spoiled(small.load(), height)))
    assert setup.recipe.signal_sd == pytest.approx(clean.recipe.signal_sd, rel=0.02)
    assert setup.recipe.noise == pytest.approx(clean.recipe.noise, rel=1e-3)
    assert {each.pixel for each in setup.outliers.worst} == set(np.flatnonzero(small.observed)[ROWS])
    for each in setup.outliers.worst:
        assert (each.longitude, each.latitude) == pytest.approx(hp.pix2ang(NSIDE, each.pixel, lonlat=True))


def test_hot_pixels_neither_hide_a_fail_nor_allow_a_pass(small):
    hot = spoiled(small.load())
    assert [audited(each, small, 0.5).verdict for each in (small.load(), hot)] == ["FAIL", "FAIL"]
    assert audited(small.load(), small, 1).verdict == "PASS"
    for result in (audited(hot, small, 1), ds.controls(hot, "linear", mocks=8)):
        assert result.verdict == "INCONCLUSIVE"
        assert "3 outlying pixels" in result.reason
        assert "PASS" not in [band.verdict for band in result.bands]


def test_a_wild_weight_in_an_outlier_still_fails(small):
    inputs = spoiled(small.load(), 600)
    weights = ds.correct(inputs, "linear").weights.copy()
    weights[ROWS] = 100
    assert ds.audit(replace(inputs, weight_map=WeightMap("w", weights))).verdict == "FAIL"


def test_correct_fits_without_swamping_outliers_and_the_audit_reproduces_that(small):
    clean, hot = (ds.correct(each, "linear") for each in (small.load(), spoiled(small.load())))
    np.testing.assert_allclose(hot.weights, clean.weights, atol=2e-3)
    assert (hot.outliers.count, hot.outliers_left_out, hot.least_squares) == (3, True, False)
    assert hot.corrected[ROWS].min() > 30
    inputs = replace(spoiled(small.load()), weight_map=WeightMap("w", hot.weights))
    assert ds.audit(inputs, "linear", mocks=1).reproduction.reproduced


@pytest.mark.parametrize("fault", ["too much signal assumed", "a step between the caps", "heavy tails"])
def test_mocks_unlike_the_data_give_no_pass(small, fault):
    inputs, assume, rng = small.load(), None, np.random.default_rng(0)
    if fault == "too much signal assumed":
        assume = ds.Assumptions(signal_sd=0.2)
    elif fault == "heavy tails":
        counts = inputs.survey.counts
        inputs = with_counts(inputs, np.round(counts * np.where(rng.random(len(counts)) < 0.02, 1.9, 1)))
    else:
        pattern = smooth_sky(rng, lmax=6)[small.observed] + np.sign(inputs.footprint.geometry.positions[:, 2])
        inputs = with_counts(inputs, np.round(inputs.survey.counts * (1 + 0.11 * pattern)))
    result = ds.controls(inputs, "linear", mocks=8, assume=assume)
    assert result.verdict != "PASS" and result.resemblance.problem


def test_mocks_resemble_skies_drawn_by_healpy_even_with_a_turnover(small):
    footprint, ell, problems = small.load().footprint, np.arange(3 * NSIDE), []
    for seed in range(8):
        np.random.seed(seed)  # noqa: NPY002 (healpy draws from the global state)
        power = (ell + 10.0) ** -1.3 if seed % 2 else (1 + (ell / 25) ** 2) ** -1
        field = hp.synfast(power, NSIDE)[small.observed]
        mean = 300 * small.selection[small.observed] * np.exp(0.1 * field / field.std())
        inputs = with_counts(ds.Inputs(footprint), np.random.default_rng(seed).poisson(mean))
        problems.append(SurveySetup.of(inputs, None, seed).resemblance(gate_bands(footprint.geometry)).problem)
    assert problems == [None] * 8


def test_a_fit_that_failed_gives_no_weights(cli, small, tmp_path):
    rng = np.random.default_rng(0)
    # The density saturates along a long-tailed template, so a straight line goes negative in the tail.
    stars = np.exp(1.2 * smooth_sky(rng))
    counts = rng.poisson(50 * (1 - 0.5 * np.tanh(stars / 3))).astype(float)
    maps = write_healpix("c.fits", {"COUNTS": counts}), "--templates", write_healpix("t.fits", {"STARS": stars})
    ran = cli("correct", *maps, "--method", "linear", "--out", "w.fits")
    assert ran.status == 4 and "--keep-failed" in ran.err and not (tmp_path / "w.fits").exists()
    kept = cli("correct", *maps, "--method", "linear", "--out", "w.fits", "--keep-failed", "--json", "-")
    assert kept.status == 0 and kept.json["failure"]
    assert cli("correct", *maps, "--out", "default.fits", "--json", "-").json["surviving_variance"] < 0.7


def test_true_weights_for_a_sparse_sample_are_no_failure(small):
    footprint, selection = small.load().footprint, np.exp(0.5 * small.templates["DUST"][small.observed])
    inputs = with_counts(ds.Inputs(footprint), np.random.default_rng(0).poisson(0.1 * selection))
    result = ds.correct(inputs, lambda train, target, seed: selection / selection.mean() - 1)
    assert result.surviving_variance > 1.1 and result.failure is None
