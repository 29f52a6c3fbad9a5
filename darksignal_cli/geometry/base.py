"""What an experiment may ask of a footprint's geometry.

A map is a one-dimensional array over the valid pixels. A *scale* is the multipole ℓ on the sphere, and
on a flat grid the wavenumber k, in cycles across its longer side.
"""

from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
Index = NDArray[np.integer[Any]]
Flags = NDArray[np.bool]


class Geometry(Protocol):
    """A set of pixels, with the harmonic analysis that belongs to them."""

    @property
    def pixels(self) -> Index:
        """Ascending pixel numbers: RING on the sphere, row-major on a flat grid."""

    @property
    def scale_name(self) -> str: ...

    @property
    def min_scale(self) -> int: ...

    @property
    def max_scale(self) -> int:
        """The smallest resolved scale: 2·Nside, or the Nyquist wavenumber."""

    @property
    def turnover(self) -> float:
        """The scale below which a model spectrum flattens."""

    @property
    def pixel_area(self) -> float:
        """The power of white noise with unit variance per pixel."""

    @property
    def sky_fraction(self) -> float: ...

    @property
    def positions(self) -> Array:
        """One row per pixel: a unit vector, or (row, column)."""

    @property
    def quadtree(self) -> Index:
        """Each pixel's place in a quadtree: dropping the last two bits gives the cell that holds it."""

    @property
    def period(self) -> tuple[int, int] | None:
        """The box in which `positions` wrap around, if they do."""

    @property
    def scales(self) -> Array:
        """The scales at which a `power` argument is tabulated."""

    @property
    def mode_scales(self) -> Array:
        """The ascending scale of each column of `modes`."""

    def subset(self, index: Index) -> Self: ...

    def blocks(self, count: int) -> Index:
        """Label the pixels 0, 1, … by contiguous tile, with about `count` tiles."""

    def draw(self, power: Array, rng: np.random.Generator) -> Array:
        """A Gaussian field with this power spectrum."""

    def variance(self, power: Array) -> float: ...

    def correlation(self, power: Array) -> Array:
        """The correlation function, at the separations that `power_from` expects."""

    def power_from(self, correlation: Array) -> Array: ...

    def modes(self, maps: Array, below: int | None = None) -> Array:
        """Real orthonormal harmonic coefficients of each row, with zeros outside the footprint.

        `below` keeps only the leading columns, whose scales lie below it. On the sphere that is far cheaper.
        """

    def maps_from(self, modes: Array) -> Array:
        """The map Σ aₘ·Yₘ of each row of leading coefficients: the inverse of `modes` on a whole sky."""

    def ring_means(self, scales: Array, edges: Array) -> Array:
        """The correlation of a mode of each scale (columns), averaged over each ring of separation (rows).

        Separations are in radians, or in pixels on a flat grid.
        """

    def describe(self) -> dict[str, Any]: ...
