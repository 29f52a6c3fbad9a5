"""How one file would be read."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli.core.results import NOT_IN_JSON, InputSummary, Provenance, Result
from darksignal_cli.io.formats.rows import TABLE_SUFFIX
from darksignal_cli.io.load.single_file import column_roles, read_single_file
from darksignal_cli.io.maps import MapSet
from darksignal_cli.io.options import ReadOptions
from darksignal_cli.io.sources import expand, record_file


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    role: str
    valid: int
    lowest: float
    median: float
    highest: float


@dataclass(frozen=True)
class Inspection(Result):
    layout: str
    columns: tuple[ColumnSummary, ...]
    shown: str
    """The column to plot."""
    maps: MapSet = field(metadata=NOT_IN_JSON, repr=False)


def inspect_file(path: str | Path, **options: Any) -> Inspection:
    """`options` are the fields of `ReadOptions`."""
    settings = ReadOptions(**options)
    maps = read_single_file(Path(path), settings)
    roles, columns = column_roles(maps), []
    for name, values in maps.columns.items():
        valid = values[np.isfinite(values)]
        spread = np.percentile(valid, [0, 50, 100]) if len(valid) else [np.nan] * 3
        columns.append(ColumnSummary(name, roles[name], len(valid), *map(float, spread)))
    shown = maps.column(
        settings.column, (*maps.tracers, *sorted(roles, key=lambda name: name == maps.coverage)), (), ""
    )
    templates = tuple(name for name, role in roles.items() if role.startswith("template"))
    return Inspection(
        Provenance.record(
            0, options, tuple(record_file(Path(str(each)), "inspected") for each in expand(path, TABLE_SUFFIX))
        ),
        InputSummary(len(maps.geometry.pixels), maps.geometry.describe(), templates, False, maps.notes),
        maps.layout,
        tuple(columns),
        shown,
        maps,
    )
