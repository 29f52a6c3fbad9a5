from dataclasses import replace

import healpy as hp
import numpy as np
import pytest

import darksignal_cli as ds
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.mocks.fields import LogNormalField
from darksignal_cli.mocks.matched_recipe import matched_recipe
from darksignal_cli.mocks.responses import linear_response, nonlinear_response


def test_a_strongly_non_gaussian_field_still_has_its_spectrum():
    sphere, rng = Sphere(16, np.arange(3072)), np.random.default_rng(0)
    spectrum = ds.Spectrum.power_law(sphere, 1.5, 10).with_sd(sphere, 0.7)
    fields = [LogNormalField.of(sphere, spectrum)(rng) for _ in range(200)]
    measured = np.mean([hp.anafast(field, lmax=20, iter=0) for field in fields], axis=0)
    assert np.mean(measured[2:] / spectrum.at(np.arange(2, 21))) == pytest.approx(1, abs=0.04)
    assert np.min(fields) > -1


def test_counts_are_poisson_about_density_coverage_selection_and_signal(lrg):
    sky, rng = matched_recipe(lrg, ds.Assumptions()), np.random.default_rng(0)
    world = sky.observe(sky.draw_signal(rng), 0.1 * nonlinear_response(lrg.footprint, rng), rng)
    expected = lrg.survey.density * lrg.footprint.weights * world.selection * (1 + world.signal)
    pulls = (world.survey.counts - expected) / np.sqrt(expected)
    assert (pulls.mean(), pulls.var()) == pytest.approx((0, 1), abs=0.03)
    np.testing.assert_allclose(world.signal + world.contamination + world.noise, world.survey.values, atol=1e-12)


def test_the_selection_stays_positive_on_long_tailed_templates(catwise):
    sky, rng = matched_recipe(catwise, ds.Assumptions()), np.random.default_rng(0)
    worlds = [sky.observe(sky.draw_signal(rng), 0.25 * linear_response(sky.footprint, rng), rng) for _ in range(8)]
    assert 0.09 < min(world.selection.min() for world in worlds) < 0.11


@pytest.mark.parametrize("poisson", [True, False])
def test_the_fit_recovers_a_planted_spectrum_and_ignores_large_scale_systematics(catwise, poisson):
    truth, rng = matched_recipe(replace(catwise, survey=None), ds.Assumptions()), np.random.default_rng(1)
    dipole = 0.1 * catwise.footprint.geometry.positions[:, 0]
    surveys = [truth.observe(truth.draw_signal(rng), dipole, rng).survey for _ in range(6)]
    fits = [
        matched_recipe(replace(catwise, survey=s if poisson else replace(s, density=None)), ds.Assumptions())
        for s in surveys
    ]
    ell = np.array([5.0, 30, 100])
    np.testing.assert_allclose(
        np.mean([fit.spectrum.at(ell) for fit in fits], axis=0), truth.spectrum.at(ell), rtol=0.35
    )
    assert np.mean([fit.noise for fit in fits]) == pytest.approx(truth.noise, rel=0.2)


def test_a_theory_spectrum_is_smoothed_by_the_pixels(small):
    ell = np.arange(200.0)
    sky = matched_recipe(small.load(), ds.Assumptions(ds.Spectrum(ell, np.full(200, 1e-6))))
    modes = hp.Alm.getlm(64)[0] == 40
    fine = hp.alm2map(np.random.default_rng(0).normal(size=len(modes)) * modes + 0j, 256)
    window = hp.anafast(hp.ud_grade(fine, 32), lmax=64)[40] / hp.anafast(fine, lmax=64, iter=0)[40]
    assert sky.spectrum.at(ell)[40] == pytest.approx(1e-6 * window, rel=0.02)
    with pytest.raises(ds.InputError, match="covers 1 to 19"):
        matched_recipe(small.load(), ds.Assumptions(ds.Spectrum(ell[:20], np.ones(20))))
