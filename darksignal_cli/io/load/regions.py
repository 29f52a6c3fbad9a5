"""The imaging region of each pixel: from a column, a map of labels, or its place on the sky."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Flags
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.coverage import coverage_columns
from darksignal_cli.io.frames import rotated
from darksignal_cli.io.layouts.tables import region_codes
from darksignal_cli.io.load.reader import Reader
from darksignal_cli.io.maps import Grid, MapSet
from darksignal_cli.io.regrid import Regrid, check_compatible

# North of this declination, the North Galactic Cap was imaged by BASS and MzLS rather than DECam.
DESI_NORTH = 32.375


def region_members(reader: Reader, geometry: Grid, anchor: MapSet, others: Iterable[MapSet]) -> dict[str, Flags]:
    """For each region, the pixels of `geometry` that are mostly in it."""
    asked, column = reader.options.regions, reader.options.region_column
    if asked is None:
        return {}
    if column in ("DESI", "CAPS"):
        return _by_position(column, geometry)
    if Path(asked).is_file():
        maps = reader.read(asked, "regions")
        column = maps.column(None, ("REGION", "PHOTSYS"), coverage_columns(maps), "a file that holds that map alone")
    elif found := next((each for each in others if column in each.columns), None):
        maps = found
    else:
        raise InputError(
            f"`regions` takes desi, caps, a map file or a column of an input, and {asked} is none of them."
        )
    check_compatible([anchor, maps])
    codes, names = (maps.columns[column], maps.region_names)
    if not names:
        codes, names = region_codes(maps.name, codes)
        names = tuple(str(maps.header.get(f"DSREG{name}", name)) for name in names)
    regrid = Regrid(maps.geometry, geometry)
    votes = np.array([regrid.total(1.0 * (codes == code)) for code in range(len(names))]).reshape(-1, regrid.size)
    if not votes.any():
        raise InputError(f"{maps.name}: {column} gives no pixel of the footprint a region.")
    return {name: (votes.argmax(axis=0) == code) & (votes[code] > 0) for code, name in enumerate(names)}


def _by_position(scheme: str, geometry: Grid) -> dict[str, Flags]:
    if not isinstance(geometry, Sphere) or geometry.frame is None:
        raise InputError(f"`regions={scheme.lower()}` needs HEALPix maps in a known frame. Give it with `file_frame`.")
    northern_cap = rotated(geometry.positions, geometry.frame, "G")[:, 2] > 0
    if scheme == "CAPS":
        return {"NGC": northern_cap, "SGC": ~northern_cap}
    north = northern_cap & (rotated(geometry.positions, geometry.frame, "C")[:, 2] > np.sin(np.radians(DESI_NORTH)))
    return {"N": north, "S": ~north}
