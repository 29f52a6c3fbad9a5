"""How much of each pixel was observed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.io.layouts.columns import FLAGS
from darksignal_cli.io.maps import Grid, MapSet, is_whole
from darksignal_cli.io.regrid import Regrid, can_overlay, grid_nside, same_pixels

COVERAGE_COLUMNS = ("FRACAREA", "FRACGOOD", "FRACDET")
# Coverage estimated from randoms scatters above 1. A typical value far above it is a count or a percentage.
MAX_TYPICAL_COVERAGE = 1.2
# Even with five randoms to a pixel, no estimate comes near this.
MAX_COVERAGE = 6
HOW_TO_MASK = "Save a map that is 1 in the pixels to keep and 0 elsewhere, or the observed fraction of each."


@dataclass(frozen=True, eq=False)
class Coverage:
    geometry: Grid
    fraction: Array
    selects_only: bool = False
    """A mask that says which pixels to keep, and leaves how much of each was observed to the other files."""

    def on(self, geometry: Grid) -> Array:
        if same_pixels(self.geometry, geometry):
            return self.fraction
        return Regrid(self.geometry, geometry).fraction(self.fraction)


def coverage_columns(maps: MapSet) -> tuple[str, ...]:
    """Variants such as FRACAREA_12290 count."""
    return tuple(name for name in maps.columns if name.partition("_")[0] in COVERAGE_COLUMNS)


def with_coverage_column(maps: MapSet, asked: str | None) -> MapSet:
    if asked is not None and asked.upper() in maps.columns:
        return replace(maps, coverage=asked.upper())
    found = coverage_columns(maps)
    if not found:
        return maps
    chosen = next((name for name in COVERAGE_COLUMNS if name in found), found[0] if len(found) == 1 else None)
    if chosen is None:
        raise InputError(f"{maps.name} has the coverages {', '.join(found)}. Choose one with `coverage_column`.")
    unused = ", ".join(name for name in found if name != chosen)
    notes = (f"{maps.name}: did not use {unused}; `coverage_column` chooses another coverage.",) if unused else ()
    return replace(maps, coverage=chosen, notes=maps.notes + notes)


def stated_coverage(maps: MapSet) -> Coverage | None:
    return None if maps.coverage is None else _checked(maps, maps.coverage)


def mask_column(mask: MapSet) -> str:
    return mask.column(None, ("MASK", mask.coverage or "MASK"), (), "`coverage_column`")


def mask_coverage(mask: MapSet) -> Coverage:
    column = mask_column(mask)
    if FLAGS.fullmatch(column):
        raise InputError(f"{mask.name}: {column} marks bad pixels by its name. {HOW_TO_MASK}")
    if column == "MASK" and mask.coverage:
        return Coverage(mask.geometry, _checked(mask, mask.coverage).fraction * (_checked(mask, column).fraction > 0))
    return replace(_checked(mask, column), selects_only=mask.header.get("DSSELECT") is True)


def native_coverage(maps: MapSet, mask: Coverage | None, *others: Iterable[MapSet]) -> Array:
    """Coverage on a file's own pixels: its own column, else the mask, else that of each of `others` in turn, else 1.

    A mask only selects pixels where the file has its own column, so that one fraction is not applied twice.
    """
    borrowed = (least_coverage(each for each in files if can_overlay(maps, each)) for files in others)
    coverage = stated_coverage(maps) or next(filter(None, chain([as_coverage(mask)], borrowed)), None)
    fraction = np.ones(len(maps.geometry.pixels)) if coverage is None else coverage.on(maps.geometry)
    return fraction if mask is None else fraction * (mask.on(maps.geometry) > 0)


def as_coverage(mask: Coverage | None) -> Coverage | None:
    return None if mask is None or mask.selects_only else mask


def least_coverage(files: Iterable[MapSet]) -> Coverage | None:
    """The lowest that the finest of these files state in each pixel, whatever their order."""
    least = None
    for coverage in filter(None, map(stated_coverage, files)):
        if least is None or grid_nside(coverage.geometry) > grid_nside(least.geometry):
            least = coverage
        elif grid_nside(coverage.geometry) == grid_nside(least.geometry):
            least = Coverage(least.geometry, np.minimum(least.fraction, coverage.on(least.geometry)))
    return least


def check_is_no_bit_mask(name: str, column: str, values: Array) -> None:
    if np.any(values > 1) and is_whole(values):
        raise InputError(
            f"{name}: {column} holds whole numbers up to {np.nanmax(values):g}, which are flag bits, counts or "
            f"percentages, and not the observed fraction of each pixel. {HOW_TO_MASK}"
        )


def _checked(maps: MapSet, name: str) -> Coverage:
    fraction = np.nan_to_num(maps.columns[name], nan=0.0, posinf=0.0, neginf=0.0)
    if not fraction.any():
        raise InputError(f"{maps.name}: {name} is zero or missing in every pixel.")
    check_is_no_bit_mask(maps.name, name, fraction)
    too_high = fraction.max() > MAX_COVERAGE and not maps.pixelised
    if fraction.min() < 0 or too_high or np.median(fraction[fraction != 0]) > MAX_TYPICAL_COVERAGE:
        raise InputError(
            f"{maps.name}: {name} runs from {fraction.min():g} to {fraction.max():g}, but coverage must be the "
            "observed fraction of each pixel, from 0 to 1."
        )
    return Coverage(maps.geometry, fraction)
