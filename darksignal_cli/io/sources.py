"""Reading a path or an array as maps."""

import hashlib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

import numpy as np

from darksignal_cli.core.inputs import InputFile
from darksignal_cli.errors import InputError
from darksignal_cli.io.fits import read_fits
from darksignal_cli.io.healpix import healpix_maps
from darksignal_cli.io.maps import MapSet, ReadOptions, Source, as_float, image_maps


def read_source(source: Source, role: str, options: ReadOptions) -> tuple[MapSet, InputFile | None]:
    if not isinstance(source, str | PathLike):
        return _read_arrays(source, role, options), None
    record = record_file(Path(source), role)
    return read_fits(Path(source), options), record


def record_file(path: Path, role: str) -> InputFile:
    try:
        with path.open("rb") as file:
            return InputFile(role, path.absolute(), hashlib.file_digest(file, "sha256").hexdigest())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def _read_arrays(source: Source, role: str, options: ReadOptions) -> MapSet:
    """One map, or a mapping of names to maps. A map is a HEALPix vector or an image."""
    name = f"The {role} array"
    named = source if isinstance(source, Mapping) else {role: source}
    try:
        columns = {str(key).upper(): as_float(values) for key, values in named.items()}  # type: ignore[arg-type]
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} does not hold numbers: {error}") from error
    shapes = {values.shape for values in columns.values()}
    if len(shapes) != 1 or len(next(iter(shapes))) not in (1, 2):
        raise InputError(f"{name} must hold 1-D HEALPix maps or 2-D images of one shape, not {sorted(shapes)}.")
    shape = shapes.pop()
    if len(shape) == 2:
        return image_maps(name, columns, {})
    pixels = None if options.pixels is None else np.asarray(options.pixels, dtype=np.int64)
    if pixels is not None and pixels.shape != shape:
        raise InputError(f"{name} has {shape[0]:,} values for {pixels.size:,} pixels.")
    return healpix_maps(name, pixels, columns, {}, options)
