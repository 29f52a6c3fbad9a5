"""Checking a HEALPix ordering against the map itself: real maps are smooth under the right one only."""

from pathlib import Path

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.geometry.sphere import healpix_base

SAMPLED_PIXELS = 2000
SAMPLED_COLUMNS = 16
# The mean rank difference of unrelated pixels, which a neighbour outside the map is also charged.
UNRELATED = 1 / 3
FAR_SMOOTHER = 0.7


def settle_ordering(
    name: str, nside: int, pixels: Index, rows: Index, columns: dict[str, Array], stated: str | None, asked: str | None
) -> str:
    """The header's ordering, else the user's. The user overrules a header only where the map agrees."""
    smoother = _far_smoother_ordering(nside, pixels, rows, columns)
    hint = f"it is far smoother as {smoother.upper()}" if smoother else ""
    ordering = stated or asked
    if ordering is None:
        raise InputError(
            f"{name} does not state its pixel ordering{hint and '; ' + hint}. "
            f"Give it with --ordering {smoother or 'ring|nested'}."
        )
    if smoother in (None, ordering):
        return ordering
    if stated and asked == smoother:
        return str(smoother)
    claim = "Its header says" if stated else "--ordering says"
    raise InputError(
        f"{name}: {claim} {ordering.upper()}, but {hint}. If that is its ordering, pass --ordering {smoother}, "
        f"or for this file alone, --file-ordering {Path(name).name}={smoother}."
    )


def _far_smoother_ordering(nside: int, pixels: Index, rows: Index, columns: dict[str, Array]) -> str | None:
    if len(pixels) < 100:
        return None
    sample = np.random.default_rng(0).integers(len(pixels), size=SAMPLED_PIXELS)
    roughness = {}
    for ordering in ("ring", "nested"):
        neighbours = healpix_base(nside, ordering == "nested").neighbors(pixels[sample])
        found = np.minimum(np.searchsorted(pixels, neighbours), len(pixels) - 1)
        present = pixels[found] == neighbours
        steps = [
            _rank_steps(values[rows[sample]], values[rows[found]], present)
            for values in list(columns.values())[:SAMPLED_COLUMNS]
        ]
        # The outline is evidence too, where the values are all noise.
        roughness[ordering] = np.array([*steps, UNRELATED * np.mean(~present)])
    # The offset is the sampling noise, so that two near-zero figures decide nothing.
    ratio = (roughness["ring"] + 0.01) / (roughness["nested"] + 0.01)
    for_ring, for_nested = np.sum(ratio < FAR_SMOOTHER), np.sum(1 / ratio < FAR_SMOOTHER)
    return "ring" if for_ring > 2 * for_nested else "nested" if for_nested > 2 * for_ring else None


def _rank_steps(centre: Array, around: Array, present: Array) -> float:
    ladder = np.sort(centre)
    steps = np.abs(np.searchsorted(ladder, around) - np.searchsorted(ladder, centre)[:, None]) / len(ladder)
    return float(np.mean(np.where(present, steps, UNRELATED)))
