import numpy as np
import pytest
from scipy.special import spherical_jn

from darksignal_cli.errors import InputError
from darksignal_cli.theory import cosmology
from darksignal_cli.theory.angular import Galaxies, Theory
from darksignal_cli.theory.cosmology import Cosmology

COSMOLOGY = Cosmology(0.25, 0.05, 0.7, 0.96, 2.1e-9, 0)
Z = np.linspace(0, 2, 401)
NZ = np.exp(-0.5 * ((Z - 0.8) / 0.15) ** 2)
# gg, gf, ff, gκ and fκ, by direct Bessel integrals.
REFERENCE = {
    2: [4.441e-6, 1.509e-7, 9.018e-9, 1.996e-7, 1.689e-8],
    10: [8.950e-6, 4.553e-8, 2.500e-10, 6.157e-7, 3.501e-9],
    100: [6.012e-6, 1.377e-9, 3.250e-13, 4.221e-7, 9.719e-11],
}


def test_spectra_match_direct_bessel_integrals():
    pytest.importorskip("pyccl")
    terms = Theory([Galaxies(Z, NZ, 2.0)], rsd=False, cosmology=COSMOLOGY).spectra(100, lensing=True)
    found = np.array([terms[0, 0, 0], terms[1, 0, 0] / 2, terms[2, 0, 0], terms[0, 0, 1], terms[1, 0, 1]])
    np.testing.assert_allclose(found[:, list(REFERENCE)].T, list(REFERENCE.values()), rtol=0.01)


@pytest.mark.parametrize("ell", [1, 3])
def test_redshift_distortions_match_a_direct_integral(ell):
    pytest.importorskip("pyccl")
    k, z = np.geomspace(2e-5, 0.03, 500), Z[1:]
    x = k[:, None] * COSMOLOGY.distance(z)
    bessel = spherical_jn(ell, x)
    second_derivative = (ell * (ell + 1) / x**2 - 1) * bessel - 2 * spherical_jn(ell, x, derivative=True) / x
    kernel = (2 * bessel - COSMOLOGY.growth_rate(z) * second_derivative) @ (COSMOLOGY.growth(z) * NZ[1:] / NZ.sum())
    expected = 2 / np.pi * np.trapezoid(k**3 * COSMOLOGY.power(k) * kernel**2, np.log(k))
    found = Theory([Galaxies(Z, NZ, 2.0)], cosmology=COSMOLOGY).spectra(8, fnl=False)[0, 0, 0, ell]
    assert found == pytest.approx(expected, rel=0.01)


def test_magnification_correlates_a_distant_bin_with_a_near_one():
    pytest.importorskip("pyccl")
    near, far = (np.exp(-0.5 * ((Z - mean) / 0.05) ** 2) for mean in (0.3, 1.5))

    def cross(slope):
        samples = [Galaxies(Z, near, 2.0), Galaxies(Z, far, 2.0, slope)]
        return Theory(samples, rsd=False, cosmology=COSMOLOGY).spectra(30, fnl=False)[0, 0, 1, 30]

    none, steep, shallow = map(cross, (0.4, 1.0, 0.1))
    assert abs(none) < 0.01 * steep
    assert steep / shallow == pytest.approx((5 * 1.0 - 2) / (5 * 0.1 - 2), rel=0.02)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setattr(cosmology, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install .\.\[theory\]"):
        Cosmology(h=0.71).distance(1.0)
