"""How much of each pixel was observed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.io.maps import Grid, MapSet
from darksignal_cli.io.regrid import Regrid, can_overlay, same_pixels

COVERAGE_COLUMNS = ("FRACAREA", "FRACGOOD", "FRACDET")
# Coverage estimated from randoms scatters above 1. A typical value far above it is a count or a percentage.
MAX_TYPICAL_COVERAGE = 1.2


@dataclass(frozen=True, eq=False)
class Coverage:
    geometry: Grid
    fraction: Array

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


def mask_coverage(mask: MapSet) -> Coverage:
    column = mask.column(None, ("MASK", mask.coverage or "MASK"), (), "`coverage_column`")
    if column == "MASK" and mask.coverage:
        return Coverage(mask.geometry, _checked(mask, mask.coverage).fraction * (_checked(mask, column).fraction > 0))
    return _checked(mask, column)


def native_coverage(maps: MapSet, mask: Coverage | None, others: Iterable[MapSet]) -> Array:
    """Coverage on a file's own pixels: its own column, else the mask, else another file's column, else 1.

    A mask only selects pixels where the file has its own column, so that one fraction is not applied twice.
    """
    aligned = (each for each in others if can_overlay(maps, each))
    candidates = chain([stated_coverage(maps), mask], (stated_coverage(each) for each in aligned))
    coverage = next((each for each in candidates if each is not None), None)
    fraction = np.ones(len(maps.geometry.pixels)) if coverage is None else coverage.on(maps.geometry)
    return fraction if mask is None else fraction * (mask.on(maps.geometry) > 0)


def _checked(maps: MapSet, name: str) -> Coverage:
    fraction = np.nan_to_num(maps.columns[name], nan=0.0, posinf=0.0, neginf=0.0)
    if not fraction.any():
        raise InputError(f"{maps.name}: {name} is zero or missing in every pixel.")
    if fraction.min() < 0 or np.median(fraction[fraction != 0]) > MAX_TYPICAL_COVERAGE:
        raise InputError(
            f"{maps.name}: {name} runs from {fraction.min():g} to {fraction.max():g}, but coverage must be the "
            "observed fraction of each pixel, from 0 to 1."
        )
    return Coverage(maps.geometry, fraction)
