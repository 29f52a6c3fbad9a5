"""DESI's maps: pixweight files, which hold tracers beside templates, and hpmaps, one for each imaging region."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.io.coverage import coverage_columns
from darksignal_cli.io.layouts.columns import DEPTH, NEVER_ZERO, TRACER
from darksignal_cli.io.layouts.healpix import healpix_maps, with_defaults
from darksignal_cli.io.maps import MapSet, is_whole
from darksignal_cli.io.options import ReadOptions
from darksignal_cli.io.sources import file_label

IMAGING = re.compile(rf"STARDENS|EBV\w*|PSFSIZE_\w+|{DEPTH.pattern}")
MISSING = -1.0
SQUARE_DEGREES = (180 / np.pi) ** 2


def is_pixweight(columns: Mapping[str, Array], header: Mapping[str, Any]) -> bool:
    if str(header.get("EXTNAME")).upper() == "PIXWEIGHTS":
        return True
    desi_header = "HPXNSIDE" in header and any(IMAGING.fullmatch(name) or TRACER.fullmatch(name) for name in columns)
    return "NSIDE" not in header and (desi_header or columns.keys() >= {"FRACAREA", "STARDENS", "EBV"})


def pixweight_maps(
    name: str, pixels: Index | None, columns: dict[str, Array], header: Mapping[str, Any], options: ReadOptions
) -> MapSet:
    for values in columns.values():
        values[values == MISSING] = np.nan
    maps = healpix_maps(name, pixels, columns, with_defaults(name, header, options, nested=False), options)
    columns = dict(maps.columns)
    # Any column that is not known to be imaging may be a tracer, and regressing on one erases the signal.
    others = tuple(key for key in columns if not IMAGING.fullmatch(key) and key not in coverage_columns(maps))
    tracers = []
    for key in others:
        counts = columns[key] * maps.geometry.pixel_area * SQUARE_DEGREES
        rounded = np.round(counts)
        if key != options.region_column and np.allclose(counts, rounded, rtol=1e-5, atol=0, equal_nan=True):
            columns[key] = rounded
        elif not TRACER.fullmatch(key):
            continue
        elif not is_whole(columns[key]):
            columns[key] = counts
        tracers.append(key)
    layout = f"DESI pixweight, {maps.layout}"
    return replace(maps, columns=columns, layout=layout, tracers=tuple(tracers), withheld=others)


def is_hpmaps(name: str, header: Mapping[str, Any]) -> bool:
    return str(header.get("EXTNAME")).upper() == "PIXWEIGHT" or "_mapprops_healpix_nested" in Path(name).name


def hpmaps_maps(name: str, columns: dict[str, Array], header: Mapping[str, Any], options: ReadOptions) -> MapSet:
    """The whole sky in NESTED order, with no card to say so, and zero outside the file's region."""
    _blank_zero_rows(columns)
    maps = healpix_maps(name, None, columns, with_defaults(name, header, options, nested=True), options)
    return replace(maps, layout=f"DESI hpmaps, {maps.layout}", is_one_region=True)


def without_padding(maps: MapSet) -> MapSet:
    """A pixel that is zero in every column, a depth or a seeing among them, was not observed."""
    names = [*maps.columns, *([file_label(maps.name)] if len(maps.columns) == 1 else [])]
    if not any(map(NEVER_ZERO.search, names)) or not (padded := _blank_zero_rows(maps.columns)):
        return maps
    note = f"{maps.name}: took {padded:,} pixels that are zero in every column as unobserved."
    return replace(maps, notes=(*maps.notes, note), is_one_region=any(map(DEPTH.fullmatch, maps.columns)))


def with_depth_units(maps: MapSet, to_magnitudes: bool) -> MapSet:
    """DESI's depths, in whichever file they are."""
    depths = [key for key, values in maps.columns.items() if DEPTH.fullmatch(key) and not _are_magnitudes(values)]
    if not depths:
        return maps
    if not to_magnitudes:
        note = f"{maps.name}: read the depths as inverse variances (`depth_magnitudes` converts them)."
        return replace(maps, notes=(*maps.notes, note))
    return replace(
        maps,
        columns=maps.columns | {key: _magnitudes(maps.columns[key]) for key in depths},
        units={**maps.units, **dict.fromkeys(depths, "mag")},
        notes=(*maps.notes, f"{maps.name}: read the depths as 5σ magnitudes."),
    )


def _blank_zero_rows(columns: dict[str, Array]) -> int:
    zero: Any = False
    empty: Any = True
    for values in columns.values():
        zero, empty = zero | (values == 0), empty & ((values == 0) | np.isnan(values))
    padding = np.flatnonzero(zero & empty)
    for values in columns.values():
        values[padding] = np.nan
    return len(padding)


def _are_magnitudes(depth: Array) -> bool:
    """An inverse variance changes by far more than this across a survey."""
    observed = depth[depth > 0]
    return len(observed) > 0 and bool(np.mean((observed > 15) & (observed < 29)) > 0.99)


def _magnitudes(inverse_variance: Array) -> Array:
    """From nanomaggies⁻². Zero means that the band was not observed."""
    return 22.5 - 2.5 * np.log10(5 / np.sqrt(np.where(inverse_variance > 0, inverse_variance, np.nan)))
