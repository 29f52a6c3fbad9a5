"""Windows and covariances against sums over every pair of pixels."""

import healpy as hp
import numpy as np
import pytest

import darksignal_cli as ds
from darksignal_cli.geometry.bands import merged_bands
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.mocks.correlated import CorrelatedFields
from darksignal_cli.statistics.band_whitening import BandWhitening
from darksignal_cli.statistics.spectra import Spectra
from darksignal_cli.statistics.windows import Windows

NSIDE = 8
ELL = np.arange(3 * NSIDE)
POWER = np.where(ELL > 0, 1e-3 / (ELL + 1.0) ** 2, 0)


def two_fields(**options):
    x, y, z = hp.pix2vec(NSIDE, np.arange(12 * NSIDE**2))
    footprints = [
        ds.Footprint(Sphere(NSIDE, np.flatnonzero(kept)), x[kept, None], ("X",), coverage[kept])
        for kept, coverage in ((z > -0.2, 0.7 + 0.3 * x), (z + y > -0.5, np.ones_like(x)))
    ]
    return Spectra(["a", "b"], footprints, merged_bands(footprints[0].geometry, [2, 3, 5, 9, 17], 0), **options)


@pytest.mark.parametrize("without_dipole", [False, True])
def test_the_windows_give_the_exact_mean_of_every_spectrum(without_dipole):
    spectra = two_fields(without_dipole=without_dipole)
    operators = [spectra.modes(i, np.eye(len(each))) for i, each in enumerate(spectra.footprints)]
    for window, overlap, (i, j) in zip(Windows(spectra).matrix, spectra.overlaps, spectra.pairs, strict=True):
        cosines = spectra.footprints[i].geometry.positions @ spectra.footprints[j].geometry.positions.T
        covariance = np.polynomial.legendre.legval(cosines, POWER * (2 * ELL + 1) / (4 * np.pi))
        per_mode = np.sum(operators[i] * (covariance @ operators[j]), axis=0) / overlap
        expected = [per_mode[band.low**2 : band.high**2].mean() for band in spectra.bands]
        np.testing.assert_allclose(window @ POWER, expected, rtol=0.005)


def test_correlated_mocks_have_the_spectra_asked_for_and_the_covariance_assumed():
    spectra, rng = two_fields(), np.random.default_rng(0)
    wanted = np.array([[1, 0.9], [0.9, 2.0]])[..., None] * POWER
    draw = CorrelatedFields.of([each.geometry for each in spectra.footprints], wanted, [True, False])
    vectors, windows = np.array([spectra(draw(rng)) for _ in range(400)]), Windows(spectra)
    expected = np.einsum("pbl,pl->pb", windows.matrix, wanted[spectra.indices]).ravel()
    white = BandWhitening.of(windows, expected, np.ones((3, 4), bool)).whiten(vectors - expected, expected)
    assert np.abs(white.mean(axis=0)).max() < 0.2
    np.testing.assert_allclose(white.std(axis=0), 1, atol=0.35)
