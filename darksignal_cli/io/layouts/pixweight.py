"""DESI's pixweight files, which hold tracers and templates side by side."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.io.coverage import coverage_columns
from darksignal_cli.io.layouts.healpix import healpix_maps
from darksignal_cli.io.maps import MapSet, is_whole
from darksignal_cli.io.options import ReadOptions

TRACER = re.compile(r"ALL|(LRG|ELG|QSO|BGS|MWS|STD|SCND)(_\w+)?")
DEPTH = re.compile(r"(PSF|GAL)DEPTH_\w+")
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
    maps = healpix_maps(name, pixels, columns, {"COORDSYS": "C", **header}, options)
    columns, notes = dict(maps.columns), []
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
    if depths := [key for key in columns if DEPTH.fullmatch(key)]:
        if options.depth_magnitudes:
            columns |= {key: _magnitudes(columns[key]) for key in depths}
        unit = "5σ magnitudes" if options.depth_magnitudes else "inverse variances (`depth_magnitudes` converts them)"
        notes.append(f"{name}: read the depths as {unit}.")
    layout = f"DESI pixweight, {maps.layout}"
    return replace(maps, columns=columns, layout=layout, tracers=tuple(tracers), withheld=others, notes=tuple(notes))


def _magnitudes(inverse_variance: Array) -> Array:
    """From nanomaggies⁻². Zero means that the band was not observed."""
    return 22.5 - 2.5 * np.log10(5 / np.sqrt(np.where(inverse_variance > 0, inverse_variance, np.nan)))
