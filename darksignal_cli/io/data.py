"""The data map: counts, weighted counts or a density contrast."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.coverage import COVERAGE_COLUMNS
from darksignal_cli.io.maps import Grid, MapSet
from darksignal_cli.io.regrid import Regrid

DATA_COLUMNS = ("COUNTS", "CONTRAST")
# A patch that should hold this many galaxies, and holds none, was not observed.
GALAXIES_PER_PATCH = 100
MAX_BLANK_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class DataMap:
    maps: MapSet
    column: str
    coverage: Array
    """On the file's pixels, and zero where the data are missing."""
    is_counts: bool
    is_whole: bool

    @classmethod
    def read(cls, maps: MapSet, asked: str | None, kind: str | None, coverage: Array, option: str) -> Self:
        column = maps.column(asked, DATA_COLUMNS, COVERAGE_COLUMNS, option)
        finite = np.isfinite(maps.columns[column])
        if not finite.any():
            raise InputError(f"{maps.name}: every value of {column} is NaN or missing.")
        values = maps.columns[column][finite & (coverage > 0)]
        if len(values) == 0:
            raise InputError(f"{maps.name} has no pixel inside the mask or coverage: they do not overlap.")
        if np.ptp(values) == 0:
            raise InputError(f"{maps.name}: {column} is {values[0]:g} in every pixel.")
        is_whole = bool(np.all(values == np.round(values)))
        is_counts = _is_counts(maps.name, column, values, is_whole, kind)
        return cls(maps, column, coverage * finite, is_counts, is_whole)

    @property
    def description(self) -> str:
        if not self.is_counts:
            return f"{self.column} as a density contrast"
        return f"{self.column} as {'counts' if self.is_whole else 'weighted counts, since they are not whole numbers'}"

    def on(self, geometry: Grid) -> Array:
        regrid, values = Regrid(self.maps.geometry, geometry), self.maps.columns[self.column]
        return (
            regrid.total(np.where(self.coverage > 0, values, 0))
            if self.is_counts
            else regrid.mean(values, self.coverage)
        )

    def survey(self, footprint: Footprint, values: Array) -> Survey:
        self._check_no_blank_region(footprint, values)
        if self.is_counts:
            return Survey.from_counts(footprint, values, poisson=self.is_whole)
        return Survey(footprint, values, multiplicative=isinstance(footprint.geometry, Sphere))

    def _check_no_blank_region(self, footprint: Footprint, values: Array) -> None:
        """An empty pixel is data, but a whole empty region is sky that the file pads with a constant."""
        patches = len(values) / 16
        if self.is_counts and self.is_whole:
            patches = min(patches, values.sum() / GALAXIES_PER_PATCH)
        blocks = footprint.geometry.blocks(max(int(patches), 1))
        area = np.bincount(blocks, footprint.weights)
        for padding in (0,) if self.is_counts else (0, -1):
            blank = (np.bincount(blocks, values != padding) == 0) & (area >= np.median(area) / 2)
            if (share := area[blank].sum() / area.sum()) > MAX_BLANK_SHARE:
                raise InputError(
                    f"{self.maps.name}: {self.column} is {padding} throughout regions that cover {share:.0%} of "
                    "the map, which looks like unobserved sky. Give the footprint with --mask."
                )


def _is_counts(name: str, column: str, values: Array, is_whole: bool, kind: str | None) -> bool:
    kind = kind or {"COUNTS": "counts", "CONTRAST": "contrast"}.get(column)
    negative = np.count_nonzero(values < 0)
    if kind is None and not (is_whole or negative == 0):
        # A contrast averages to about zero. Anything else with negative values is not settled by its numbers.
        if abs(values.mean()) > 0.5 * values.std():
            raise InputError(
                f"{name}: {column} has {negative:,} negative values, so it is not counts, but its mean of "
                f"{values.mean():.3g} is not that of a density contrast. If it is one, pass --data-kind contrast."
            )
        return False
    if kind != "contrast" and negative:
        raise InputError(
            f"{name}: {column} has negative counts in {negative:,} pixels (the lowest is {values.min():g}). "
            "Mask them, or pass --data-kind contrast for a density contrast."
        )
    return kind != "contrast"
