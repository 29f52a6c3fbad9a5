"""NumPy arrays, in memory or in .npy and .npz files, and the weights that regressis saves."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from darksignal_cli.errors import InputError
from darksignal_cli.io.formats.rows import Chunk, check_distinct
from darksignal_cli.io.formats.values import as_float
from darksignal_cli.io.layouts.healpix import healpix_maps, is_healpix_length
from darksignal_cli.io.layouts.tables import pixel_column, table_maps
from darksignal_cli.io.maps import MapSet, Source, check_image_size, check_map_count, check_map_length, image_maps
from darksignal_cli.io.options import ReadOptions

# A 2-D array this much longer than it is wide, with 12·Nside² along its length, is a stack of HEALPix maps.
STACK_RATIO = 8


def array_maps(source: Source, role: str, options: ReadOptions) -> MapSet:
    """One map, a table, or a mapping of names to maps. A map is a HEALPix vector or an image."""
    name = f"The {role} array"
    if isinstance(source, np.ndarray) and source.dtype.names:
        return named_maps(name, {"": source}, {}, options)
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
    return named_maps(name, columns, {}, options)


def numpy_maps(name: str, content: dict[str, Any], options: ReadOptions) -> MapSet:
    # An .npz holds even its Nside as an array, and the dict that regressis pickles does not.
    if not isinstance(content.get("map"), np.ndarray) or isinstance(content.get("nside", content["map"]), np.ndarray):
        return named_maps(name, {k: v for k, v in content.items() if isinstance(v, np.ndarray)}, {}, options)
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


def named_maps(name: str, arrays: Chunk, header: Mapping[str, Any], options: ReadOptions) -> MapSet:
    """Arrays of any shape, of which the scalars join the header."""
    header = {**header, **{key.upper(): values.item() for key, values in arrays.items() if values.ndim == 0}}
    fields: list[tuple[str, NDArray[Any]]] = []
    for key, values in arrays.items():
        if values.dtype.names:
            fields += [(field, values[field]) for field in values.dtype.names]
        elif values.ndim > 0 and (values.dtype.kind in "biuf" or key.upper() in options.label_columns):
            fields.append((key, values))
    check_distinct(name, [key for key, _ in fields])
    check_map_length(name, max((max(values.shape) for _, values in fields), default=0))
    if pixel_column([key for key, _ in fields], header) is None:
        fields = [layer for key, values in fields for layer in _layers(name, key, values)]
        shapes = {values.shape for _, values in fields}
        if len(shapes) != 1 or len(next(iter(shapes))) > 2:
            raise InputError(f"{name} must hold 1-D HEALPix maps or 2-D images of one shape, not {sorted(shapes)}.")
        if len(shape := shapes.pop()) == 2:
            check_image_size(name, shape)
            return image_maps(name, {key.upper(): as_float(values) for key, values in fields}, header)
    return table_maps(name, dict(fields), header, options)


def _layers(name: str, key: str, values: NDArray[Any]) -> list[tuple[str, NDArray[Any]]]:
    """The maps in a cube of images, or in a stack of HEALPix vectors along either axis."""
    longest, shortest = max(values.shape), min(values.shape)
    if values.ndim == 2 and is_healpix_length(longest) and longest > STACK_RATIO * shortest:
        values = values if len(values) == shortest else values.T
    elif values.ndim != 3:
        return [(key, values)]
    check_map_count(name, len(values))
    return [(key if len(values) == 1 else f"{key}_{number}", layer) for number, layer in enumerate(values, 1)]
