"""Templates at more than one scale.

A template t may hold pixel noise that the galaxies never saw. Its smoothed form is a blend of itself and three blurs,

    x = t − Σⱼ aⱼ dⱼ,    dⱼ = t − Bⱼ t,    aⱼ ≥ 0,    Σⱼ aⱼ ≤ 1,

where the dⱼ are its *details*. With S the mean over 3 × 3 pixels, B₁ = S and B₂ = S⁵, and B₃ goes on to blur
cells of 2 × 2 pixels. The template alone cannot tell noise from real pixel-scale
 structure, so the blend a is chosen by how the galaxies respond.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from darksignal_cli.core.span import row_pieces
from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.base import Array, Geometry, Index
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.geometry.sphere import Sphere, healpix_base

MIDDLE_PASSES, CELL_PASSES = 5, 10
# Each blur is about a Gaussian of this variance along one axis, in square pixels.
BLUR_VARIANCES = np.array([2 / 3, 10 / 3, 18])
BLURS = len(BLUR_VARIANCES)
GRID = 20
# Every allowed blend, as (blend, blur).
BLENDS = np.array([own for own in np.ndindex((GRID + 1,) * BLURS) if sum(own) <= GRID]) / GRID
# The weight of a pixel in its own details.
OWN_WEIGHTS = 1 - np.array([1 / 9, (51 / 3**5) ** 2, 1 / (2 * np.pi * 18)])
# The variance that (1 − S)² leaves of unit white noise.
WHITE_GAIN = 1.008
# The share of pixels, the roughest, that are taken for real peaks, and the variance of a Gaussian cut there.
PEAKS, VARIANCE_WITHOUT_PEAKS = 0.05, 0.759
FLOOR_SAMPLE = 15_000


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """`mean` is S. A neighbour outside the footprint counts as the pixel itself."""

    mean: Any
    quadtree: Index

    @classmethod
    def of(cls, geometry: Geometry) -> Self:
        count = len(geometry.pixels)
        own = np.arange(count, dtype=np.int32)[:, None]
        near = _neighbour_rows(geometry)
        columns = np.hstack([own, np.where(near < 0, own, near)])
        pointers = np.arange(0, columns.size + 1, 9, dtype=np.int32)
        mean = csr_array((np.full(columns.size, 1 / 9, np.float32), columns.ravel(), pointers), (count, count))
        return cls(mean, geometry.quadtree)

    @cached_property
    def _cells(self) -> tuple[Index, Any, Any]:
        """Each pixel's cell, the mean over each cell, and S as it acts on maps that are constant in a cell."""
        _, cell, sizes = np.unique(self.quadtree >> 2, return_inverse=True, return_counts=True)
        cell = cell.astype(np.int32)
        average = csr_array(((1 / sizes[cell]).astype(np.float32), (cell, np.arange(len(cell), dtype=np.int32))))
        spread = csr_array((self.mean.data, cell[self.mean.indices], self.mean.indptr), (len(cell), len(sizes)))
        return cell, average, average @ spread

    def details(self, maps: Array, numbers: list[int]) -> Array:
        """The details of these of the maps (pixel, map), as (map, blur, pixel)."""
        # Without their offsets, single precision is enough.
        offsets = np.median(maps[:: len(maps) // 100 + 1, numbers], axis=0)
        centred = np.empty((len(maps), len(numbers)), np.float32)
        for rows in row_pieces(centred):
            centred[rows] = maps[rows, numbers] - offsets
        cell, average, cell_mean = self._cells
        narrow = self.mean @ centred
        middle = _repeated(self.mean, narrow, MIDDLE_PASSES - 1)
        wide = self.mean @ _repeated(cell_mean, average @ middle, CELL_PASSES).take(cell, axis=0)
        details = np.empty((len(numbers), BLURS, len(maps)), np.float32)
        for number, blurred in enumerate((narrow, middle, wide)):
            for rows in row_pieces(centred):
                details[:, number, rows] = (centred[rows] - blurred[rows]).T
        return details

    def floors(self, maps: Array) -> Array:
        """The s.d. of the white floor of each of the maps (pixel, map).

        It is the scatter of (1 − S)² t, which removes all that is smooth over three pixels.
        """
        rows = np.arange(0, len(maps), len(maps) // FLOOR_SAMPLE + 1)
        own = csr_array((np.ones(len(rows)), rows, np.arange(len(rows) + 1)), (len(rows), len(maps)))
        near = self.mean[rows]
        stencil = own - 2 * near + near @ self.mean
        # Its rows add up to zero only to single precision, which a large offset would outweigh.
        squares = np.sort((stencil @ maps - stencil.sum(axis=1)[:, None] * maps[rows]) ** 2, axis=0)
        bulk = squares[: math.ceil((1 - PEAKS) * len(squares))]
        return np.sqrt(bulk.mean(axis=0) / VARIANCE_WITHOUT_PEAKS / WHITE_GAIN)


def least_risk_blend(details: Array, noise: float) -> Array:
    """The blend with the least of Stein's (1981) risk, ⟨e²⟩ − 2σ²⟨∂e/∂t⟩, if the noise has this s.d."""
    some = details[:, :: details.shape[1] // FLOOR_SAMPLE + 1].astype(float)
    squares = np.sum(BLENDS @ (some @ some.T / some.shape[1]) * BLENDS, axis=1)
    return BLENDS[np.argmin(squares - 2 * noise**2 * BLENDS @ OWN_WEIGHTS)]


def noise_variance(blend: Array, removed: Array) -> float:
    """The variance σ² of the white noise for which x is the best estimate, from the part e = t − x that is removed.

    Tweedie's formula (Efron 2011) gives e = −σ² ∂ log p(t)/∂t, and so ⟨e²⟩ = σ² ⟨∂e/∂t⟩.
    """
    return float(np.mean(np.square(removed, dtype=float)) / (blend @ OWN_WEIGHTS))


def template_noise(footprint: Footprint) -> Array:
    """The s.d. of each template's white floor, over the template's own s.d. It needs no data and no fit.

    It bounds the pixel noise from above, since real structure at the pixel scale counts too.
    """
    spreads = np.array([column.std() or 1.0 for column in footprint.templates.T])
    return np.minimum(Neighbourhood.of(footprint.geometry).floors(footprint.templates) / spreads, 1.0)


def _repeated(operator: Any, maps: Array, times: int) -> Array:
    for _ in range(times):
        maps = operator @ maps
    return maps


def _neighbour_rows(geometry: Geometry) -> Index:
    """The rows of each pixel's eight neighbours, with −1 for one that is not in the footprint."""
    if isinstance(geometry, Sphere):
        size, near = 12 * geometry.nside**2, healpix_base(geometry.nside).neighbors(geometry.pixels)
    else:
        assert isinstance(geometry, Flat)
        (height, width), steps = geometry.shape, np.delete(np.indices((3, 3)).reshape(2, 9) - 1, 4, axis=1)
        rows, columns = (each[:, None] + step for each, step in zip(divmod(geometry.pixels, width), steps, strict=True))
        inside = geometry.periodic | ((rows >= 0) & (rows < height) & (columns >= 0) & (columns < width))
        size, near = height * width, np.where(inside, rows % height * width + columns % width, -1)
    # A table of the whole grid is faster than a search, but too large for a small patch of a fine grid.
    if size > 16 * len(near):
        found = np.minimum(np.searchsorted(geometry.pixels, near), len(near) - 1).astype(np.int32)
        return np.where(geometry.pixels[found] == near, found, -1)
    # The spare last entry answers for −1.
    table = np.full(size + 1, -1, np.int32)
    table[geometry.pixels] = np.arange(len(near))
    return table[near]
