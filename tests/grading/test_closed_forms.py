"""The audit's closed forms, each against the mocks or the brute-force sum that it stands for."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import kstest, norm

import darksignal_cli as ds
from darksignal_cli.geometry.bands import Band, band_means, gate_bands, modes_adjoint, weighted_modes
from darksignal_cli.grading.audit import expectations
from darksignal_cli.grading.audit.band_tests import BandTests
from darksignal_cli.grading.audit.comparison import Comparison, Differences, PatternSlope
from darksignal_cli.grading.audit.expectations import Baselines, Expectations
from darksignal_cli.grading.audit.template_sums import TemplateSums
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.statistics import sky_covariance

SKIES = 600


@pytest.fixture(scope="module", params=["sphere", "flat", "folded sphere"])
def drawn(request, small):
    """Expectations, and clean skies drawn from the same recipe. The last case takes the shortcuts of large maps."""
    rng = np.random.default_rng(0)
    footprint = ds.FlatWorld(size=48).recipe(0).footprint if request.param == "flat" else small.load().footprint
    footprint = replace(footprint, coverage=rng.uniform(0.4, 1, len(footprint)))
    if request.param == "flat":
        footprint = replace(footprint, geometry=replace(footprint.geometry, periodic=False))
    nearly_constant = np.maximum(footprint.templates[:, 0] - 1.5, 0)
    footprint = footprint.with_templates(np.c_[footprint.templates[:, :3], nearly_constant], tuple("ABCD"))
    world = ds.simulate(ds.Inputs(footprint), assume=ds.Assumptions(density=100)).world
    setup = SurveySetup.of(ds.Inputs(footprint, world.survey), None, 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(expectations, "_power_beyond_the_mocks", lambda setup, _baselines: 0)
        if request.param == "folded sphere":
            patch.setattr(sky_covariance, "PIXEL_COLUMNS", 2**12)
            patch.setattr(sky_covariance, "COLUMNS_PER_SCALE", 64)
            patch.setattr(TemplateSums, "of", TemplateSums._transformed)
        null = Expectations.of(setup, gate_bands(footprint.geometry))
    worlds = (setup.recipe.observe(setup.recipe.draw_signal(rng), setup.fitted_response, rng) for _ in range(SKIES))
    return null, np.array([world.signal + world.noise for world in worlds])


def test_trend_p_values_are_uniform_on_clean_skies(drawn):
    null, skies = drawn
    trends, means = null.trends, np.array([null.trends.bins.means(sky) for sky in skies])
    assert [own.stop - own.start for own in trends.bins.slices] == [10, 10, 10, 2]
    np.testing.assert_allclose(trends.errors, means.std(axis=0), rtol=0.12)
    for p_values in np.transpose([trends.p_values(each) for each in means]):
        assert kstest(p_values, "uniform").statistic < 0.08
    assert 0.005 < np.mean([trends.joint_p_value(each) < 0.05 for each in means]) < 0.07


def test_the_chance_fit_of_linear_regression_has_the_power_of_mocks(drawn):
    null, skies = drawn
    footprint = null.survey.footprint
    modes = weighted_modes(footprint.geometry, footprint.coverage, [footprint.span.project(sky) for sky in skies])
    powers = band_means(footprint.geometry, null.bands, modes**2) / null.signal_power
    np.testing.assert_allclose(null.linear_error, powers.mean(axis=0), rtol=0.15)
    np.testing.assert_allclose(np.sqrt(null.linear_error_variance), powers.std(axis=0), rtol=0.25)


def test_a_linear_fit_flattens_the_trends_as_it_does_in_mocks(drawn):
    null, skies = drawn
    footprint, trends = null.survey.footprint, null.trends
    sums = TemplateSums.of(footprint, 1)
    expected = trends.total_under(sums.after_linear_fit(sums.covariance(null.sky, 1)))
    totals = [trends.chi_squared(trends.bins.means(sky - footprint.span.project(sky))).sum() for sky in skies]
    assert expected.mean == pytest.approx(np.mean(totals), rel=0.05)
    assert np.mean(np.array(totals) < null.fitted_trends.quantile(0.05)) < 0.07


def test_the_errors_of_a_comparison_are_the_scatter_of_mocks(drawn):
    null, skies = drawn
    footprint, rng = null.survey.footprint, np.random.default_rng(1)
    geometry, span = footprint.geometry, footprint.span
    weights = null.reference.weights * (
        1 + 0.02 * np.sin(3 * footprint.templates[:, 0]) + 0.01 * rng.normal(size=len(footprint))
    )
    found, below = Comparison.of(null, weights), null.bands[-1].high
    change = weighted_modes(geometry, footprint.coverage, [null.weighted(weights)], below)[0] - null.baselines.centre
    clean, fitted = (
        band_means(geometry, null.bands, change * weighted_modes(geometry, footprint.coverage, each, below))
        for each in (skies, [sky - span.project(sky) for sky in skies])
    )
    np.testing.assert_allclose(
        found.change.error, clean.std(axis=0) / band_means(geometry, null.bands, change**2), rtol=0.1
    )
    np.testing.assert_allclose(found.share_scatter, fitted.std(axis=0) / (found.total * null.signal_power), rtol=0.1)


def test_the_adjoint_of_the_modes(drawn):
    footprint, (sky, *_) = drawn[0].survey.footprint, drawn[1]
    modes = weighted_modes(footprint.geometry, footprint.coverage, [sky], 12)[0]
    pattern = np.random.default_rng(2).normal(size=len(modes))
    assert modes_adjoint(footprint.geometry, footprint.coverage, pattern) @ sky == pytest.approx(pattern @ modes)
    np.testing.assert_allclose(
        modes, weighted_modes(footprint.geometry, footprint.coverage, [sky])[0, : len(modes)], atol=1e-12
    )


def test_differences_equal_the_sums_over_every_baseline():
    rng, slices = np.random.default_rng(0), np.array([[4, 30], [30, 200]])
    centre, offsets, modes = rng.normal(size=200), 0.1 * rng.normal(size=(5, 200)), rng.normal(size=200)
    found = Differences.of(modes, Baselines(centre, offsets), slices)
    for draw, band in np.ndindex(5, 2):
        x, y = ((centre + offsets[draw])[slice(*slices[band])], modes[slice(*slices[band])])
        slope, residual = np.linalg.lstsq(x[:, None], y)[:2]
        assert found.erased[draw, band] == pytest.approx(1 - slope[0])
        assert found.added[draw, band] == pytest.approx(residual[0] / len(x))


def band_tests(shares=0.0, added=0.0, slope=0.0, power=0.0, own_slope=0.0, supplied=True):
    """One band, whose every baseline gives these figures, with errors of 0.02 and 0.1."""
    null = SimpleNamespace(
        bands=[Band(2, 10, 50, "")], linear_error=np.array([0.02]), linear_error_variance=np.array([4e-4])
    )
    change, own = (PatternSlope(np.array([power]), np.array([s]), np.array([0.1]), s, 0.1) for s in (slope, own_slope))
    draws = np.ones((64, 1))
    found = Comparison(
        np.array([2.0]), shares * draws, np.array([0.02]), added * draws, 0 * draws, change, change.power, own
    )
    return BandTests(null, np.array([0.9]), found, ds.Gates(), 0.01, True, supplied)


def test_the_limits_on_erasure():
    tested = band_tests(shares=0.2)
    assert tested.erased == pytest.approx(0.18)
    assert tested.erasure_possible == pytest.approx(0.18 + norm.ppf(0.99) * 0.02)
    assert tested.erasure_proved == pytest.approx(0.18 - norm.ppf(0.99) * 0.02)
    assert band_tests(shares=0.2, supplied=False).erasure_proved == -np.inf
    assert band_tests(shares=0.2, slope=-0.6, supplied=False).erasure_proved > 0.1


def test_the_limits_on_added_power():
    # The chance fit has equal mean and s.d., so it is exponential, with its 99% point at ln(100) times the mean.
    # It grows with the weighted map's power, which is 2 + 0.8 where a baseline's is 2.
    left = band_tests(added=0.8, slope=0.5, power=4.0, supplied=False).added_power_proved
    assert left == pytest.approx((0.5 - norm.ppf(0.99) * 0.1) ** 2 * 4 - 0.02 * (1 + 0.8 / 2) * np.log(100))
    # Weights that differ from every baseline, where the data agree with them, are not shown to be wrong.
    assert band_tests(added=4.0, slope=0.0, power=4.0).added_power_proved == 0
    assert band_tests(added=0.3).added_power[0].high == pytest.approx(0.3)


def test_a_trend_with_the_weights_counts_only_if_it_breaks_the_gate():
    assert band_tests(own_slope=0.4, power=10.0).p_own_trend == pytest.approx(2 * norm.sf(4))
    assert band_tests(own_slope=0.4, power=0.05 / 0.4**2).p_own_trend == pytest.approx(0.01)


def test_small_scales_cannot_fail_a_band_that_may_follow_a_missing_template():
    def proved(band_slope):
        tested = band_tests(added=4.0, slope=0.9, power=4.0, supplied=False)
        change = replace(tested.found.change, slope=np.array([band_slope]))
        return replace(tested, found=replace(tested.found, change=change)).added_power_proved

    assert proved(0.0) == 0 and proved(0.3) > 3
