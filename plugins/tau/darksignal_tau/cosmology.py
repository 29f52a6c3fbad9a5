"""The background quantities of one astropy cosmology."""

from functools import cache, cached_property

import astropy.cosmology
import numpy as np
from astropy import constants, units
from numpy.typing import ArrayLike
from scipy import integrate, special

from darksignal_cli.plugin import Array

HELIUM_MASS_FRACTION = 0.2454
HELIUM_TO_HYDROGEN_MASS = 3.9715
SECOND_HELIUM_REDSHIFT = 3.5


def top_hat(x: Array) -> Array:
    """The Fourier transform of a uniform sphere, at x = kR."""
    x = np.maximum(x, 1e-3)
    return 3 * (np.sin(x) - x * np.cos(x)) / x**3


class Background:
    """Wavenumbers are in h/Mpc and lengths in comoving Mpc/h."""

    def __init__(self, name: str) -> None:
        self.model = getattr(astropy.cosmology, name)
        self.matter_h2 = float(self.model.Om0 * self.model.h**2)
        self.baryon_h2 = float(self.model.Ob0 * self.model.h**2)

    def power(self, k: Array) -> Array:
        """The linear matter power today, normalised to the cosmology's σ₈."""
        grid = np.geomspace(1e-4, 1e2, 4000)
        variance = integrate.trapezoid(grid**2 * self._shape(grid) * top_hat(8 * grid) ** 2, grid) / (2 * np.pi**2)
        return self._shape(k) * self.model.meta["sigma8"] ** 2 / variance

    def growth(self, z: ArrayLike) -> Array:
        """The linear growth factor of flat ΛCDM, 1 today."""
        a, ratio = 1 / (1 + np.asarray(z)), 1 - 1 / self.model.Om0
        return a * special.hyp2f1(1 / 3, 1, 11 / 6, ratio * a**3) / special.hyp2f1(1 / 3, 1, 11 / 6, ratio)

    def wedge_slope(self, z: ArrayLike) -> Array:
        """H(z) D_c(z) / (c (1 + z)): the horizon's k∥ / k⊥."""
        z = np.asarray(z)
        return (self.model.H(z) * self.model.comoving_distance(z) / (constants.c * (1 + z))).to_value(units.one)

    def neutral_brightness(self, z: ArrayLike) -> Array:
        """In mK, for neutral gas at the mean density whose spin temperature is far above the CMB's."""
        return 26 * (self.baryon_h2 / 0.022) * np.sqrt(0.143 / self.matter_h2 * (1 + np.asarray(z)) / 10)

    def optical_depth(self, reionized_at: Array, mass: Array | None = None) -> float:
        """τ = c σ_T ∫ n_e dz / ((1 + z) H), for parcels of gas that each ionise at once at their own redshift.

        Helium loses one electron with hydrogen, and the other at z = 3.5.
        """
        redshifts, per_electron = self._depth_per_electron
        helium = HELIUM_MASS_FRACTION / (HELIUM_TO_HYDROGEN_MASS * (1 - HELIUM_MASS_FRACTION))
        first = np.average(np.interp(reionized_at, redshifts, per_electron), weights=mass)
        return float((1 + helium) * first + helium * np.interp(SECOND_HELIUM_REDSHIFT, redshifts, per_electron))

    @cached_property
    def _depth_per_electron(self) -> tuple[Array, Array]:
        """τ out to each redshift, with one free electron for each hydrogen nucleus."""
        z = np.linspace(0, 60, 3001)
        baryons = self.model.Ob0 * self.model.critical_density0
        hydrogen = (1 - HELIUM_MASS_FRACTION) * baryons / (constants.m_p + constants.m_e)
        rate = (constants.c * constants.sigma_T * hydrogen * (1 + z) ** 2 / self.model.H(z)).to_value(units.one)
        return z, integrate.cumulative_trapezoid(rate, z, initial=0)

    def _shape(self, k: Array) -> Array:
        """kⁿ T²(k), with the transfer function of Eisenstein & Hu (1998) that has no acoustic oscillations."""
        h, share = self.model.h, self.baryon_h2 / self.matter_h2
        horizon = 44.5 * np.log(9.83 / self.matter_h2) / np.sqrt(1 + 10 * self.baryon_h2**0.75)
        damping = 1 - 0.328 * np.log(431 * self.matter_h2) * share + 0.38 * np.log(22.3 * self.matter_h2) * share**2
        gamma = self.model.Om0 * h * (damping + (1 - damping) / (1 + (0.43 * k * h * horizon) ** 4))
        q = k * (self.model.Tcmb0.value / 2.7) ** 2 / gamma
        logarithm = np.log(2 * np.e + 1.8 * q)
        return k ** self.model.meta["n"] * (logarithm / (logarithm + (14.2 + 731 / (1 + 62.5 * q)) * q**2)) ** 2


@cache
def background(name: str) -> Background:
    return Background(name)
