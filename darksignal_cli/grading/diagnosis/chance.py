"""What chance makes of a weighted sum over a map, with no mock drawn."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, diags_array

from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.geometry.base import Array, Geometry
from darksignal_cli.geometry.sphere import degraded

# Transforms at this Nside reach ℓ = 128, and take milliseconds however fine the map is.
COARSE_NSIDE = 64


@dataclass(frozen=True, eq=False)
class Chance:
    """The scatter of sums Σ u·δ over the pixels, for a signal with `spectrum` and independent pixel noise."""

    geometry: Geometry
    coarse: Geometry
    to_cells: Any
    """Sparse, with axes (pixel, coarse cell)."""
    spectrum: Spectrum
    noise: Array
    """Each pixel's variance."""

    @classmethod
    def of(cls, geometry: Geometry, spectrum: Spectrum, noise: Array) -> Self:
        coarse, cells = degraded(geometry, COARSE_NSIDE)
        return cls(geometry, coarse, csr_array((np.ones(len(cells)), (np.arange(len(cells)), cells))), spectrum, noise)

    @property
    def signal_variance(self) -> float:
        return self.spectrum.variance(self.geometry)

    def modes(self, patterns: Any) -> Array:
        """U, with axes (pattern, mode), such that Σ u·δ = Σ U·δ_ℓm on the scales of the coarse cells."""
        return self.coarse.modes((csr_array(patterns) @ self.to_cells).toarray()) / self.coarse.pixel_area

    def covariance(self, patterns: Any) -> Array:
        """Σ C_ℓ·U·Uᵀ + u·diag(noise)·uᵀ, for the rows u of `patterns`, which may be sparse.

        Scales below the coarse cells' are given the power of the last scale above them, which can only overstate it.
        """
        patterns, modes = csr_array(patterns), self.modes(patterns)
        power = self.spectrum.at(self.coarse.mode_scales)
        white = self.noise + power[-1] / self.geometry.pixel_area
        return (modes * (power - power[-1])) @ modes.T + (patterns @ diags_array(white) @ patterns.T).toarray()

    def band_excess(self, contrast: Array, coverage: Array, stop: int) -> float:
        """The map's power below the scale `stop`, over what the signal and noise should give there."""
        scales = self.coarse.mode_scales
        inside = (scales >= self.coarse.min_scale) & (scales < stop)
        measured = self.modes([coverage * (contrast - np.average(contrast, weights=coverage))])[0, inside] ** 2
        area = self.geometry.pixel_area
        expected = self.spectrum.at(scales[inside]).mean() * np.sum(coverage**2) + area * coverage**2 @ self.noise
        return float(measured.mean() * area**2 / expected * len(coverage) / self.geometry.sky_fraction)
