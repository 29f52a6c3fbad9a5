"""Choosing the template columns, and dropping those that add nothing."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Flags
from darksignal_cli.io.coverage import COVERAGE_COLUMNS, Coverage, stated_coverage
from darksignal_cli.io.data import DATA_COLUMNS
from darksignal_cli.io.maps import MAX_TEMPLATES, Grid, MapSet
from darksignal_cli.io.regrid import Regrid
from darksignal_cli.io.world import TEMPLATE_PREFIX, is_world

NEVER_TEMPLATES = (*DATA_COLUMNS, *COVERAGE_COLUMNS, "WEIGHT", "MASK")
# Names that a writer gives when the user gave none; the file's name says more.
UNNAMED = ("T", "TEMPERATURE", "IMAGE", "VALUE", "SIGNAL", "I_STOKES")
SAME_MAP = 1 - 1e-10


def template_columns(maps: MapSet, taken: Sequence[str]) -> dict[str, Array]:
    """A file's templates by name. `taken` are its columns that serve as data or weights."""
    if is_world(maps):
        return {k.removeprefix(TEMPLATE_PREFIX): v for k, v in maps.columns.items() if k.startswith(TEMPLATE_PREFIX)}
    columns = {k: v for k, v in maps.columns.items() if k not in (*NEVER_TEMPLATES, *taken)}
    if not columns:
        raise InputError(f"{maps.name} holds no templates: its columns are {', '.join(maps.columns)}.")
    if len(columns) == 1 and next(iter(columns)) in UNNAMED:
        return {Path(maps.name).name.partition(".")[0].upper(): next(iter(columns.values()))}
    return columns


def regrid_templates(
    files: Sequence[tuple[MapSet, dict[str, Array]]], geometry: Grid, finest: Coverage
) -> tuple[dict[str, Array], dict[str, Flags]]:
    """Every template on `geometry` under a unique name, and for each file the pixels where it is complete."""
    if (count := sum(len(columns) for _, columns in files)) > MAX_TEMPLATES:
        raise InputError(f"There are {count} templates; the limit is {MAX_TEMPLATES}.")
    templates: dict[str, Array] = {}
    complete: dict[str, Flags] = {}
    for maps, columns in files:
        regrid = Regrid(maps.geometry, geometry)
        coverage = (stated_coverage(maps) or finest).on(maps.geometry) if regrid.children > 1 else None
        if len(regrid.target_rows) == 0:
            raise InputError(f"{maps.name} has no pixel in common with the other maps: the footprints do not overlap.")
        for name, values in columns.items():
            regridded = regrid.mean(values, coverage)
            if not np.isfinite(regridded).any():
                raise InputError(f"{maps.name}: the template {name} is NaN or missing all over the footprint.")
            unique = name
            while unique in templates:
                unique += f"_{len(templates) + 1}"
            templates[unique] = regridded
            complete[maps.name] = np.isfinite(regridded) & complete.get(maps.name, True)
    return templates, complete


def informative_templates(templates: dict[str, Array], sources: str) -> tuple[Array, tuple[str, ...], list[str]]:
    """The templates as a matrix without constant or duplicate columns, their names, and notes on the rest."""
    # The bound is float32 rounding of a constant.
    varying = [name for name, values in templates.items() if np.ptp(values) > 2e-7 * np.abs(values).max()]
    notes = [f"Left out the template {name}: it is constant." for name in templates if name not in varying]
    if not varying:
        raise InputError(f"{sources}: every template is constant over the footprint.")
    correlation = np.abs(np.atleast_2d(np.corrcoef([templates[name] for name in varying])))
    kept = []
    for column, name in enumerate(varying):
        if len(twins := np.flatnonzero(correlation[column, :column] > SAME_MAP)):
            notes.append(f"Left out the template {name}: it duplicates {varying[twins[0]]}.")
        else:
            kept.append(name)
    return np.column_stack([templates[name] for name in kept]), tuple(kept), notes


def check_data_is_no_template(footprint_templates: Array, names: Sequence[str], data: Array, source: str) -> None:
    for name, template in zip(names, footprint_templates.T, strict=True):
        if abs(np.corrcoef(template, data)[0, 1]) > 1 - 1e-6:
            raise InputError(f"The template {name} is the data of {source} again. Regressing on it erases everything.")
