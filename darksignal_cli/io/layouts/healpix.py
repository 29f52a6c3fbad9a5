"""Putting HEALPix columns on ascending RING pixels, from what a header and the user state."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.geometry.sphere import Sphere, healpix_base
from darksignal_cli.io.layouts.ordering import settle_ordering
from darksignal_cli.io.maps import MAX_FILE_NSIDE, MAX_NSIDE, MapSet
from darksignal_cli.io.options import ReadOptions

FRAME_NAMES = {"G": "Galactic", "C": "equatorial", "E": "ecliptic", None: "not stated"}
_FRAMES = {
    **dict.fromkeys(["G", "GAL", "GALACTIC"], "G"),
    **dict.fromkeys(["C", "Q", "EQ", "EQU", "CELESTIAL", "EQUATORIAL", "ICRS", "FK5", "J2000"], "C"),
    **dict.fromkeys(["E", "ECL", "ECLIPTIC"], "E"),
    **dict.fromkeys(["", "UNKNOWN", "NONE"]),
}
_ORDERINGS = {"RING": "ring", "NEST": "nested", "NESTED": "nested", "": None, "UNKNOWN": None}
IF_CATALOGUE = "If it is a catalogue, name its positions with `position_columns`."
_IS_NESTED = {**dict.fromkeys(["1", "T", "TRUE"], "nested"), **dict.fromkeys(["0", "F", "FALSE"], "ring"), "": None}


def healpix_maps(
    name: str, pixels: Index | None, columns: dict[str, Array], header: Mapping[str, Any], options: ReadOptions
) -> MapSet:
    """`pixels` is None for a full-sky map. Empties `columns`, so that a large file is never held twice."""
    length = len(next(iter(columns.values())))
    if length == 0:
        raise InputError(f"{name} has no rows.")
    whole_sky = pixels is None or (is_healpix_length(length) and pixels.max() == length - 1)
    stated_size = _agreed(name, "nside", stated_nside(name, header), _file_nside(name, options))
    nside = _nside(name, stated_size, length, pixels is not None, whole_sky, options)
    coverage = "full sky" if length == 12 * nside**2 else "partial sky"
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
        hint = "" if stated_size else f" Give its own with `file_nside={Path(name).name}=N`."
        raise InputError(f"{name} lists pixels {listed[0]} to {listed[-1]}, which do not fit Nside {nside}.{hint}")
    if np.any(repeated := listed[1:] == listed[:-1]):
        raise InputError(f"{name} lists pixel {listed[1:][repeated][0]} more than once.")

    stated, asked = _stated_ordering(name, header), _file_option(name, "ordering", options, _ORDERINGS)
    ordering = settle_ordering(name, nside, listed, rows, columns, stated, asked or options.ordering, bool(asked))
    _agreed(name, "ordering", ordering, asked)
    if ordering == "nested":
        listed = healpix_base(nside).nest2ring(listed)
        order = np.argsort(listed)
        listed, rows = listed[order], rows[order]
    frame = _agreed(name, "frame", _stated_frame(name, header), _file_option(name, "frame", options, _FRAMES))
    said_by = "" if ordering == stated else f" (from `{'file_' if asked else ''}ordering`)"
    layout = f"HEALPix Nside {nside}, {ordering.upper()}{said_by}, {coverage}, frame {FRAME_NAMES[frame]}"
    ordered = {key: columns.pop(key)[rows] for key in list(columns)}
    return MapSet(name, Sphere(nside, listed, frame), ordered, layout, header)


def check_nside(name: str, nside: Any) -> int:
    if not str(nside).removesuffix(".0").isdigit() or int(float(nside)).bit_count() != 1:
        raise InputError(f"{name}: Nside must be a power of two, not {nside}.")
    if float(nside) > MAX_FILE_NSIDE:
        raise InputError(f"{name} has Nside {nside}; the limit is {MAX_FILE_NSIDE}.")
    return int(float(nside))


def check_working_nside(asked: int | None, available: int) -> int:
    nside = available if asked is None else min(check_nside("`nside`", asked), available)
    if nside > MAX_NSIDE:
        raise InputError(f"Maps are analysed at Nside {MAX_NSIDE} at most, not {nside}. Degrade them with `nside`.")
    return nside


def stated_nside(name: str, header: Mapping[str, Any]) -> int | None:
    stated = header.get("NSIDE", header.get("HPXNSIDE"))
    return None if stated is None else check_nside(name, stated)


def with_defaults(name: str, header: Mapping[str, Any], options: ReadOptions, nested: bool) -> dict[str, Any]:
    """The header of a layout that is equatorial, and perhaps NESTED, unless the file or the user says otherwise."""
    completed = dict(header)
    if not (_stated_frame(name, header) or options.for_file("file_frame", name)):
        completed["COORDSYS"] = "C"
    if nested and not (_stated_ordering(name, header) or options.for_file("file_ordering", name)):
        completed["ORDERING"] = "NESTED"
    return completed


def is_healpix_length(length: int) -> bool:
    nside = math.isqrt(length // 12)
    return 12 * nside**2 == length and nside.bit_count() == 1


def _nside(name: str, stated: int | None, length: int, listed: bool, whole_sky: bool, options: ReadOptions) -> int:
    if listed and (stated or not whole_sky):
        if stated is None and options.nside is None:
            raise InputError(
                f"{name} is a partial map that does not state its Nside. Give it with `nside`, or with "
                f"`file_nside={Path(name).name}=N` to analyse it at another."
            )
        return stated or check_nside(name, options.nside)
    nside = stated or math.isqrt(length // 12)
    if 12 * nside**2 != length:
        expected = "12·Nside²" if stated is None else f"the {12 * nside**2:,} of Nside {nside}"
        raise InputError(f"{name} has {length:,} values, not {expected}, and no pixel numbers. {IF_CATALOGUE}")
    return check_nside(name, nside)


def _stated_ordering(name: str, header: Mapping[str, Any]) -> str | None:
    said = {_card(name, header, "ORDERING", _ORDERINGS)}
    said |= {_card(name, header, key, _IS_NESTED) for key in ("NEST", "NESTED", "HPXNEST")}
    if len(said - {None}) > 1:
        raise InputError(f"{name} has one header card that says RING and another that says NESTED. Remove one.")
    return next(iter(said - {None}), None)


def _stated_frame(name: str, header: Mapping[str, Any]) -> str | None:
    """Older HEALPix files name the card COORD."""
    said = {_card(name, header, key, _FRAMES) for key in ("COORDSYS", "COORD")} - {None}
    if len(said) > 1:
        raise InputError(f"{name} has one frame in COORDSYS and another in COORD. Remove one.")
    return next(iter(said), None)


def _file_nside(name: str, options: ReadOptions) -> int | None:
    asked = options.for_file("file_nside", name)
    return None if asked is None else check_nside(name, asked)


def _file_option(name: str, what: str, options: ReadOptions, meanings: Mapping[str, str | None]) -> str | None:
    return _card(name, {f"`file_{what}`": options.for_file(f"file_{what}", name)}, f"`file_{what}`", meanings)


def _agreed(name: str, what: str, stated: Any, asked: Any) -> Any:
    if None not in (stated, asked) and stated != asked:
        raise InputError(f"{name} states {stated}, and `file_{what}` says {asked}. Correct the header or the option.")
    return stated or asked


def _card(name: str, header: Mapping[str, Any], key: str, meanings: Mapping[str, str | None]) -> str | None:
    text = ("" if header.get(key) is None else str(header[key])).strip().upper()
    if text not in meanings:
        raise InputError(f"{name} has {key} = {header[key]!r}, which is not a HEALPix value.")
    return meanings[text]
