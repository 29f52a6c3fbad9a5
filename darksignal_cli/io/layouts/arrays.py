"""NumPy arrays, in memory or in .npy and .npz files, and the weights that regressis saves."""

import pickle
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from darksignal_cli.errors import InputError
from darksignal_cli.io.formats.unpickle import unpickle_dict
from darksignal_cli.io.layouts.healpix import healpix_maps, is_healpix_length
from darksignal_cli.io.layouts.tables import PIXEL_COLUMNS, check_distinct, table_maps
from darksignal_cli.io.maps import (
    MapSet,
    Source,
    as_float,
    check_image_size,
    check_map_count,
    check_map_length,
    image_maps,
)
from darksignal_cli.io.options import ReadOptions

# A 2-D array this much longer than it is wide, with 12·Nside² along its length, is a stack of HEALPix maps.
STACK_RATIO = 8


def read_arrays(source: Source, role: str, options: ReadOptions) -> MapSet:
    """One map, a table, or a mapping of names to maps. A map is a HEALPix vector or an image."""
    name = f"The {role} array"
    if isinstance(source, np.ndarray) and source.dtype.names:
        return _named_maps(name, {"": source}, options)
    named = source if isinstance(source, Mapping) else {role: source}
    try:
        columns = {str(key).upper(): as_float(values) for key, values in named.items()}  # type: ignore[arg-type]
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} does not hold numbers: {error}") from error
    if options.pixels is not None:
        pixels = np.asarray(options.pixels)
        for values in columns.values():
            if values.shape != pixels.shape:
                raise InputError(f"{name} has {values.size:,} values for {pixels.size:,} pixels.")
        columns["PIXEL"] = pixels
    return _named_maps(name, columns, options)


def read_numpy(path: Path, options: ReadOptions) -> MapSet:
    name = str(path)
    try:
        if zipfile.is_zipfile(path):
            with np.load(path, allow_pickle=False) as archive:
                check_map_count(name, len(archive.files))
                return _named_maps(name, {key: np.asarray(archive[key]) for key in archive.files}, options)
        with path.open("rb") as file:
            old = np.lib.format.read_magic(file) == (1, 0)
            dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)[2]
            if dtype.hasobject:
                return _pickled_maps(name, unpickle_dict(file), options)
        return _named_maps(name, {"VALUE": np.load(path, mmap_mode="r", allow_pickle=False)}, options)
    except InputError:
        raise
    except pickle.UnpicklingError as error:
        raise InputError(f"{path} was refused without being run: {error}.") from error
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is truncated, or is not a NumPy file of numbers ({error}).") from error


def _pickled_maps(name: str, content: dict[str, Any], options: ReadOptions) -> MapSet:
    if not (isinstance(content.get("map"), np.ndarray) and "nside" in content):
        return _named_maps(name, {k: v for k, v in content.items() if isinstance(v, np.ndarray)}, options)
    columns = {"WEIGHT": as_float(content["map"]).ravel()}
    coverage = content.get("fracarea")
    # regressis stores ones where it was given no coverage.
    if isinstance(coverage, np.ndarray) and coverage.shape == columns["WEIGHT"].shape and np.any(coverage != 1):
        columns["FRACAREA"] = as_float(coverage)
    maps = healpix_maps(name, None, columns, {"NSIDE": content["nside"], "NEST": True, "COORDSYS": "C"}, options)
    regions = content.get("regions")
    several = isinstance(regions, list | tuple) and len(regions) > 1
    notes = (f"{name} was fitted in the regions {', '.join(map(str, regions or ()))}.",) if several else ()
    return replace(maps, layout=f"regressis weights, {maps.layout}", kind="weight", notes=notes)


def _named_maps(name: str, arrays: Mapping[str, NDArray[Any]], options: ReadOptions) -> MapSet:
    header = {key.upper(): values.item() for key, values in arrays.items() if values.ndim == 0}
    fields: list[tuple[str, NDArray[Any]]] = []
    for key, values in arrays.items():
        if values.dtype.names:
            fields += [(field, values[field]) for field in values.dtype.names]
        elif values.ndim > 0 and values.dtype.kind in "biuf":
            fields.append((key, values))
    check_map_length(name, max((max(values.shape) for _, values in fields), default=0))
    if not any(key.upper() in PIXEL_COLUMNS for key, _ in fields):
        fields = [layer for key, values in fields for layer in _layers(name, key, values)]
        shapes = {values.shape for _, values in fields}
        if len(shapes) != 1 or len(next(iter(shapes))) > 2:
            raise InputError(f"{name} must hold 1-D HEALPix maps or 2-D images of one shape, not {sorted(shapes)}.")
        if len(shape := shapes.pop()) == 2:
            check_image_size(name, shape)
            check_distinct(name, [key for key, _ in fields])
            return image_maps(name, {key.upper(): as_float(values) for key, values in fields}, header)
    return table_maps(name, fields, header, options)


def _layers(name: str, key: str, values: NDArray[Any]) -> list[tuple[str, NDArray[Any]]]:
    """The maps in a cube of images, or in a stack of HEALPix vectors along either axis."""
    longest, shortest = max(values.shape), min(values.shape)
    if values.ndim == 2 and is_healpix_length(longest) and longest > STACK_RATIO * shortest:
        values = values if len(values) == shortest else values.T
    elif values.ndim != 3:
        return [(key, values)]
    check_map_count(name, len(values))
    return [(key if len(values) == 1 else f"{key}_{number}", layer) for number, layer in enumerate(values, 1)]
