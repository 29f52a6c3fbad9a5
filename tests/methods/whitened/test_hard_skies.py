"""Noisy templates and joint responses, against planted truths."""

import json
from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from support import NSIDE, ROOT, write_healpix

import darksignal_cli as ds
from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.methods.whitened import sample
from darksignal_cli.methods.whitened.fit import fit_response, whitened
from darksignal_cli.methods.whitened.reference import WhitenedReference

NOISE = np.array([0.5, 0, 0])


def bowl(dust, stars, depth):
    return 0.04 * dust**2 + 0.04 * dust + 0.05 * stars


def correct(survey, method="whitened"):
    return ds.correct(ds.Inputs(survey.footprint, survey), method)


def missed(world, prediction):
    """The share of the selection's variance that is left."""
    return np.var(prediction - world.ideal_prediction) / np.var(world.ideal_prediction)


@pytest.fixture(scope="module")
def noisy(observe):
    return observe(bowl, noise=NOISE)


@pytest.fixture(scope="module")
def fitted(noisy):
    return correct(noisy.survey)


def test_it_measures_and_removes_the_noise_of_the_noisy_template_alone(noisy, fitted):
    assert [each.noise for each in fitted.explanation.noise] == pytest.approx(NOISE, abs=0.1)
    # A quadratic in the raw template is the best that any function of one pixel's templates can do.
    design = np.column_stack([np.ones(len(noisy.signal)), noisy.survey.templates, noisy.survey.templates[:, 0] ** 2])
    best_raw = design @ np.linalg.lstsq(design, noisy.ideal_prediction)[0]
    assert missed(noisy, fitted.correction.prediction) < 0.5 * missed(noisy, best_raw)


def test_real_pixel_scale_structure_is_not_smoothed(sky, noisy):
    rng, rough = np.random.default_rng(1), replace(sky, footprint=noisy.survey.footprint)
    world = rough.observe(rough.draw_signal(rng), bowl(*rough.footprint.templates.T), rng)
    assert not any(each.noise for each in correct(world.survey).explanation.noise)


def test_a_bend_that_noise_hides_is_found_with_no_slope_to_go_on(observe):
    world = observe(lambda a, b, c: 0.03 * np.cos(3 * a), noise=NOISE)
    assert missed(world, fit_response(world.survey).fitted) < 0.6


@pytest.mark.parametrize("scheme", ["blocks", "pixels"])
def test_smoothing_works_across_folds(noisy, fitted, scheme):
    crossed = ds.Method("whitened", crossfit=scheme, folds=2).correct(noisy.survey, 0).prediction
    assert missed(noisy, crossed) < 1.5 * missed(noisy, fitted.correction.prediction)


def test_smoothing_works_on_a_flat_grid_in_any_unit():
    rng, geometry = np.random.default_rng(2), Flat((60, 80), np.arange(4800))
    true = gaussian_filter(rng.normal(size=geometry.shape), 4).ravel()
    true /= true.std()
    footprint = Footprint(geometry, (true + 0.5 * rng.normal(size=4800))[:, None], ("A",), np.ones(4800))
    survey = ds.Survey(footprint, 1e-25 * (true + 0.5 * rng.normal(size=4800)), False)
    # Regression on the raw template leaves 0.5² / (1 + 0.5²).
    assert np.var(1e25 * whitened(survey, footprint, seed=0) - true) < 0.25 * 0.2
    left, right = np.flatnonzero(geometry.pixels % 80 < 50), np.flatnonzero(geometry.pixels % 80 >= 50)
    assert np.var(1e25 * whitened(survey.subset(left), footprint.subset(right), seed=0) - true[right]) < 0.25 * 0.2


def test_a_template_that_counts_the_galaxies_turns_smoothing_off(noisy):
    templates = noisy.survey.templates.copy()
    templates[:, 2] += 4 * noisy.signal
    survey = replace(noisy.survey, footprint=noisy.survey.footprint.with_templates(templates, ("A", "B", "SOURCES")))
    explanation = correct(survey).explanation
    assert explanation.steepening == ("SOURCES",) and not any(each.noise for each in explanation.noise)


@pytest.mark.parametrize(
    "shape", [lambda a, b, c: 0.1 * np.sin(2 * (a - b + c)), lambda a, b, c: 0.16 * (a - 0.6 * b + 0.5 * c > 0.4)]
)
def test_it_follows_a_response_along_a_direction_that_it_must_find(observe, shape):
    world = observe(shape)
    result = correct(world.survey)
    assert missed(world, result.correction.prediction) < 0.05
    assert result.explanation.terms[0].kind == "network"


def test_a_pixel_far_out_along_a_difference_gets_no_wild_weight(sky, observe):
    world = observe(lambda a, b, c: 0.05 * b)
    dust, stars, depth = sky.footprint.templates.T
    twin, row = dust + 0.01 * stars, int(np.argmin(np.abs(dust) + np.abs(stars)))
    twin[row] -= 0.15
    footprint = sky.footprint.with_templates(np.column_stack([dust, twin, depth]), ("A", "B", "C"))
    survey = replace(world.survey, footprint=footprint)
    assert ds.Method("linear").correct(survey, 0).weights[row] > 2.5
    assert ds.Method("whitened").correct(survey, 0).weights[row] < 1.4


def test_a_large_map_is_fitted_through_a_sample_almost_as_well(noisy, fitted, monkeypatch):
    monkeypatch.setattr(sample, "MAX_PIXELS", 3000)
    monkeypatch.setattr(sample, "MAX_CELLS", 3000)
    monkeypatch.setattr(sample, "SINGLE_PIXELS", 2000)
    footprint = replace(noisy.survey.footprint, geometry=replace(noisy.survey.geometry))
    result = correct(replace(noisy.survey, footprint=footprint))
    assert len(sample.sample_of(footprint).points.precision) < 0.6 * len(footprint)
    assert missed(noisy, result.correction.prediction) < 1.2 * missed(noisy, fitted.correction.prediction)
    errors = [np.median(each.model.maps_on(each.survey.footprint)["WEIGHT_ERR"]) for each in (result, fitted)]
    assert 0.5 < errors[0] / errors[1] < 2


@pytest.mark.parametrize("noise", [0.0, NOISE])
def test_the_truth_is_as_far_from_the_fit_as_the_draws_are(observe, noise):
    true, drawn = [], []
    for seed in range(3):
        world = observe(bowl, seed, noise)
        fit, span = WhitenedReference(world.survey), world.survey.footprint.span
        error = fit.response - world.ideal_prediction
        true.append(np.var(error - span.project(error)))
        drawn += [np.var(draw - fit.response) for draw in fit.draws(8, np.random.default_rng(seed))]
    assert 0.25 < np.mean(true) / np.mean(drawn) < 1.5


def test_on_a_linear_sky_the_draws_stay_close(observe):
    world = observe(lambda a, b, c: 0.08 * a)
    fit = WhitenedReference(world.survey)
    scatter = [np.var(draw - fit.response) for draw in fit.draws(20, np.random.default_rng(0))]
    assert np.quantile(scatter, 0.9) < 0.01 * np.var(world.signal)


def full_sky(survey, outside):
    maps = np.full((12 * NSIDE**2, 3), outside, float)
    maps[survey.geometry.pixels] = survey.templates
    return dict(zip(survey.template_names, maps.T, strict=True))


@pytest.mark.parametrize("factor", [1, 2])
def test_a_saved_model_smooths_as_the_fit_did_on_a_wider_or_finer_map(cli, noisy, fitted, tmp_path, factor):
    fitted.model.write("m.json")
    maps = {name: hp.ud_grade(values, factor * NSIDE) for name, values in full_sky(noisy.survey, 2.0).items()}
    ran = cli("evaluate", "m.json", "--templates", write_healpix(tmp_path / "t.fits", maps), "--out", "w.fits")
    assert ran.status == 0 and "DUST" in ran.out
    np.testing.assert_allclose(hp.ud_grade(hp.read_map("w.fits"), NSIDE)[fitted.pixels], fitted.weights, rtol=1e-4)


def test_a_saved_model_says_why_it_cannot_smooth(noisy, fitted):
    maps = full_sky(noisy.survey, 0.0)
    with pytest.raises(ds.InputError, match="smooths DUST, so it needs whole maps"):
        fitted.model.maps(maps)
    coarse = {name: hp.ud_grade(values, NSIDE // 2) for name, values in maps.items()}
    with pytest.raises(ds.InputError, match="Nside 32, and these maps are on Nside 16"):
        fitted.model.maps(coarse, Sphere(NSIDE // 2, np.arange(3 * NSIDE**2)))


def test_a_stored_model_with_smoothing_and_general_terms_still_gives_its_weights():
    stored = json.loads((ROOT / "tests/stored/model-3-expected.json").read_text())
    saved = ds.SavedModel.read(ROOT / "tests/stored/model-3.json")
    assert saved.model.smoothing and saved.model.bends.network and saved.model.bends.polynomial
    maps = saved.maps(stored["templates"], Sphere(stored["nside"], np.array(stored["pixels"])))
    np.testing.assert_allclose(maps["WEIGHT"], stored["WEIGHT"], rtol=1e-5)
    np.testing.assert_allclose(maps["WEIGHT_ERR"], stored["WEIGHT_ERR"], rtol=1e-3)


def test_a_model_in_the_first_format_is_refused():
    with pytest.raises(ds.InputError, match="version 1; fit it again"):
        ds.SavedModel.read(ROOT / "tests/stored/model-1.json")
