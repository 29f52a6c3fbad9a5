"""The imaging region of each pixel: from a column, a map of labels, or its place on the sky."""

from collections.abc import Iterable
from dataclasses import replace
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
# (RA, Dec) of the corners of the Dark Energy Survey's footprint of 2019, simplified to within 0.35°.
# fmt: off
DES_OUTLINE = (
    (23, -7), (0, -7), (0, -2), (-43, -2), (-43, 2), (0, 2), (0, 5), (45, 5), (45, -9), (50.5, -10), (55.9, -11.8),
    (60.5, -14.2), (66, -18), (86, -18), (89.4, -23.1), (92.2, -33.9), (98, -51.6), (99, -57.6), (98.2, -61.3),
    (84, -61.5), (65.3, -66.9), (49.8, -66.9), (4, -65), (-57, -65), (-56, -60), (-60, -60), (-59.9, -50.9),
    (-58.4, -50), (-55, -50), (-54, -40), (-3, -40), (-1.5, -38.6), (4, -27.8), (9.2, -20.8), (15.8, -15),
    (23.1, -11.2),
)
# fmt: on
# The columns of the footprint file of regressis, from which DESI takes its three regions.
DESI_FLAGS = ("ISNORTH", "ISSOUTH", "ISDES")


def region_members(reader: Reader, geometry: Grid, anchor: MapSet, others: Iterable[MapSet]) -> dict[str, Flags]:
    """For each region, the pixels of `geometry` that are mostly in it."""
    asked, column = reader.options.regions, reader.options.region_column
    if asked is None:
        return {}
    if column in ("DESI", "DESI-QSO", "CAPS"):
        return _by_position(column, geometry)
    if Path(asked).is_file():
        maps = reader.read(asked, "regions")
        column, *flags = region_columns(maps)
        if flags:
            north, south, des = (maps.columns[name] > 0 for name in DESI_FLAGS)
            chosen = np.select([des, north, south], [2.0, 0.0, 1.0], np.nan)
            maps = replace(maps, columns={column: chosen}, region_names=("N", "S", "DES"))
    elif found := next((each for each in others if column in each.columns), None):
        maps = found
    else:
        raise InputError(
            f"`regions` takes desi, desi-qso, caps, a map file or an input's column, and {asked} is none of them."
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


def region_columns(maps: MapSet) -> tuple[str, ...]:
    """The columns that say which region a pixel is in, in a file that was given for that."""
    if all(name in maps.columns for name in DESI_FLAGS):
        return DESI_FLAGS
    return (maps.column(None, ("REGION", "PHOTSYS"), coverage_columns(maps), "a file that holds that map alone"),)


def in_northern_cap(geometry: Sphere) -> Flags:
    return rotated(geometry.positions, geometry.frame, "G")[:, 2] > 0


def in_desi_north(geometry: Sphere) -> Flags:
    above = rotated(geometry.positions, geometry.frame, "C")[:, 2] > np.sin(np.radians(DESI_NORTH))
    return in_northern_cap(geometry) & above


def _by_position(scheme: str, geometry: Grid) -> dict[str, Flags]:
    if not isinstance(geometry, Sphere) or geometry.frame is None:
        raise InputError(f"`regions={scheme.lower()}` needs HEALPix maps in a known frame. Give it with `file_frame`.")
    if scheme == "CAPS":
        return {"NGC": (cap := in_northern_cap(geometry)), "SGC": ~cap}
    north = in_desi_north(geometry)
    if scheme == "DESI":
        return {"N": north, "S": ~north}
    from matplotlib.path import Path as Polygon

    x, y, z = rotated(geometry.positions, geometry.frame, "C").T
    des = Polygon(DES_OUTLINE).contains_points(np.degrees([np.arctan2(y, x), np.arcsin(z)]).T)
    return {"N": north, "S": ~north & ~des, "DES": des}
