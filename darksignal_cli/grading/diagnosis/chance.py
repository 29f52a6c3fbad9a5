"""What chance makes of a weighted sum over a map, with no mock drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.geometry.base import Array, Geometry, Index
from darksignal_cli.geometry.sphere import degraded

# Transforms at this Nside reach ℓ = 128, and take milliseconds however fine the map is.
COARSE_NSIDE = 64


@dataclass(frozen=True, eq=False)
class Chance:
    """The scatter of sums Σ u·δ over the pixels, for a signal with `spectrum` and independent pixel noise."""

    geometry: Geometry
    coarse: Geometry
    cells: Index
    """Each pixel's coarse cell."""
    spectrum: Spectrum
    noise: Array
    """Each pixel's variance."""

    @classmethod
    def of(cls, geometry: Geometry, spectrum: Spectrum, noise: Array) -> Self:
        return cls(geometry, *degraded(geometry, COARSE_NSIDE), spectrum, noise)

    @property
    def signal_variance(self) -> float:
        return self.spectrum.variance(self.geometry)

    def modes(self, patterns: Sequence[Array]) -> Array:
        """U, with axes (pattern, mode), such that Σ u·δ = Σ U·δ_ℓm on the scales of the coarse cells."""
        return self._modes(np.array([np.bincount(self.cells, pattern) for pattern in patterns]))

    def covariance(self, patterns: Sequence[Array]) -> Array:
        """Σ C_ℓ·U·Uᵀ + u·diag(noise)·uᵀ, for the rows u of `patterns`.

        Scales below the coarse cells' are given the power of the last scale above them, which can only overstate it.
        """
        rows = np.asarray(patterns)
        return self._clustered(self.modes(patterns)) + (rows * self._white) @ rows.T

    def covariance_of_parts(self, rows: Index, labels: Index, values: Array) -> Array:
        """The same, for patterns that share no pixel. Pixel `rows[i]` has `values[i]` in pattern `labels[i]`."""
        count, size = labels.max() + 1, len(self.coarse.pixels)
        sums = np.bincount(labels * size + self.cells[rows], values, count * size).reshape(count, size)
        return self._clustered(self._modes(sums)) + np.diag(np.bincount(labels, values**2 * self._white[rows]))

    def _modes(self, cell_sums: Array | Index) -> Array:
        return self.coarse.modes(np.asarray(cell_sums, float)) / self.coarse.pixel_area

    def _clustered(self, modes: Array) -> Array:
        return (modes * (self._power - self._power[-1])) @ modes.T

    @cached_property
    def _power(self) -> Array:
        return self.spectrum.at(self.coarse.mode_scales)

    @cached_property
    def _white(self) -> Array:
        return self.noise + self._power[-1] / self.geometry.pixel_area

    def band_excess(self, contrast: Array, coverage: Array, stop: int) -> float:
        """The map's power below the scale `stop`, over what the signal and noise should give there."""
        scales = self.coarse.mode_scales
        inside = (scales >= self.coarse.min_scale) & (scales < stop)
        measured = self.modes([coverage * (contrast - np.average(contrast, weights=coverage))])[0, inside] ** 2
        area = self.geometry.pixel_area
        expected = self.spectrum.at(scales[inside]).mean() * np.sum(coverage**2) + area * coverage**2 @ self.noise
        return float(measured.mean() * area**2 / expected * len(coverage) / self.geometry.sky_fraction)
