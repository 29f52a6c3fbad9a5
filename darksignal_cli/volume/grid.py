"""A periodic box of cubic cells, and the band-limited density of points in it."""

from dataclasses import dataclass
from typing import Self

import ducc0
import numpy as np
from scipy import fft

from darksignal_cli.geometry.base import Array, Index

Vectors = tuple[Array, Array, Array]
"""The three components, which broadcast against each other."""

# Painting keeps the modes below this share of the Nyquist frequency whole, and tapers the rest to zero.
PASSBAND = 0.87
PAINTING_ERROR = 1e-3


@dataclass(frozen=True, eq=False)
class Grid:
    """The observer is at the origin. `axes` holds the box's unit vectors as rows, in the sky's frame."""

    axes: Array
    corner: Array
    """The centre of the first cell, along `axes`."""
    shape: tuple[int, ...]
    cell: float

    @classmethod
    def around(cls, points: Array, cell: float, gap: float, least_side: float) -> Self:
        """A tight box along the principal axes of `points`, which lie at least `gap` from their periodic images."""
        axes = np.linalg.eigh(np.cov(points, rowvar=False))[1].T
        along = points @ axes.T
        low, high = along.min(axis=0), along.max(axis=0)
        sides = np.maximum(high - low + gap, least_side)
        shape = tuple(2 * fft.next_fast_len(int(np.ceil(side / cell / 2)), real=True) for side in sides)
        return cls(axes, (low + high - cell * (np.array(shape) - 1)) / 2, shape, cell)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape, dtype=object))

    @property
    def nyquist(self) -> float:
        return np.pi / self.cell

    @property
    def centres(self) -> Vectors:
        """Of the cells, along `axes`."""
        return _crossed([start + self.cell * np.arange(n) for start, n in zip(self.corner, self.shape, strict=True)])

    def positions(self, cells: Index, offsets: Array | float = 0.0) -> Array:
        """In the sky's frame, for cells by flat index and `offsets` from their centres in units of a cell."""
        steps = np.stack(np.unravel_index(cells, self.shape), axis=1, dtype="f4") + offsets
        return (steps * np.float32(self.cell) + self.corner.astype("f4")) @ self.axes.astype("f4")

    def wavevectors(self, half: bool = True) -> Vectors:
        """Of the modes of a real FFT, or if not `half` of a complex one."""
        kinds = (fft.fftfreq, fft.fftfreq, fft.rfftfreq if half else fft.fftfreq)
        return _crossed([2 * np.pi * kind(n, self.cell) for kind, n in zip(kinds, self.shape, strict=True)])

    def taper(self, k: Array) -> Array:
        excess = np.clip((np.abs(k) / self.nyquist - PASSBAND) / (1 - PASSBAND), 0, 1)
        return (1 + np.cos(np.pi * excess)) / 2

    def paint(self, positions: Array, weights: Array) -> Array:
        """The grid whose FFT is Σ w exp(−i k·x) within the passband. Complex weights paint two fields at once.

        This is a non-uniform FFT, so it has neither the aliasing nor the smoothing of cloud-in-cell painting, and the
        cells can be nearly as large as π/k. `positions` has axes (point, component), in the sky's frame.
        """
        phases = (positions @ self.axes.T.astype("f4") - self.corner.astype("f4")) / np.float32(self.cell)
        modes = ducc0.nufft.nu2u(
            points=weights.astype("c8"),
            coord=phases.astype("f4"),
            forward=True,
            epsilon=PAINTING_ERROR,
            out=np.empty(self.shape, "c8"),
            periodicity=[float(n) for n in self.shape],
            fft_order=True,
        )
        for k in self.wavevectors(half=False):
            modes *= self.taper(k)
        field = fft.ifftn(modes, overwrite_x=True)
        return field if np.iscomplexobj(weights) else field.real.copy()


def lengths(vectors: Vectors) -> Array:
    x, y, z = vectors
    return np.sqrt(x * x + y * y + z * z)


def directions(vectors: Vectors) -> Vectors:
    """Unit vectors, with zero for the zero vector."""
    x, y, z = vectors
    length = np.maximum(lengths(vectors), 1e-30)
    return x / length, y / length, z / length


def _crossed(axes: list[Array]) -> Vectors:
    x, y, z = (each.astype("f4") for each in axes)
    return x[:, None, None], y[None, :, None], z[None, None, :]
