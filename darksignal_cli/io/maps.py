"""The maps of one file or array, before they are combined with any other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.geometry.sphere import Sphere

Source = str | PathLike[str] | ArrayLike | Mapping[str, ArrayLike]
Grid = Sphere | Flat

MAX_FILE_NSIDE = 8192
MAX_NSIDE = 2048
MAX_IMAGE_SIDE = 4096
MAX_TEMPLATES = 500


@dataclass(frozen=True, eq=False)
class Pixelised:
    """What a catalogue knew, and its map cannot show."""

    weighted: bool
    dispersion: Array | None = None
    """The noise variance of each pixel's count, over the count expected."""
    scatter: float = 0.0
    """The relative variance of the objects' selection within pixels."""
    invalid: int = 0


@dataclass(frozen=True, eq=False)
class MapSet:
    """Columns with upper-case names on ascending pixels, with NaN where a value is missing."""

    name: str
    geometry: Grid
    columns: dict[str, Array]
    layout: str
    header: Mapping[str, Any] = field(default_factory=dict)
    coverage: str | None = None
    """The column that holds the observed fraction of each pixel."""
    tracers: tuple[str, ...] = ()
    """Columns that the layout says hold galaxies."""
    withheld: tuple[str, ...] = ()
    """Columns that are templates only if the user names them."""
    kind: str | None = None
    """What the layout says that its weights are: "weight", "selection", or "unknown" whatever their name."""
    notes: tuple[str, ...] = ()
    pixelised: Pixelised | None = None
    region_names: tuple[str, ...] = ()
    """What the numbers 0, 1, … in its region column stand for, if not for themselves."""
    units: Mapping[str, str] = field(default_factory=dict)
    is_one_region: bool = False
    """It covers one imaging region, and another file may hold the same columns for the rest."""

    @property
    def frame(self) -> str | None:
        return self.geometry.frame if isinstance(self.geometry, Sphere) else None

    def column(self, asked: str | None, usual: tuple[str, ...], ignored: tuple[str, ...], option: str) -> str:
        """The column that was asked for, else one with a usual name, else the only one that could be meant."""
        candidates = [name for name in self.columns if name not in (*ignored, self.coverage)]
        if asked is not None:
            if asked.upper() not in self.columns:
                raise InputError(f"{self.name} has no column {asked!r}. It has: {', '.join(self.columns)}.")
            return asked.upper()
        for name in usual:
            if name in self.columns:
                return name
        candidates = [name for name in candidates if name in self.tracers] or candidates
        if len(candidates) != 1:
            raise InputError(
                f"{self.name} has the columns {', '.join(candidates or self.columns)}, and none is named {usual[0]}. "
                f"Choose one with {option}."
            )
        return candidates[0]


def image_maps(name: str, images: dict[str, Array], header: Mapping[str, Any]) -> MapSet:
    shapes = {image.shape for image in images.values()}
    if len(shapes) != 1:
        raise InputError(f"{name} holds images of different shapes: {sorted(shapes)}.")
    rows, columns = shapes.pop()
    check_image_size(name, (rows, columns))
    geometry = Flat((rows, columns), np.arange(rows * columns), periodic=header.get("PERIODIC") is True)
    layout = f"{rows} × {columns} image, {'periodic' if geometry.periodic else 'not periodic'}"
    return MapSet(name, geometry, {key: image.ravel() for key, image in images.items()}, layout, header)


def check_image_size(name: str, shape: Sequence[int]) -> None:
    if max(shape) > MAX_IMAGE_SIDE:
        raise InputError(f"{name} is {shape[0]} × {shape[1]} pixels; the limit is {MAX_IMAGE_SIDE} a side.")


def check_map_length(name: str, length: int) -> None:
    if length > 12 * MAX_FILE_NSIDE**2:
        raise InputError(f"{name} has {length:,} values, more than any map of Nside {MAX_FILE_NSIDE}, the limit.")


def check_map_count(name: str, count: int) -> None:
    # A few columns are pixel numbers, coverage or truth.
    if count > MAX_TEMPLATES + 10:
        raise InputError(f"{name} holds {count} maps; the limit is {MAX_TEMPLATES}.")


def is_whole(values: Array) -> bool:
    return bool(np.all(values == np.round(values), where=np.isfinite(values)))
