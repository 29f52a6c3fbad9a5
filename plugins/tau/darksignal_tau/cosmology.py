"""The background quantities of one cosmology, and drawing one from a range."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import astropy.cosmology
import numpy as np
from astropy import constants, units
from numpy.typing import ArrayLike
from scipy import integrate, special

from darksignal_cli.plugin import Array
from darksignal_tau.settings import Cosmologies, Cosmology

HELIUM_MASS_FRACTION = 0.2454
HELIUM_TO_HYDROGEN_MASS = 3.9715
SECOND_HELIUM_REDSHIFT = 3.5
CMB_KELVIN = 2.7255
REDSHIFTS = np.linspace(0, 60, 3001)
HUBBLE_UNIT = 100 * units.km / units.s / units.Mpc
THOMSON_RATE = float(
    3 * HUBBLE_UNIT * constants.c * constants.sigma_T / (8 * np.pi * constants.G * (constants.m_p + constants.m_e))
)
"""c σ_T ρ_crit / (m_H H₀), for h = 1."""
PARAMETERS = ("matter", "baryons", "sigma8", "hubble", "tilt")
# The gap left on each side of a held-out cosmology, as a share of each range. It is cut in the three parameters that
# set τ and the brightness: a box that differed only in h or the tilt would be the held-out one in all but name.
GAP, GAP_PARAMETERS = 0.2, PARAMETERS[:3]


def top_hat(x: Array) -> Array:
    """The Fourier transform of a uniform sphere, at x = kR."""
    x = np.maximum(x, 1e-3)
    return 3 * (np.sin(x) - x * np.cos(x)) / x**3


@dataclass(frozen=True)
class Background:
    """Flat ΛCDM. Wavenumbers are in h/Mpc and lengths in comoving Mpc/h."""

    matter: float
    """Ω_m h²"""
    baryons: float
    """Ω_b h²"""
    sigma8: float
    hubble: float
    tilt: float
    radiation: str = "Planck18"
    """The astropy cosmology whose photons and neutrinos it has."""

    @property
    def parameters(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in PARAMETERS}

    def power(self, k: Array) -> Array:
        """The linear matter power today, normalised to the cosmology's σ₈."""
        grid = np.geomspace(1e-4, 1e2, 4000)
        variance = integrate.trapezoid(grid**2 * self._shape(grid) * top_hat(8 * grid) ** 2, grid) / (2 * np.pi**2)
        return self._shape(k) * self.sigma8**2 / variance

    def growth(self, z: ArrayLike) -> Array:
        """The linear growth factor of flat ΛCDM, 1 today."""
        a, ratio = 1 / (1 + np.asarray(z)), 1 - self.hubble**2 / self.matter
        return a * special.hyp2f1(1 / 3, 1, 11 / 6, ratio * a**3) / special.hyp2f1(1 / 3, 1, 11 / 6, ratio)

    def wedge_slope(self, z: ArrayLike) -> Array:
        """H(z) D_c(z) / (c (1 + z)): the horizon's k∥ / k⊥."""
        distance = integrate.cumulative_trapezoid(1 / self._expansion, REDSHIFTS, initial=0)
        return np.interp(np.asarray(z, float), REDSHIFTS, self._expansion * distance / (1 + REDSHIFTS))

    def neutral_brightness(self, z: ArrayLike) -> Array:
        """In mK, for neutral gas at the mean density whose spin temperature is far above the CMB's."""
        return 26 * (self.baryons / 0.022) * np.sqrt(0.143 / self.matter * (1 + np.asarray(z)) / 10)

    def optical_depth(self, reionized_at: Array, mass: Array | None = None) -> float:
        """τ = c σ_T ∫ n_e dz / ((1 + z) H), for parcels of gas that each ionise at once at their own redshift.

        Helium loses one electron with hydrogen, and the other at z = 3.5.
        """
        redshifts, per_electron = REDSHIFTS, self._depth_per_electron
        helium = HELIUM_MASS_FRACTION / (HELIUM_TO_HYDROGEN_MASS * (1 - HELIUM_MASS_FRACTION))
        # Gathering the parcels on the table's rows, each at its mean redshift, is exact and spares a search apiece.
        rows = (np.clip(reionized_at, 0, redshifts[-1]) / float(redshifts[1])).astype(np.intp)
        weights = np.ones(len(rows)) if mass is None else mass
        totals, moments = np.bincount(rows, weights), np.bincount(rows, weights * reionized_at)
        depths = np.interp(moments[totals > 0] / totals[totals > 0], redshifts, per_electron)
        first = np.average(depths, weights=totals[totals > 0])
        return float((1 + helium) * first + helium * np.interp(SECOND_HELIUM_REDSHIFT, redshifts, per_electron))

    @cached_property
    def _expansion(self) -> Array:
        """H / (100 km/s/Mpc) at `REDSHIFTS`. Building an astropy cosmology for each box would double a box's cost."""
        other = background(self.radiation)
        matter, total = self.matter - other.matter, self.hubble**2 - other.hubble**2
        return np.sqrt(_named_expansion(self.radiation) ** 2 + matter * (1 + REDSHIFTS) ** 3 + total - matter)

    @cached_property
    def _depth_per_electron(self) -> Array:
        """τ out to each of `REDSHIFTS`, with one free electron for each hydrogen nucleus."""
        rate = THOMSON_RATE * (1 - HELIUM_MASS_FRACTION) * self.baryons * (1 + REDSHIFTS) ** 2 / self._expansion
        return integrate.cumulative_trapezoid(rate, REDSHIFTS, initial=0)

    def _shape(self, k: Array) -> Array:
        """kⁿ T²(k), with the transfer function of Eisenstein & Hu (1998) that has no acoustic oscillations."""
        h, share = self.hubble, self.baryons / self.matter
        horizon = 44.5 * np.log(9.83 / self.matter) / np.sqrt(1 + 10 * self.baryons**0.75)
        damping = 1 - 0.328 * np.log(431 * self.matter) * share + 0.38 * np.log(22.3 * self.matter) * share**2
        gamma = self.matter / h * (damping + (1 - damping) / (1 + (0.43 * k * h * horizon) ** 4))
        q = k * (CMB_KELVIN / 2.7) ** 2 / gamma
        logarithm = np.log(2 * math.e + 1.8 * q)
        return k**self.tilt * (logarithm / (logarithm + (14.2 + 731 / (1 + 62.5 * q)) * q**2)) ** 2


@cache
def background(name: str) -> Background:
    model = getattr(astropy.cosmology, name)
    values = model.Om0 * model.h**2, model.Ob0 * model.h**2, model.meta["sigma8"], model.h, model.meta["n"]
    return Background(**dict(zip(PARAMETERS, map(float, values), strict=True)), radiation=str(name))


def draw_background(choice: Cosmology | Cosmologies, rng: np.random.Generator) -> Background:
    if isinstance(choice, Cosmology):
        return background(choice)
    while True:
        drawn = Background(**{name: rng.uniform(*getattr(choice, name)) for name in PARAMETERS})
        if not _in_gap(drawn, choice):
            return drawn


def brightness_range(choice: Cosmology | Cosmologies) -> float:
    """Half the range of ln(Ω_b h² / √(Ω_m h²)), the factor that τ and the 21 cm brightness share."""
    if isinstance(choice, Cosmology):
        return 0.0
    return float(np.ptp(np.log(choice.baryons)) + np.ptp(np.log(choice.matter)) / 2) / 2


def _in_gap(drawn: Background, ranges: Cosmologies) -> bool:
    if ranges.held_out is None:
        return False
    own, centre = drawn.parameters, background(ranges.held_out).parameters
    return all(abs(own[name] - centre[name]) < GAP * np.ptp(getattr(ranges, name)) for name in GAP_PARAMETERS)


@cache
def _named_expansion(name: str) -> Array:
    return (getattr(astropy.cosmology, name).H(REDSHIFTS) / HUBBLE_UNIT).to_value(units.one)
