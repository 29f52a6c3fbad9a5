"""A flat ΛCDM cosmology in linear theory, and the scale-dependent bias of local f_NL. Lengths are in Mpc."""

import atexit
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import lru_cache
from importlib.util import find_spec
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array

# The linear density contrast at which a sphere collapses.
DELTA_C = 1.686
PIVOT = 0.05
# Far wider than any measurement allows. They catch a per cent taken for a fraction, or H₀ for h.
RANGES = {
    "omega_c": (0.05, 0.9),
    "omega_b": (0.01, 0.15),
    "h": (0.4, 1.0),
    "n_s": (0.7, 1.3),
    "a_s": (5e-10, 1e-8),
    "m_nu": (0.0, 1.0),
}


def pyccl() -> Any:
    """The library, or a message that says how to get it."""
    if missing := [name for name in ("pyccl", "camb") if find_spec(name) is None]:
        raise InputError(f"Theory spectra need {' and '.join(missing)}. In DarkSignal's clone: pip install '.[theory]'")
    import pyccl

    return pyccl


@dataclass(frozen=True)
class Cosmology:
    """The defaults are Planck 2018's TT,TE,EE+lowE+lensing means. The omegas are Ω, not Ωh², and m_nu is in eV."""

    omega_c: float = 0.2645
    omega_b: float = 0.0493
    h: float = 0.6736
    n_s: float = 0.9649
    a_s: float = 2.1e-9
    m_nu: float = 0.06

    def __post_init__(self) -> None:
        for name, (low, high) in RANGES.items():
            if not low <= getattr(self, name) <= high:
                raise InputError(
                    f"In `cosmology`, {name} must be from {low:g} to {high:g}, not {getattr(self, name):g}."
                )

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Names in any case, and values that may be text."""
        known = [each.name for each in fields(cls)]
        if unknown := [name for name in settings if name.lower() not in known]:
            raise InputError(f"`cosmology` has no {unknown[0]!r}. It takes {', '.join(known)}.")
        try:
            values = {name.lower(): float(value) for name, value in settings.items()}
        except ValueError:
            raise InputError(f"`cosmology` takes numbers, not {', '.join(map(str, settings.values()))}.") from None
        return cls(**values)

    @property
    def ccl(self) -> Any:
        """The `pyccl.Cosmology`. CAMB runs once in a process, and only when a power spectrum is asked for."""
        return _solved(self)

    def distance(self, z: ArrayLike) -> Array:
        """Comoving."""
        return self.ccl.comoving_radial_distance(_scale_factor(z))

    def growth(self, z: ArrayLike) -> Array:
        """D(z), with D(0) = 1."""
        return self.ccl.growth_factor(_scale_factor(z))

    def growth_rate(self, z: ArrayLike) -> Array:
        """f = d ln D / d ln a."""
        return self.ccl.growth_rate(_scale_factor(z))

    def power(self, k: ArrayLike, z: float = 0.0) -> Array:
        """The linear matter power spectrum."""
        return self.ccl.linear_matter_power(k, 1 / (1 + z))

    def sigma8(self, z: float = 0.0) -> float:
        return float(self.ccl.sigmaR(8 / self.h, 1 / (1 + z)))

    def alpha(self, k: ArrayLike, z: float = 0.0) -> Array:
        """α = δ/Φ = √(P_lin/P_Φ), where Φ = (3/5)·ζ in the matter era and P_ζ = 2π²·A_s·(k/k₀)^(n_s − 1)/k³.

        Local f_NL adds Δb = f_NL·2δ_c·(b − p)/α to a bias b (Dalal et al. 2008; Slosar et al. 2008).
        """
        k = np.asarray(k, dtype=float)
        primordial = 2 * np.pi**2 * self.a_s * (k / PIVOT) ** (self.n_s - 1) / k**3
        return np.sqrt(self.power(k, z) / (0.36 * primordial))


def _scale_factor(z: ArrayLike) -> Array:
    return 1 / (1 + np.asarray(z, dtype=float))


@lru_cache(maxsize=4)
def _solved(cosmology: Cosmology) -> Any:
    # pyccl's destructors print a traceback if they run after its module is gone.
    atexit.register(_solved.cache_clear)
    return pyccl().Cosmology(
        Omega_c=cosmology.omega_c,
        Omega_b=cosmology.omega_b,
        h=cosmology.h,
        n_s=cosmology.n_s,
        A_s=cosmology.a_s,
        m_nu=cosmology.m_nu,
        mass_split="single",
        transfer_function="boltzmann_camb",
        matter_power_spectrum="linear",
    )
