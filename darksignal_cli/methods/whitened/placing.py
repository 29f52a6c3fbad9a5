"""Smoothing templates on pixels other than those of the fit, in the way that the fit smoothed them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np

from darksignal_cli.core.survey import Footprint
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Geometry, Index
from darksignal_cli.geometry.sphere import Sphere, healpix_base
from darksignal_cli.methods.whitened.prepared import details_on, kept_on, templates_of


@dataclass(frozen=True, eq=False)
class Grid:
    """Where a fit was made. `size` is (Nside,), or a flat grid's shape. `runs` are (run, start and stop) of pixels."""

    size: tuple[int, ...]
    runs: Index

    @classmethod
    def of(cls, geometry: Geometry) -> Self:
        pixels = geometry.pixels
        breaks = np.flatnonzero(np.diff(pixels) > 1)
        return cls(size_of(geometry), np.column_stack([pixels[np.r_[0, breaks + 1]], pixels[np.r_[breaks, -1]] + 1]))

    def holds(self, pixels: Index) -> Any:
        return np.searchsorted(self.runs.ravel(), pixels, side="right") % 2 == 1

    def smoothing_inputs(self, geometry: Geometry, maps: Array) -> tuple[Array, Array]:
        """The maps (pixel, map) at the resolution of the fit, and their details (map, blur, pixel).

        A pixel of the fit is blurred only with others of the fit, so a wider footprint leaves its weight as it was.
        """
        size = size_of(geometry)
        if isinstance(geometry, Sphere) and len(self.size) == 1 and size > self.size and size[0] % self.size[0] == 0:
            nested = geometry.quadtree // (size[0] // self.size[0]) ** 2
            pixels, parent = np.unique(healpix_base(self.size[0], nested=True).nest2ring(nested), return_inverse=True)
            means = np.column_stack([np.bincount(parent, column) / np.bincount(parent) for column in maps.T])
            return means[parent], self.smoothing_inputs(Sphere(self.size[0], pixels), means)[1][:, :, parent]
        if size != self.size:
            raise InputError(
                f"The model smooths noisy templates over the pixels of {_named(self.size)}, and these maps are on "
                f"{_named(size)}, where the noise differs. Give the templates on the grid of the fit, or fit again."
            )
        every, inside = list(range(maps.shape[1])), np.flatnonzero(self.holds(geometry.pixels))
        details = details_on(geometry, maps, every)
        if 0 < len(inside) < len(maps):
            details[:, :, inside] = details_on(geometry.subset(inside), maps[inside], every)
        return maps, details


def size_of(geometry: Geometry) -> tuple[int, ...]:
    described = geometry.describe()
    return tuple(described["shape"]) if "shape" in described else (described["nside"],)


def beside(own: Footprint, other: Footprint) -> Footprint:
    """A copy of `own` whose templates are blurred with their neighbours in `other` too, as folds need.

    Only templates cross between the two, and never data.
    """
    pixels = np.union1d(own.geometry.pixels, other.geometry.pixels)
    joined, rows = np.empty((len(pixels), own.templates.shape[1])), np.searchsorted(pixels, own.geometry.pixels)
    joined[np.searchsorted(pixels, other.geometry.pixels)] = other.templates
    joined[rows] = own.templates
    find = partial(_details_of_rows, replace(cast(Any, own.geometry), pixels=pixels), joined, rows)
    copy, templates = replace(own), replace(templates_of(own), find_details=find, known_details={})
    kept_on(copy, "templates", lambda: templates)
    return copy


def _details_of_rows(geometry: Geometry, templates: Array, rows: Index, numbers: list[int]) -> Array:
    return details_on(geometry, templates, numbers).take(rows, axis=2)


def _named(size: tuple[int, ...]) -> str:
    return f"Nside {size[0]}" if len(size) == 1 else f"a flat grid of {size[0]} × {size[1]}"
