"""Angular spectra of galaxies and CMB lensing, as polynomials in local f_NL."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
import scipy

from darksignal_cli.core.inputs import InputFile
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.theory.cosmology import DELTA_C, Cosmology, pyccl

LAST_SCATTERING = 1090.0
# pyccl integrates by FFTLog, which rings unless its range of distances is far wider than the galaxies'.
NEAREST_MPC = 1e-6
FARTHEST_REDSHIFT = 20.0
DISTANCE_SAMPLES = 4096
# Spectra are computed at every multipole up to this, and interpolated between steps of this ratio above it.
EVERY_MULTIPOLE_TO = 8
MULTIPOLE_RATIO = 1.15


@dataclass(frozen=True, eq=False)
class Galaxies:
    """One sample: its n(z), in any normalisation, and its linear bias, a number or one value at each redshift.

    `magnification` is the slope s = d log₁₀N/dm of the counts at the flux limit. None leaves the effect out.
    """

    z: Array
    nz: Array
    bias: float | Array
    magnification: float | None = None

    def __post_init__(self) -> None:
        z, nz = np.asarray(self.z, dtype=float), np.asarray(self.nz, dtype=float)
        if z.ndim != 1 or z.shape != nz.shape or len(z) < 3 or not np.all(np.diff(z) > 0):
            raise InputError("`nz` needs one value at each of three or more ascending redshifts.")
        if not (np.isfinite(nz).all() and nz.max() > 0 and nz.min() >= -0.05 * nz.max()):
            raise InputError("`nz` must be finite, not negative, and not all zero.")
        if z[0] < 0 or z[nz > 0][-1] > FARTHEST_REDSHIFT / 2:
            raise InputError(
                f"`nz` must lie between redshifts 0 and {FARTHEST_REDSHIFT / 2:g}. Are its columns swapped?"
            )
        if np.shape(self.bias) not in ((), z.shape) or not (np.min(self.bias) >= 0.1 and np.max(self.bias) <= 30):
            raise InputError("`bias` must be between 0.1 and 30.")
        if self.magnification is not None and not -1 <= self.magnification <= 5:
            raise InputError(f"`magnification` is a slope between −1 and 5, not {self.magnification:g}.")
        object.__setattr__(self, "z", z)
        # Clustering redshifts scatter a little below zero in the tails.
        object.__setattr__(self, "nz", np.maximum(nz, 0))

    @property
    def mean_redshift(self) -> float:
        return float(np.trapezoid(self.z * self.nz, self.z) / np.trapezoid(self.nz, self.z))


@dataclass(frozen=True, eq=False)
class Theory:
    """Linear theory for one sample in each bin. `fnl_p` is the p of Δb ∝ b − p: 1, or 1.6 for recent mergers."""

    samples: Sequence[Galaxies]
    rsd: bool = True
    fnl_p: float = 1.0
    cosmology: Cosmology = field(default_factory=Cosmology)
    files: tuple[InputFile, ...] = ()
    """That the samples were read from."""

    def __post_init__(self) -> None:
        if not -5 <= self.fnl_p <= 5:
            raise InputError(f"`fnl_p` must be between −5 and 5, not {self.fnl_p:g}.")

    def describe(self) -> dict[str, Any]:
        samples = [
            {
                "mean_redshift": each.mean_redshift,
                "bias": float(np.average(np.broadcast_to(each.bias, each.z.shape), weights=each.nz)),
                "magnification": each.magnification,
            }
            for each in self.samples
        ]
        return {"samples": samples, "rsd": self.rsd, "fnl_p": self.fnl_p, "cosmology": self.cosmology}

    def spectra(self, lmax: int, *, lensing: bool = False, fnl: bool = True) -> Array:
        """The terms of C_ℓ = T₀ + f_NL·T₁ + f_NL²·T₂, with axes (term, field, field, ℓ from 0).

        The fields are the samples and then, with `lensing`, the CMB's convergence κ. If g is a sample's Gaussian
        part and f its response to f_NL, then C^gg = gg + 2·f_NL·gf + f_NL²·ff and C^gκ = gκ + f_NL·fκ. No multipole
        uses the Limber approximation. Without `fnl`, T₁ and T₂ are left at zero.
        """
        tracers = [self._tracers(sample)[: 1 + fnl] for sample in self.samples]
        if lensing:
            tracers.append([pyccl().CMBLensingTracer(self.cosmology.ccl, z_source=LAST_SCATTERING, n_samples=1024)])
        terms = np.zeros((3, len(tracers), len(tracers), lmax + 1))
        for i, j in combinations_with_replacement(range(len(tracers)), 2):
            for (m, first), (n, second) in product(enumerate(tracers[i]), enumerate(tracers[j])):
                terms[m + n, i, j, 1:] += self._spectrum(first, second, lmax)
            terms[:, j, i] = terms[:, i, j]
        return terms

    def _spectrum(self, first: Any, second: Any, lmax: int) -> Array:
        """From ℓ = 1."""
        steps = int(np.ceil(np.log(max(lmax / EVERY_MULTIPOLE_TO, 1)) / np.log(MULTIPOLE_RATIO)))
        ell = np.unique(
            np.r_[1:EVERY_MULTIPOLE_TO, EVERY_MULTIPOLE_TO * MULTIPOLE_RATIO ** np.arange(steps + 1)].round()
        )
        power = self.cosmology.ccl.angular_cl(
            first,
            second,
            ell,
            l_limber=int(ell[-1]) + 1,
            fkem_chi_min=NEAREST_MPC,
            fkem_Nchi=DISTANCE_SAMPLES,
            limber_integration_method="spline",
        )
        if -1 in (*first.get_bessel_derivative(), *second.get_bessel_derivative()):
            # FFTLog does not converge on a lensing kernel at ℓ = 1.
            power[0] = power[1]
        wanted = np.arange(1, lmax + 1)
        return scipy.interpolate.CubicSpline(np.log(ell), power * ell)(np.log(wanted)) / wanted

    def _tracers(self, sample: Galaxies) -> list[Any]:
        """g, and f, whose bias is 2δ_c·(b − p)/(α(k, 0)·D(z))."""
        ccl, cosmology = pyccl(), self.cosmology
        # One more step at each end takes a table that stops short down to zero.
        table = np.r_[2 * sample.z[0] - sample.z[1], sample.z, 2 * sample.z[-1] - sample.z[-2]]
        top = table[np.flatnonzero(sample.nz)[-1] + 2]
        z = np.r_[np.linspace(0, top, 1500), np.geomspace(top, FARTHEST_REDSHIFT, 200)[1:]]
        nz = np.interp(z, table, np.r_[0, sample.nz, 0]) * (z > 0)
        bias = np.interp(z, sample.z, np.broadcast_to(sample.bias, sample.z.shape))
        # At s = 0.4 the sources that lensing adds make up for the area that it stretches.
        slope = None if sample.magnification in (None, 0.4) else (z, np.full_like(z, sample.magnification))
        gaussian = ccl.NumberCountsTracer(
            cosmology.ccl, dndz=(z, nz), bias=(z, bias), has_rsd=self.rsd, mag_bias=slope, n_samples=1024
        )
        k, response = np.geomspace(1e-7, 1e3, 800), ccl.Tracer()
        # pyccl divides by this factor, so a sample with b = p gets a tiny response and not none.
        excess = np.where(bias == self.fnl_p, 1e-12, bias - self.fnl_p)
        response.add_tracer(
            cosmology.ccl,
            kernel=ccl.get_density_kernel(cosmology.ccl, dndz=(z, nz)),
            transfer_k=(np.log(k), 1 / cosmology.alpha(k)),
            transfer_a=(1 / (1 + z[::-1]), (2 * DELTA_C * excess / cosmology.growth(z))[::-1]),
        )
        return [gaussian, response]
