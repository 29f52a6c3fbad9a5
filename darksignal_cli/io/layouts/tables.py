"""Tables of HEALPix maps, whatever file held them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.io.layouts.healpix import healpix_maps, is_healpix_length
from darksignal_cli.io.layouts.pixweight import is_pixweight, pixweight_maps
from darksignal_cli.io.layouts.sysnet import is_sysnet, sysnet_maps
from darksignal_cli.io.maps import MapSet, as_float
from darksignal_cli.io.options import ReadOptions

PIXEL_COLUMNS = ("PIXEL", "HPXPIXEL", "HPIX")
MAX_REGIONS = 32
Fields = Sequence[tuple[str, NDArray[Any]]]


def table_maps(name: str, fields: Fields, header: Mapping[str, Any], options: ReadOptions) -> MapSet:
    wanted = ("REGION", "PHOTSYS") if Path(options.regions or "").is_file() else (options.region_column,)
    for position, (field, values) in enumerate(fields):
        if field.upper() in wanted and values.dtype.kind in "SU":
            codes, names = region_codes(name, values.ravel())
            coded = [*fields[:position], (field, codes), *fields[position + 1 :]]
            return replace(_numeric_maps(name, coded, header, options), region_names=names)
    return _numeric_maps(name, fields, header, options)


def region_codes(name: str, labels: NDArray[Any]) -> tuple[Array, tuple[str, ...]]:
    """Labels as the numbers 0, 1, … with NaN for a blank, and the name of each."""
    found, rows = np.unique(labels.astype(str) if labels.dtype == object else labels, return_inverse=True)
    if len(found) > MAX_REGIONS:
        raise InputError(f"{name} has {len(found):,} different region labels; the limit is {MAX_REGIONS}.")
    texts = [text.strip().removesuffix(".0") for text in found.astype(str)]
    names = tuple(dict.fromkeys(text for text in texts if text not in ("", "nan", "None")))
    return np.array([names.index(text) if text in names else np.nan for text in texts], float)[rows], names


def _numeric_maps(name: str, fields: Fields, header: Mapping[str, Any], options: ReadOptions) -> MapSet:
    pixels: Index | None = None
    columns: dict[str, Array] = {}
    check_distinct(name, [field for field, _ in fields])
    for number, (field, values) in enumerate(fields, 1):
        if field.upper() in PIXEL_COLUMNS:
            if values.dtype.kind not in "iuf" or np.any(values % 1 != 0):
                raise InputError(f"{name}: the column {field} does not hold whole pixel numbers.")
            if pixels is not None and not np.array_equal(pixels, values.ravel()):
                raise InputError(f"{name} has two different columns of pixel numbers. Keep one.")
            pixels = values.ravel().astype(np.int64)
        elif values.dtype.kind in "biuf":
            columns[field.upper()] = as_float(values, header.get("BAD_DATA"), header.get(f"TNULL{number}"))
    if pixels is None and columns.keys() >= {"RA", "DEC"} and not is_healpix_length(columns["RA"].size):
        raise InputError(f"{name} is a catalogue. Only the data, weights and randoms may be, in FITS, Parquet or CSV.")
    if not columns:
        raise InputError(f"{name} has no numeric column of map values.")
    if pixels is not None and is_sysnet(name, pixels, columns):
        return sysnet_maps(name, pixels, columns, header, options)
    columns = {field: values.ravel() for field, values in columns.items()}
    lengths = {len(values) for values in columns.values()} | (set() if pixels is None else {len(pixels)})
    if len(lengths) > 1:
        raise InputError(f"{name} has columns with different numbers of values: {sorted(lengths)}.")
    if is_pixweight(columns, header):
        return pixweight_maps(name, pixels, columns, header, options)
    maps = healpix_maps(name, pixels, columns, header, options)
    # SYSNet with one chain writes just this, and its "weight" is the inverse of one.
    doubtful = {field for field, _ in fields} == {"hpix", "weight"} and "NSIDE" not in header
    return replace(maps, kind="unknown") if doubtful else maps


def check_distinct(name: str, columns: Sequence[str]) -> None:
    seen: set[str] = set()
    for column in map(str.upper, columns):
        if column in seen:
            raise InputError(f"{name} has two columns named {column}, and letter case does not tell them apart.")
        seen.add(column)
