from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import darksignal_cli as ds
from darksignal_cli.geometry.bands import log_bands
from darksignal_cli.mocks.flat_signals import SIGNALS
from darksignal_cli.statistics.decomposition import split_gram
from darksignal_cli.statistics.ranking import naive_transfer
from darksignal_cli.statistics.resampling import bootstrap_mean, bootstrap_statistic, holm, kendall_w, wilcoxon_p
from darksignal_cli.statistics.scale_transfer import scale_transfer
from darksignal_cli.statistics.structure import aperture_flux, pair_products


@pytest.mark.parametrize("signal", SIGNALS)
@pytest.mark.parametrize("rho", [0, 0.1, 0.2, 0.3, 0.5, 0.7])
def test_linear_transfer_is_one_minus_rho_squared(signal, rho):
    world = ds.FlatWorld(signal=signal, rho=rho)
    assert ds.inject(world, "linear", rho=rho, mocks=1).transfer.total.value == pytest.approx(1 - rho**2, abs=1e-9)
    # The decomposition also sees the noise's chance overlap with the templates.
    assert ds.decompose(world, "linear", mocks=4).transfer.total.value == pytest.approx(1 - rho**2, abs=0.015)


def test_the_naive_regression_overstates_transfer():
    settings, naive = ds.FlatWorld(rho=0.6, signal_sd=1000, amplitude=1500), []
    for index in range(8):
        world = settings.draw(0, index)
        corrected = ds.Method("linear").correct(world, 0).corrected
        columns = np.column_stack([world.signal, world.contamination, world.noise, world.survey.weights])
        naive.append(naive_transfer(split_gram(world, corrected)))
        assert naive[-1] == pytest.approx(np.linalg.lstsq(columns, corrected)[0][0])
        # With negligible noise it is (1 − ρ²)/(1 − r²), where r is the correlation of s with c.
        overlap = np.corrcoef(world.signal, world.contamination)[0, 1]
        assert naive[-1] == pytest.approx(0.64 / (1 - overlap**2), abs=1e-3)
    split = ds.decompose(settings, "linear", mocks=8).transfer.total.value
    assert split == pytest.approx(0.64, abs=1e-3) and np.mean(naive) > split + 0.02


@pytest.mark.parametrize(("method", "leakage"), [("none", 1), ("oracle", 0)])
def test_the_anchors_and_their_loss(method, leakage):
    result = ds.decompose(ds.FlatWorld(size=32), method, mocks=2)
    assert (result.transfer.total.value, result.leakage.value, result.loss.value) == pytest.approx(
        (1, leakage, leakage)
    )


def test_decompose_reports_events_and_twelve_bands(cli):
    result = cli(
        "decompose", "--signal", "events", "--method", "oracle", "--mocks", "4", "--jobs", 1, "--json", "-"
    ).json
    assert len(result["bands"]) == 12
    assert result["aperture_flux"]["value"] == pytest.approx(1, abs=0.03)
    assert result["two_point_ratio"]["value"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("size", [32, 64, 128])
def test_scale_transfer_recovers_a_planted_filter(size):
    world = ds.FlatWorld(size=size).draw(0)
    bands = log_bands(world.survey.geometry)
    k = np.hypot(*np.meshgrid(*[np.fft.fftfreq(size) * size] * 2))
    gains = np.linspace(0.1, 1.2, 12)
    planted = gains[np.searchsorted([band.high for band in bands[:-1]], k, side="right")]
    filtered = np.fft.ifft2(np.fft.fft2(world.signal.reshape(size, size)) * planted).real.ravel()
    np.testing.assert_allclose(scale_transfer(world, filtered, bands), gains)


@pytest.mark.parametrize("periodic", [True, False])
def test_structure_sums_match_a_loop_over_pairs(periodic):
    world = ds.FlatWorld(size=24, masked=0.3).draw(0)
    footprint = replace(world.survey.footprint, geometry=replace(world.survey.geometry, periodic=periodic))
    world = replace(world, survey=replace(world.survey, footprint=footprint))
    steps = np.abs(footprint.geometry.positions[:, None] - footprint.geometry.positions)
    distance = np.linalg.norm(np.minimum(steps, 24 - steps) if periodic else steps, axis=-1)
    maps = np.array([each - each.mean() for each in (world.survey.values, world.signal)])
    pairs = np.einsum("mi,ij,mj->m", maps, (distance >= 1) & (distance <= 8), maps) / len(footprint) ** 2
    np.testing.assert_allclose(pair_products(world, world.survey.values), pairs)
    events = np.array([0, 200])
    flux = maps[:, distance[events].min(axis=0) <= 3].sum(axis=1)
    np.testing.assert_allclose(aperture_flux(world, world.survey.values, events), flux)


def test_bootstrap_agrees_with_scipy():
    sample = np.random.default_rng(0).exponential(size=15)
    expected = tuple(
        stats.bootstrap([sample], np.mean, n_resamples=100_000, method="percentile", rng=1).confidence_interval
    )
    ours = bootstrap_mean(sample)
    assert (ours.low, ours.high) == pytest.approx(expected, abs=0.03 * np.ptp(expected))
    # Copies within a group are no new evidence.
    grouped = bootstrap_statistic(np.mean, np.repeat(sample, 20), np.repeat(np.arange(15), 20))
    # Its 1,000 resamples leave each end uncertain by about 3% of the width.
    assert (grouped.low, grouped.high) == pytest.approx(expected, abs=0.1 * np.ptp(expected))
    assert np.isnan(bootstrap_mean([3.0]).low)


def test_wilcoxon_counts_sign_patterns_and_ignores_rounding():
    assert wilcoxon_p([1, 2, 3, 4, 5]) == pytest.approx(2 / 32)
    assert wilcoxon_p([-1, 2, 3, 4, 5]) == pytest.approx(4 / 32)
    assert wilcoxon_p(np.arange(1, 20) * 1e-16) == 1


@given(st.lists(st.floats(0, 0.2), min_size=1, max_size=8))
def test_holm_rejects_what_the_step_down_procedure_does(p_values):
    rejected = 0
    while rejected < len(p_values) and sorted(p_values)[rejected] * (len(p_values) - rejected) < 0.05:
        rejected += 1
    assert sorted(np.array(p_values)[holm(p_values) < 0.05]) == sorted(p_values)[:rejected]


@given(st.integers(0, 1000))
def test_kendall_w_is_the_scaled_friedman_statistic(seed):
    scores = np.random.default_rng(seed).integers(0, 4, (9, 5))
    assert kendall_w(scores) == pytest.approx(stats.friedmanchisquare(*scores.T).statistic / (9 * 4))
