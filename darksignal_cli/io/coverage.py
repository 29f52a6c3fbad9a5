"""How much of each pixel was observed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.io.maps import Grid, MapSet
from darksignal_cli.io.regrid import Regrid

COVERAGE_COLUMNS = ("FRACAREA", "FRACGOOD")
# Coverage estimated from randoms scatters above 1. A typical value far above it is a count or a percentage.
MAX_TYPICAL_COVERAGE = 1.2


@dataclass(frozen=True, eq=False)
class Coverage:
    geometry: Grid
    fraction: Array

    def on(self, geometry: Grid) -> Array:
        return Regrid(self.geometry, geometry).fraction(self.fraction)


def stated_coverage(maps: MapSet) -> Coverage | None:
    return next((_checked(maps, name) for name in COVERAGE_COLUMNS if name in maps.columns), None)


def mask_coverage(mask: MapSet) -> Coverage:
    return _checked(mask, mask.column(None, ("MASK", *COVERAGE_COLUMNS), (), "a file that holds the mask alone"))


def native_coverage(maps: MapSet, mask: Coverage | None, others: Sequence[MapSet]) -> Array:
    """Coverage on a file's own pixels: its own column, else the mask, else another file's column, else 1.

    A mask only selects pixels where the file has its own column, so that one fraction is not applied twice.
    """
    candidates = [stated_coverage(maps), mask, *map(stated_coverage, others)]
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
