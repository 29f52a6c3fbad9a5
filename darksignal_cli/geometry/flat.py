"""Footprints on a rectangular grid."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from darksignal_cli.geometry.base import Array, Index


@dataclass(frozen=True, eq=False)
class Flat:
    """Ascending row-major pixels of an image.

    An image that is not periodic sits in a box twice its size, so that its opposite edges are not neighbours.
    """

    shape: tuple[int, int]
    pixels: Index
    periodic: bool = False

    scale_name = "k"
    min_scale = 1
    turnover = 1.0
    pixel_area = 1.0

    @property
    def max_scale(self) -> int:
        return max(self.shape) // 2

    @property
    def sky_fraction(self) -> float:
        return len(self.pixels) / (self._box[0] * self._box[1])

    @cached_property
    def positions(self) -> Array:
        return np.column_stack(self._cells).astype(float)

    @cached_property
    def quadtree(self) -> Index:
        rows, columns = self._cells
        bits = np.arange(max(self.shape).bit_length())
        spread = ((np.arange(max(self.shape))[:, None] >> bits & 1) << 2 * bits).sum(axis=1)
        return 2 * spread[rows] + spread[columns]

    @property
    def period(self) -> tuple[int, int] | None:
        return self.shape if self.periodic else None

    @cached_property
    def scales(self) -> Array:
        rows, columns = (np.fft.fftfreq(length) * max(self.shape) for length in self._box)
        # Rounding keeps a mode on a band edge from falling on either side of it by chance.
        return np.hypot(rows[:, None], columns).ravel().round(9)

    @cached_property
    def mode_scales(self) -> Array:
        return self.scales[self._mode_order]

    def subset(self, index: Index) -> Self:
        return replace(self, pixels=self.pixels[index])

    def blocks(self, count: int) -> Index:
        side = max(np.sqrt(len(self.pixels) / count), 1.0)
        down, across = (max(round(length / side), 1) for length in self.shape)
        rows, columns = self._cells
        tiles = rows * down // self.shape[0] * across + columns * across // self.shape[1]
        return np.unique(tiles, return_inverse=True)[1]

    def draw(self, power: Array, rng: np.random.Generator) -> Array:
        amplitudes = np.sqrt(power) * rng.standard_normal(len(power))
        return _hartley(amplitudes.reshape(self._box))[self._cells]

    def variance(self, power: Array) -> float:
        return float(power.mean())

    def correlation(self, power: Array) -> Array:
        return np.fft.ifft2(power.reshape(self._box)).real

    def power_from(self, correlation: Array) -> Array:
        return np.fft.fft2(correlation).real.ravel()

    def modes(self, maps: Array, below: int | None = None) -> Array:
        images = np.zeros((len(maps), *self._box))
        images[:, *self._cells] = maps
        stop = None if below is None else np.searchsorted(self.mode_scales, below)
        return _hartley(images).reshape(len(maps), -1)[:, self._mode_order[:stop]]

    def maps_from(self, modes: Array) -> Array:
        images = np.zeros((len(modes), len(self.scales)))
        images[:, self._mode_order[: modes.shape[1]]] = modes
        return _hartley(images.reshape(-1, *self._box))[:, *self._cells]

    def ring_means(self, scales: Array, edges: Array) -> Array:
        """∫J₀(kr)·2r dr = 2r·J₁(kr)/k, over each ring, divided by its range of r²."""
        from scipy.special import j1

        wavenumbers = 2 * np.pi * np.maximum(scales, 1e-9) / max(self.shape)
        integrals = 2 * edges[:, None] * j1(np.outer(edges, wavenumbers)) / wavenumbers
        return np.diff(integrals, axis=0) / np.diff(edges**2)[:, None]

    def describe(self) -> dict[str, Any]:
        return {"kind": "flat", "shape": list(self.shape), "periodic": self.periodic}

    def image(self, values: Array, fill: float = np.nan) -> Array:
        """A map laid out on its grid."""
        image = np.full(self.shape, fill)
        image[self._cells] = values
        return image

    @property
    def _box(self) -> tuple[int, int]:
        return self.shape if self.periodic else (2 * self.shape[0], 2 * self.shape[1])

    @cached_property
    def _cells(self) -> tuple[Index, Index]:
        return np.divmod(self.pixels, self.shape[1])

    @cached_property
    def _mode_order(self) -> Index:
        order = np.argsort(self.scales, kind="stable")
        return order[self.scales[order] < self.max_scale + 1]


def _hartley(images: Array) -> Array:
    """The real, orthonormal and self-inverse relative of the Fourier transform."""
    transform = np.fft.fft2(images, norm="ortho")
    return transform.real - transform.imag
