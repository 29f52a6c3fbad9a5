"""Stored values as numbers. Every reader marks what its format declares missing, and passes the result through here."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Flags

UNSEEN = -1.6375e30
# What writers put in a missing pixel without saying so: NumPy's fill of a masked array, as 8, 16 and 32-bit integers
# and as a float; UNSEEN cast to an integer; and the sentinels of survey pipelines.
FILL_VALUES = (63, 16959, 999999, 1e20, -(2**15), -(2**31), -(2**63), -99, -999, -9999, 9999, 1e30, -1e30, UNSEEN)
# Averaging UNSEEN with real values leaves numbers above HUGE beside numbers below ORDINARY.
HUGE, ORDINARY = 1e25, 1e12


def as_float(values: ArrayLike, *sentinels: float | None) -> Array:
    """Native float64, with NaN for masked values, UNSEEN and `sentinels`."""
    floats: Array = np.ma.filled(np.ma.array(values, dtype=float, copy=True), np.nan)
    for sentinel in (UNSEEN, *sentinels):
        if isinstance(sentinel, int | float):
            # A cast through float32 changes a large sentinel's last digits.
            cast = float(np.float32(sentinel)) if 1e15 < abs(sentinel) < 3.4e38 else sentinel
            floats[(floats == sentinel) | (floats == cast)] = np.nan
    return floats


def undeclared_fill(values: Array) -> Flags | None:
    """Where a map holds a usual fill value that lies further from its other values than they do from each other."""
    finite = np.isfinite(values)
    valid = values if finite.all() else values[finite]
    for extreme in (valid.min(), valid.max()) if len(valid) else ():
        if abs(extreme) > HUGE:
            huge = finite & (np.abs(values) > ORDINARY)
            if len(np.unique(values[finite & ~huge])) > 2 and np.abs(values[huge]).min() > HUGE:
                return huge
        if any(abs(extreme - fill) <= 1e-5 * abs(fill) for fill in FILL_VALUES):
            others = valid[valid != extreme]
            if others.any() and np.abs(others - extreme).min() > max(np.ptp(others), abs(extreme) / 2):
                return values == extreme
    return None


def without_nulls(values: NDArray[Any], width: int, null: int, zero: int, where: str) -> NDArray[Any]:
    """Masks a FITS integer column. `values` are the stored values, of `width` bytes, plus `zero` (TZERO).

    The standard compares TNULL with the stored value. astropy writes and reads it as the value after TZERO.
    """
    stored = np.iinfo(f"i{width}" if width > 1 else "u1")
    if zero and (not stored.min <= null <= stored.max or null in FILL_VALUES[:3]):
        return np.ma.array(values, mask=values == null)
    if zero and null not in (stored.min, stored.max) and np.any(values == null):
        raise InputError(
            f"{where} has TNULL = {null} and TZERO = {zero}, and holds the value {null}. That is missing to astropy "
            "and a number by the FITS standard. Save the column as floats, with NaN where it is missing."
        )
    return np.ma.array(values, mask=values == null + zero)
