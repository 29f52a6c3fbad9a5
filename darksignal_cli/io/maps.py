"""The maps of one file or array, before they are combined with any other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.geometry.sphere import Sphere

Source = str | PathLike[str] | ArrayLike | Mapping[str, ArrayLike]
Grid = Sphere | Flat

UNSEEN = -1.6375e30
MAX_FILE_NSIDE = 8192
MAX_NSIDE = 2048
MAX_IMAGE_SIDE = 4096
MAX_TEMPLATES = 500


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about files that do not say it themselves."""

    column: str | None = None
    """The column of the main file: the weights if there are any, else the data."""
    data_column: str | None = None
    ordering: Literal["ring", "nested"] | None = None
    nside: int | None = None
    """The Nside of a partial map that states none. Finer maps are degraded to it."""
    data_kind: Literal["counts", "contrast"] | None = None
    kind: Literal["weight", "selection"] | None = None
    pixels: ArrayLike | None = None
    """The HEALPix pixel of each element, for arrays that cover part of the sky."""

    def __post_init__(self) -> None:
        choices = {"ordering": ("ring", "nested"), "data_kind": ("counts", "contrast"), "kind": ("weight", "selection")}
        for name, allowed in choices.items():
            if getattr(self, name) not in (None, *allowed):
                raise InputError(f"{name} must be {' or '.join(allowed)}, not {getattr(self, name)!r}.")


@dataclass(frozen=True, eq=False)
class MapSet:
    """Columns with upper-case names on ascending pixels, with NaN where a value is missing."""

    name: str
    geometry: Grid
    columns: dict[str, Array]
    layout: str
    header: Mapping[str, Any] = field(default_factory=dict)

    def column(self, asked: str | None, usual: tuple[str, ...], ignored: tuple[str, ...], option: str) -> str:
        """The column that was asked for, else one with a usual name, else the only one that could be meant."""
        candidates = [name for name in self.columns if name not in ignored]
        if asked is not None:
            if asked.upper() not in self.columns:
                raise InputError(f"{self.name} has no column {asked!r}. It has: {', '.join(self.columns)}.")
            return asked.upper()
        for name in usual:
            if name in self.columns:
                return name
        if len(candidates) != 1:
            raise InputError(
                f"{self.name} has the columns {', '.join(self.columns)}, and none is named {usual[0]}. "
                f"Choose one with {option}."
            )
        return candidates[0]


def as_float(values: ArrayLike, *sentinels: float | None) -> Array:
    """Native float64, with NaN for masked values and sentinels. A cast changes a sentinel's last digits."""
    floats: Array = np.ma.filled(np.ma.array(values, dtype=float, copy=True), np.nan)
    for sentinel in (UNSEEN, *sentinels):
        if sentinel is not None:
            tolerance = 1e-5 * abs(sentinel) if abs(sentinel) > 1e15 else 0.0
            floats[np.abs(floats - sentinel) <= tolerance] = np.nan
    return floats


def image_maps(name: str, images: dict[str, Array], header: Mapping[str, Any]) -> MapSet:
    shapes = {image.shape for image in images.values()}
    if len(shapes) != 1:
        raise InputError(f"{name} holds images of different shapes: {sorted(shapes)}.")
    rows, columns = shapes.pop()
    if max(rows, columns) > MAX_IMAGE_SIDE:
        raise InputError(f"{name} is {rows} × {columns} pixels; the limit is {MAX_IMAGE_SIDE} a side.")
    geometry = Flat((rows, columns), np.arange(rows * columns), periodic=header.get("PERIODIC") is True)
    layout = f"{rows} × {columns} image, {'periodic' if geometry.periodic else 'not periodic'}"
    return MapSet(name, geometry, {key: image.ravel() for key, image in images.items()}, layout, header)
