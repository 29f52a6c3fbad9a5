"""The covariance of weighted sums over a clean sky, in closed form.

For x = signal + noise, Cov(u·x, v·x) = Σₘ Cₘ ũₘ ṽₘ / Ω² + Σₚ σₚ² uₚ vₚ, where ũ are the harmonic coefficients of the
map u, Ω is a pixel's area and σₚ² the noise variance. It holds for a signal of any distribution with the spectrum C.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from darksignal_cli.core.seeds import stream
from darksignal_cli.geometry.base import Array, Geometry, Index

# The signal on smaller scales is taken as white. It is a small part of any sum over a region of the sky.
FINEST_SCALE = 1024
# Folding keeps this many columns for each scale and for the pixels, which gives a covariance to about 1%.
COLUMNS_PER_SCALE, PIXEL_COLUMNS = 128, 2**16


@dataclass(frozen=True, eq=False)
class Fold:
    """Adds columns together with random signs, which keeps inner products on average (Charikar et al. 2002).

    It is exact where no two columns share a slot, as on large scales and small maps.
    """

    slots: Index
    signs: Array

    @classmethod
    def into(cls, slots: Index) -> Self:
        return cls(slots, stream(0, "fold").choice(np.array([-1, 1], np.float32), len(slots)))

    @classmethod
    def of_pixels(cls, geometry: Geometry) -> Self:
        return cls.into(np.arange(len(geometry.pixels)) % PIXEL_COLUMNS)

    @classmethod
    def of_modes(cls, geometry: Geometry) -> Self:
        """Only modes of the same whole scale share a slot, so a folded row serves for any spectrum."""
        scales = _resolved(geometry).astype(int)
        key = scales * COLUMNS_PER_SCALE + np.arange(len(scales)) % COLUMNS_PER_SCALE
        return cls.into(np.unique(key, return_inverse=True)[1])

    def __call__(self, rows: Array) -> Array:
        return np.array([np.bincount(self.slots, self.signs * row) for row in rows], dtype=np.float32)

    def mean(self, per_column: Array) -> Array:
        return np.bincount(self.slots, per_column) / np.bincount(self.slots)


@dataclass(frozen=True, eq=False)
class SkyCovariance:
    """The signal's white part w is moved to the pixels: `per_mode` is (Cₘ − w)/Ω², and `per_pixel` σₚ² + w/Ω."""

    geometry: Geometry
    per_mode: Array
    per_pixel: Array

    @classmethod
    def of(cls, geometry: Geometry, signal: Array, signal_variance: float, noise: Array, extra: Array) -> Self:
        """`signal` and any `extra` power are tabulated on the modes, and the `noise` variance on the pixels."""
        count, area = len(_resolved(geometry)), geometry.pixel_area
        all_modes = len(geometry.pixels) / geometry.sky_fraction
        # The level at which the modes left out would hold the rest of the variance.
        white = max(signal_variance * all_modes * area - signal[:count].sum(), 0) / max(all_modes - count, 1)
        return cls(geometry, ((signal + extra)[:count] - white) / area**2, noise + white / area)

    def variance(self, row: Array) -> float:
        """Of row·x."""
        return float(self.per_mode @ resolved_modes(self.geometry, row[None])[0] ** 2 + self.per_pixel @ row**2)

    def matrix(self, modes: Array, mode_fold: Fold, pixels: Sequence[Array]) -> Array:
        """Of many sums, from their folded `resolved_modes`, and the blocks of their folded rows times √`per_pixel`."""
        rows, power = np.concatenate(pixels), mode_fold.mean(self.per_mode)
        return weighted_products(modes, power) + weighted_products(rows, np.ones(rows.shape[1]))


def resolved_modes(geometry: Geometry, rows: Array) -> Array:
    return geometry.modes(rows, FINEST_SCALE + 1)


def weighted_products(rows: Array, weights: Array, step: int = 4096) -> Array:
    """rows·diag(weights)·rowsᵀ, in double precision, with no copy of all the rows."""
    total = np.zeros((len(rows), len(rows)))
    for start in range(0, len(weights), step):
        piece = rows[:, start : start + step].astype(float)
        total += piece * weights[start : start + step] @ piece.T
    return total


def _resolved(geometry: Geometry) -> Array:
    return geometry.mode_scales[: np.searchsorted(geometry.mode_scales, FINEST_SCALE + 1)]
