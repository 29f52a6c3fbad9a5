"""Reading a path or an array as maps."""

from os import PathLike
from pathlib import Path

from darksignal_cli.io.coverage import with_coverage_column
from darksignal_cli.io.formats.fits import read_fits
from darksignal_cli.io.layouts.arrays import read_arrays, read_numpy
from darksignal_cli.io.maps import MapSet, Source
from darksignal_cli.io.options import ReadOptions
from darksignal_cli.io.sources import first_bytes


def read_maps(source: Source, role: str, options: ReadOptions) -> MapSet:
    if not isinstance(source, str | PathLike):
        maps = read_arrays(source, role, options)
    elif first_bytes(Path(source)).startswith((b"\x93NUMPY", b"PK")):
        maps = read_numpy(Path(source), options)
    else:
        maps = read_fits(Path(source), role, options)
    return with_coverage_column(maps, options.coverage_column)
