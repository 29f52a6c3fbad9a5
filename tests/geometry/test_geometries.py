import healpy as hp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import darksignal_cli as ds
from darksignal_cli.geometry.bands import band_means, cross_power, gate_bands, log_bands, merged_bands, weighted_modes
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.geometry.sphere import Sphere

FULL_SKY = Sphere(16, np.arange(3072))
PERIODIC = Flat((24, 32), np.arange(768), periodic=True)
GEOMETRIES = [FULL_SKY, FULL_SKY.subset(np.arange(1500)), PERIODIC, Flat((24, 32), np.arange(700))]


def test_cross_power_matches_healpy_on_a_cut_sky():
    sphere = FULL_SKY.subset(np.r_[100:700, 2000:2500])
    maps = np.random.default_rng(0).normal(size=(2, len(sphere.pixels)))
    full = np.zeros((2, 3072))
    full[:, sphere.pixels] = maps
    power = cross_power(sphere, merged_bands(sphere, range(34), 0), sphere.modes(maps))
    np.testing.assert_allclose(power[:, 0, 1], hp.anafast(*full, lmax=32, iter=0), atol=1e-12)


def test_flat_cross_power_matches_a_plain_fourier_sum():
    maps = np.random.default_rng(0).normal(size=(2, 24, 32))
    first, second = np.fft.fft2(maps)
    k = np.hypot(*np.meshgrid(np.fft.fftfreq(32) * 32, np.fft.fftfreq(24) * 32))
    expected = np.mean((first * second.conj()).real[(k >= 2.999) & (k < 6.999)]) / 768
    power = cross_power(PERIODIC, merged_bands(PERIODIC, [3, 7], 0), PERIODIC.modes(maps.reshape(2, -1)))
    assert power[0, 0, 1] == pytest.approx(expected)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_drawn_fields_have_the_spectrum_and_variance_asked_for(geometry):
    spectrum = ds.Spectrum.power_law(geometry, 1.0, 10)
    power, rng = spectrum.at(geometry.scales), np.random.default_rng(1)
    fields = np.array([geometry.draw(power, rng) for _ in range(300)])
    bands = merged_bands(geometry, [4, 8, 14], 0)
    measured = band_means(
        geometry, bands, np.mean(weighted_modes(geometry, np.ones(fields.shape[1]), fields) ** 2, axis=0)
    )
    np.testing.assert_allclose(measured, band_means(geometry, bands, spectrum.at(geometry.mode_scales)), rtol=0.06)
    assert np.mean(fields**2) == pytest.approx(geometry.variance(power), rel=0.02)


def test_the_correlation_function_is_the_legendre_sum_and_inverts():
    power = (FULL_SKY.scales + 3) ** -2.0
    cosines = np.polynomial.legendre.leggauss(96)[0][::-1]
    expected = np.polynomial.legendre.legval(cosines, (2 * FULL_SKY.scales + 1) * power / (4 * np.pi))
    np.testing.assert_allclose(FULL_SKY.correlation(power), expected, atol=1e-12)
    np.testing.assert_allclose(FULL_SKY.power_from(expected), power, atol=1e-12)


def test_only_a_periodic_image_joins_its_edges():
    def edge_correlation(periodic):
        flat = Flat((32, 32), np.arange(1024), periodic)
        power, rng = ds.Spectrum.power_law(flat, 3, 3).at(flat.scales), np.random.default_rng(2)
        images = np.array([flat.image(flat.draw(power, rng)) for _ in range(100)])
        return np.corrcoef(images[:, 0].ravel(), images[:, -1].ravel())[0, 1]

    assert edge_correlation(True) > 0.5
    assert abs(edge_correlation(False)) < 0.1


@given(st.sampled_from(GEOMETRIES), st.integers(4, 60))
def test_blocks_are_compact_and_about_as_many_as_asked(geometry, count):
    blocks = geometry.blocks(count)
    assert set(blocks) == set(range(blocks.max() + 1))
    assert count / 3 <= blocks.max() + 1 <= 4 * count
    within = np.mean([geometry.positions[blocks == block].var(axis=0).sum() for block in set(blocks)])
    assert within < 0.6 * geometry.positions.var(axis=0).sum()


@given(st.sampled_from(GEOMETRIES), st.integers(2, 20))
def test_bands_tile_the_scales(geometry, count):
    bands = log_bands(geometry, count)
    assert [band.low for band in bands] == [geometry.min_scale, *(band.high for band in bands[:-1])]
    assert bands[-1].high == geometry.max_scale + 1


def test_gate_bands_merge_until_they_hold_thirty_modes():
    wide, narrow = Sphere(256, np.arange(400_000)), Sphere(256, np.arange(36_000))
    assert [band.low for band in gate_bands(wide)] == [2, 10, 30, 128]
    assert [band.low for band in gate_bands(narrow)] == [2, 30, 128]
    assert [(band.low, band.high) for band in gate_bands(wide, 20, 100)] == [(20, 30), (30, 101)]
    with pytest.raises(ds.InputError, match="fewer than 30 modes"):
        gate_bands(narrow, 2, 9)
