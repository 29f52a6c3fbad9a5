"""Putting HEALPix columns on ascending RING pixels, from what a header and the user state."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.geometry.sphere import Sphere, healpix_base
from darksignal_cli.io.maps import MAX_FILE_NSIDE, MapSet, ReadOptions
from darksignal_cli.io.ordering import settle_ordering

FRAME_NAMES = {"G": "Galactic", "C": "equatorial", "E": "ecliptic", None: "not stated"}
_FRAMES = {
    **dict.fromkeys(["G", "GAL", "GALACTIC"], "G"),
    **dict.fromkeys(["C", "Q", "EQ", "EQU", "CELESTIAL", "EQUATORIAL", "ICRS", "FK5", "J2000"], "C"),
    **dict.fromkeys(["E", "ECL", "ECLIPTIC"], "E"),
    **dict.fromkeys(["", "UNKNOWN", "NONE"]),
}
_ORDERINGS = {"RING": "ring", "NEST": "nested", "NESTED": "nested", "": None, "UNKNOWN": None}


def healpix_maps(
    name: str, pixels: Index | None, columns: dict[str, Array], header: Mapping[str, Any], options: ReadOptions
) -> MapSet:
    """`pixels` is None for a full-sky map."""
    length = len(next(iter(columns.values())))
    nside = _nside(name, header.get("NSIDE"), length if pixels is None else None, options)
    coverage = "full sky" if pixels is None else "partial sky"
    listed = np.arange(length) if pixels is None else pixels
    observed = np.zeros(length, bool)
    for values in columns.values():
        observed |= ~np.isnan(values)
    rows = np.flatnonzero(observed)
    if len(rows) == 0:
        raise InputError(f"{name} has no valid pixels: every value is NaN or missing.")
    rows = rows[np.argsort(listed[rows], kind="stable")]
    listed = listed[rows]
    if listed[0] < 0 or listed[-1] >= 12 * nside**2:
        raise InputError(f"{name} lists pixels {listed[0]} to {listed[-1]}, which do not fit Nside {nside}.")
    if np.any(repeated := listed[1:] == listed[:-1]):
        raise InputError(f"{name} lists pixel {listed[1:][repeated][0]} more than once.")

    stated = _card(name, header, "ORDERING", _ORDERINGS)
    ordering = settle_ordering(name, nside, listed, rows, columns, stated, options.ordering)
    if ordering == "nested":
        listed = healpix_base(nside).nest2ring(listed)
        order = np.argsort(listed)
        listed, rows = listed[order], rows[order]
    frame = _card(name, header, "COORDSYS", _FRAMES)
    said_by = "" if ordering == stated else " (from --ordering)"
    layout = f"HEALPix Nside {nside}, {ordering.upper()}{said_by}, {coverage}, frame {FRAME_NAMES[frame]}"
    return MapSet(name, Sphere(nside, listed, frame), {k: v[rows] for k, v in columns.items()}, layout, header)


def check_nside(name: str, nside: Any) -> int:
    if not str(nside).removesuffix(".0").isdigit() or int(float(nside)).bit_count() != 1:
        raise InputError(f"{name}: Nside must be a power of two, not {nside}.")
    if float(nside) > MAX_FILE_NSIDE:
        raise InputError(f"{name} has Nside {nside}; the limit is {MAX_FILE_NSIDE}.")
    return int(float(nside))


def _nside(name: str, stated: Any, full_length: int | None, options: ReadOptions) -> int:
    if full_length is None:
        if stated is None and options.nside is None:
            raise InputError(f"{name} is a partial map that does not state its Nside. Give it with --nside.")
        return check_nside(name, options.nside if stated is None else stated)
    nside = math.isqrt(full_length // 12) if stated is None else check_nside(name, stated)
    if 12 * nside**2 != full_length:
        expected = "12·Nside²" if stated is None else f"the {12 * nside**2:,} of Nside {nside}"
        raise InputError(f"{name} has {full_length:,} values, not {expected}, and no pixel numbers.")
    return check_nside(name, nside)


def _card(name: str, header: Mapping[str, Any], key: str, meanings: Mapping[str, str | None]) -> str | None:
    text = str(header.get(key) or "").strip().upper()
    if text not in meanings:
        raise InputError(f"{name} has {key} = {header[key]!r}, which is not a HEALPix value.")
    return meanings[text]
