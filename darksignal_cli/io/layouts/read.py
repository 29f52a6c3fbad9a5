"""Reading a path or an array as maps."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.io.coverage import with_coverage_column
from darksignal_cli.io.formats.detect import chosen, file_format, only
from darksignal_cli.io.formats.fits import Image, fits_contents, header_cards, open_fits
from darksignal_cli.io.formats.hdf5 import hdf5_tables
from darksignal_cli.io.formats.healsparse import SparseFile
from darksignal_cli.io.formats.numpy_files import read_numpy
from darksignal_cli.io.formats.parquet import parquet_table
from darksignal_cli.io.formats.rows import Rows
from darksignal_cli.io.formats.text import text_table
from darksignal_cli.io.formats.values import undeclared_fill
from darksignal_cli.io.layouts.arrays import array_maps, named_maps, numpy_maps
from darksignal_cli.io.layouts.desi import with_depth_units, without_padding
from darksignal_cli.io.layouts.healpix import is_healpix_length, stated_nside
from darksignal_cli.io.layouts.sparse import sparse_maps
from darksignal_cli.io.layouts.tables import lists_pixels, table_maps
from darksignal_cli.io.maps import MapSet, Source, check_image_size, check_map_count, check_map_length, image_maps
from darksignal_cli.io.options import ReadOptions
from darksignal_cli.io.regrid import side_by_side
from darksignal_cli.io.write.fits import FORMAT_VERSION


def read_maps(source: Source, role: str, options: ReadOptions) -> MapSet:
    if isinstance(source, str | PathLike):
        maps = _file_maps(Path(source), role, options)
    else:
        maps = array_maps(source, role, options)
    if maps.header.get("DSFORMAT", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{maps.name} was written by a newer DarkSignal (format {maps.header['DSFORMAT']}). Upgrade.")
    if not is_own_output(maps.header):
        maps = with_depth_units(without_padding(_without_fill_values(maps)), options.depth_magnitudes)
    return with_coverage_column(maps, options.coverage_column)


def peek_header(path: Path) -> Mapping[str, Any]:
    """The header of a file in a format that DarkSignal writes, without reading its values."""
    match file_format(path):
        case "FITS":
            with open_fits(path) as file:
                return header_cards(file[-1])
        case "Parquet":
            return parquet_table(path).header
    return {}


def is_own_output(header: Mapping[str, Any]) -> bool:
    return bool(header.keys() & {"DSKIND", "DSVERS"})


def _file_maps(path: Path, role: str, options: ReadOptions) -> MapSet:
    format, table = file_format(path), options.for_file("file_table", str(path))
    if table and format not in ("FITS", "HDF5"):
        raise InputError(f"`file_table` chooses within a FITS or HDF5 file, and {path} is {format}.")
    match format:
        case "FITS":
            return _fits_maps(path, table, role, options)
        case "HDF5":
            return _hdf5_maps(path, table, role, options)
        case "HealSparse":
            return sparse_maps(SparseFile(path), {}, role, options)
        case "NumPy":
            return numpy_maps(str(path), read_numpy(path), options)
    rows = parquet_table(path) if format == "Parquet" else text_table(path, lists_pixels)
    if rows is None:
        raise InputError(f"{path} is text, and has no header line with a PIXEL column, which a map in text needs.")
    return _rows_maps(rows, options)


def _rows_maps(rows: Rows, options: ReadOptions) -> MapSet:
    name = str(rows.path)
    stated_nside(name, rows.header)
    check_map_count(name, len(rows.columns))
    check_map_length(name, rows.length or 0)
    columns = rows.whole(options.label_columns)
    # Only in HDF5 does a second axis mean an image or a stack, and not more pixels of the same map.
    maps = (named_maps if rows.shapes else table_maps)(name, columns, rows.header, options)
    layout = maps.layout if rows.format == "FITS" else f"{rows.format}, {maps.layout}"
    return replace(
        maps, layout=layout, units={key.upper(): unit for key, unit in rows.units.items()} | dict(maps.units)
    )


def _fits_maps(path: Path, table: str | None, role: str, options: ReadOptions) -> MapSet:
    tables, images = fits_contents(path)
    if images and images[0].header.get("PIXTYPE") == "HEALSPARSE":
        return sparse_maps(SparseFile(path), {}, role, options)
    hdus = chosen(path, [*tables, *images], table)
    tables, images = (
        [each for each in hdus if isinstance(each, Rows)],
        [each for each in hdus if isinstance(each, Image)],
    )
    if not hdus:
        raise InputError(f"{path} holds no table or image. It may be truncated.")
    healpix = [each for each in tables if each.header.keys() & {"NSIDE", "HPXNSIDE"}]
    if healpix or not images:
        return _rows_maps(only(path, healpix or tables), options)
    if len(hdus) == 1 and len(images[0].shape) == 1:
        stated_nside(str(path), images[0].header)
        check_map_length(str(path), images[0].shape[0])
        return table_maps(str(path), {"VALUE": images[0].read()}, images[0].header, options)
    planes: dict[str, Array] = {}
    for image in images:
        if len(image.shape) not in (2, 3):
            raise InputError(f"{path} holds a {len(image.shape)}-dimensional image; maps need 2, or 3 for a stack.")
        check_image_size(str(path), image.shape[-2:])
        check_map_count(str(path), len(planes) + (image.shape[0] if len(image.shape) == 3 else 1))
        stack, label = image.read().reshape(-1, *image.shape[-2:]), image.name or "IMAGE"
        for plane in stack:
            planes[label if len(stack) == 1 and label not in planes else f"{label}_{len(planes) + 1}"] = plane
    return image_maps(str(path), planes, images[0].header)


def _hdf5_maps(path: Path, table: str | None, role: str, options: ReadOptions) -> MapSet:
    """TXPipe keeps each map in a group of its own under maps/, with its own pixels. The group names the map."""
    tables = chosen(path, hdf5_tables(path), table)
    if not tables:
        raise InputError(f"{path} holds no table or array.")
    found = []
    for rows in [each for each in tables if _is_healpix(each)] or [only(path, tables)]:
        group = rows.header["EXTNAME"]
        if str(rows.header.get("PIXELIZATION", "healpix")).lower() != "healpix":
            raise InputError(f"{path}: {group} is in {rows.header['PIXELIZATION']} pixels, and only HEALPix is read.")
        if rows.format == "HealSparse":
            maps = sparse_maps(SparseFile(path, group), rows.header, role, options)
        else:
            maps = _rows_maps(rows, options)
        label = "_".join(part for part in group.upper().split("/") if part not in ("MAPS", "MAP", "HEALSPARSE"))
        found.append((label, maps))
    return side_by_side(str(path), [_named_after(label, maps, len(found) > 1) for label, maps in found])


def _is_healpix(rows: Rows) -> bool:
    """Whether it is HEALPix. Beside its maps, a file may hold bin edges and other small arrays."""
    shapes = rows.shapes or [(rows.length or 0,)]
    return (
        rows.format == "HealSparse"
        or lists_pixels(rows.columns)
        or any(max(shape) > 12 and is_healpix_length(max(shape)) for shape in shapes)
    )


def _named_after(group: str, maps: MapSet, among_others: bool) -> MapSet:
    def renamed(column: str) -> str:
        if group and column.partition("_")[0] == "VALUE":
            return group + column.removeprefix("VALUE")
        return f"{group}_{column}" if group and among_others and column.isdigit() else column

    columns = {renamed(key): values for key, values in maps.columns.items()}
    return replace(maps, columns=columns, units={renamed(key): unit for key, unit in maps.units.items()})


def _without_fill_values(maps: MapSet) -> MapSet:
    notes = []
    for name, values in maps.columns.items():
        if (filled := undeclared_fill(values)) is not None:
            notes.append(f"{maps.name}: took {name} = {values[filled][0]:g} as missing, in {filled.sum():,} pixels.")
            values[filled] = np.nan
    return replace(maps, notes=(*maps.notes, *notes))
