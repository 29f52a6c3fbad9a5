"""Templates at more than one scale.

A template t may hold pixel noise that the galaxies never saw. Its smoothed form is a blend of itself and two blurs,

    x = t − Σⱼ aⱼ dⱼ,    dⱼ = t − Sᵖ⁽ʲ⁾ t,    aⱼ ≥ 0,    Σⱼ aⱼ ≤ 1,

where S is the mean over 3 × 3 pixels, and the dⱼ are its *details*. The template alone cannot tell noise from real
pixel-scale structure, so the blend a is chosen by how the galaxies respond.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.base import Array, Geometry, Index
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.geometry.sphere import Sphere, healpix_base

# The passes p of each blur: about Gaussians of s.d. 0.8 and 2 pixels.
PASSES = (1, 6)
# The weight of a pixel in its own details: 1 − (central trinomial coefficient / 3ᵖ)².
OWN_WEIGHTS = 1 - np.array([1 / 3, 141 / 3**6]) ** 2
# The variance that (1 − S)² leaves of unit white noise.
WHITE_GAIN = 1.008
# The share of pixels, the roughest, that are taken for real peaks, and the variance of a Gaussian cut there.
PEAKS, VARIANCE_WITHOUT_PEAKS = 0.05, 0.759


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """`mean` is S. A neighbour outside the footprint counts as the pixel itself."""

    mean: Any

    @classmethod
    def of(cls, geometry: Geometry) -> Self:
        count = len(geometry.pixels)
        own = np.arange(count, dtype=np.int32)[:, None]
        near = _neighbour_rows(geometry)
        columns = np.hstack([own, np.where(near < 0, own, near)])
        pointers = np.arange(0, columns.size + 1, 9, dtype=np.int32)
        return cls(csr_array((np.full(columns.size, 1 / 9, np.float32), columns.ravel(), pointers), (count, count)))

    def details(self, maps: Array) -> Array:
        """The details of maps (pixel, map), as (map, blur, pixel)."""
        # Without their offsets, single precision is enough.
        blurred = centred = np.subtract(maps, maps[0], order="C").astype(np.float32)
        details = np.empty((maps.shape[1], len(PASSES), len(maps)), np.float32)
        for number, passes in enumerate(np.diff(PASSES, prepend=0)):
            for _ in range(passes):
                blurred = self.mean @ blurred
            details[:, number] = (centred - blurred).T
        return details


def template_noise(footprint: Footprint) -> Array:
    """The s.d. of each template's white floor, over the template's own s.d. It needs no data and no fit.

    The floor is the scatter of (1 − S)² t, which removes all that is smooth over three pixels. It bounds the pixel
    noise from above, since real structure at the pixel scale counts too.
    """
    mean, noise = Neighbourhood.of(footprint.geometry).mean, []
    for column in footprint.templates.T:
        rough = ((column - column.mean()) / (column.std() or 1.0)).astype(np.float32)
        for _ in range(2):
            rough -= mean @ rough
        squares = rough**2
        bulk = squares[squares <= np.quantile(squares, 1 - PEAKS)]
        noise.append(np.sqrt(bulk.mean(dtype=float) / VARIANCE_WITHOUT_PEAKS / WHITE_GAIN))
    return np.minimum(noise, 1.0)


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
