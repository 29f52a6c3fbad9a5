"""Tables of HEALPix maps, whatever file held them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.io.formats.rows import Chunk, check_distinct
from darksignal_cli.io.formats.values import as_float
from darksignal_cli.io.layouts.columns import OTHER_PIXEL_COLUMN, PIXEL_COLUMNS
from darksignal_cli.io.layouts.desi import hpmaps_maps, is_hpmaps, is_pixweight, pixweight_maps
from darksignal_cli.io.layouts.healpix import healpix_maps, is_healpix_length
from darksignal_cli.io.layouts.sysnet import is_sysnet, sysnet_maps
from darksignal_cli.io.maps import MapSet
from darksignal_cli.io.options import ReadOptions

MAX_REGIONS = 32


def table_maps(name: str, fields: Chunk, header: Mapping[str, Any], options: ReadOptions) -> MapSet:
    """Empties `fields`, so that a large file is never held twice."""
    check_distinct(name, list(fields))
    wanted = ("REGION", "PHOTSYS") if Path(options.regions or "").is_file() else (options.region_column,)
    names: tuple[str, ...] = ()
    if labelled := [key for key, values in fields.items() if key.upper() in wanted and values.dtype.kind in "SUO"]:
        fields[labelled[0]], names = region_codes(name, fields[labelled[0]].ravel())
    return replace(_numeric_maps(name, fields, header, options), region_names=names)


def pixel_column(names: Sequence[str], header: Mapping[str, Any]) -> str | None:
    """The column of pixel numbers. In a table that calls itself explicit or partial, the first is, by any name."""
    usual = [name for name in names if name.upper() in PIXEL_COLUMNS]
    said = {str(header.get(key)).strip().upper() for key in ("INDXSCHM", "OBJECT")}
    first = names[:1] if said & {"EXPLICIT", "PARTIAL"} and "IMPLICIT" not in said else []
    other = [name for name in names if OTHER_PIXEL_COLUMN.fullmatch(name.upper()) and "IMPLICIT" not in said]
    return next(iter([*usual, *first, *other]), None)


def lists_pixels(columns: Collection[str]) -> bool:
    return len(columns) > 1 and pixel_column(list(columns), {}) is not None


def region_codes(name: str, labels: NDArray[Any]) -> tuple[Array, tuple[str, ...]]:
    """Labels as the numbers 0, 1, … with NaN for a blank, and the name of each."""
    if np.ma.is_masked(labels):
        labels = np.ma.filled(labels.astype(str), "")
    found, rows = np.unique(labels.astype(str) if labels.dtype == object else np.asarray(labels), return_inverse=True)
    if len(found) > MAX_REGIONS:
        raise InputError(f"{name} has {len(found):,} different region labels; the limit is {MAX_REGIONS}.")
    texts = [text.strip().removesuffix(".0") for text in found.astype(str)]
    names = tuple(dict.fromkeys(text for text in texts if text not in ("", "nan", "None")))
    return np.array([names.index(text) if text in names else np.nan for text in texts], float)[rows], names


def _numeric_maps(name: str, fields: Chunk, header: Mapping[str, Any], options: ReadOptions) -> MapSet:
    # SYSNet with one chain writes just this, and its "weight" is the inverse of one.
    doubtful = fields.keys() == {"hpix", "weight"} and "NSIDE" not in header
    pixels = _take_pixels(name, fields, header)
    numeric = [field for field, values in fields.items() if values.dtype.kind in "biuf"]
    columns = {field.upper(): as_float(fields.pop(field), header.get("BAD_DATA")) for field in numeric}
    if pixels is None and columns.keys() >= {"RA", "DEC"} and not is_healpix_length(columns["RA"].size):
        raise InputError(f"{name} is a catalogue. Only the data, weights and randoms may be, and not in NumPy files.")
    if not columns:
        raise InputError(f"{name} has no numeric column of map values.")
    if pixels is not None and is_sysnet(name, pixels, columns):
        return sysnet_maps(name, pixels, columns, header, options)
    columns = {field: values.ravel() for field, values in columns.items()}
    lengths = {len(values) for values in columns.values()} | (set() if pixels is None else {len(pixels)})
    if len(lengths) > 1:
        raise InputError(f"{name} has columns with different numbers of values: {sorted(lengths)}.")
    if pixels is None and is_hpmaps(name, header):
        return hpmaps_maps(name, columns, header, options)
    if is_pixweight(columns, header):
        return pixweight_maps(name, pixels, columns, header, options)
    maps = healpix_maps(name, pixels, columns, header, options)
    return replace(maps, kind="unknown") if doubtful else maps


def _take_pixels(name: str, fields: Chunk, header: Mapping[str, Any]) -> Index | None:
    """Removes the pixel numbers from `fields`."""
    if (column := pixel_column(list(fields), header)) is None:
        return None
    values = fields.pop(column)
    if values.dtype.kind not in "iuf" or np.ma.is_masked(values) or np.any(values % 1 != 0):
        raise InputError(f"{name}: the column {column} does not hold whole pixel numbers.")
    for other in [field for field in fields if field.upper() in PIXEL_COLUMNS]:
        if not np.array_equal(values, fields.pop(other)):
            raise InputError(f"{name} has two different columns of pixel numbers. Keep one.")
    return np.asarray(values).ravel().astype(np.int64)
