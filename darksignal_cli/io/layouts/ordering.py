"""Checking a HEALPix ordering against the map itself: real maps are smooth under the right one only."""

from pathlib import Path

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Flags, Index
from darksignal_cli.geometry.sphere import healpix_base

SAMPLED_PIXELS = 2000
SAMPLED_COLUMNS = 16
# The mean rank difference of unrelated pixels, which a neighbour outside the map is also charged.
UNRELATED = 1 / 3
FAR_SMOOTHER = 0.7
# Shot noise makes counts rough under either ordering, so their faint clustering needs a larger sample.
CLUSTERING_PIXELS = 50_000
CLUSTERING_COLUMNS = 2
CLUSTERING_SIGMAS = 6
FAR_MORE_CLUSTERED = 1.5


def settle_ordering(
    name: str,
    nside: int,
    pixels: Index,
    rows: Index,
    columns: dict[str, Array],
    stated: str | None,
    asked: str | None,
    insisted: bool,
) -> str:
    """The header's ordering, else the user's. The user overrules a header only where the map agrees.

    An ordering that is `insisted` on, for this very file, overrules the fainter evidence of clustering.
    """
    smoother = _far_smoother_ordering(nside, pixels, rows, columns)
    if smoother is None and not (insisted and stated in (None, asked)):
        smoother = _more_clustered_ordering(nside, pixels, rows, columns)
    hint = f"it is far smoother as {smoother.upper()}" if smoother else ""
    ordering = stated or asked
    if ordering is None:
        raise InputError(
            f"{name} does not state its pixel ordering{hint and '; ' + hint}. "
            f"Give it with `ordering={smoother or 'ring|nested'}`."
        )
    if smoother in (None, ordering):
        return ordering
    if stated and asked == smoother:
        return str(smoother)
    alone = f", or for this file alone, `file_ordering={Path(name).name}={smoother}`" if Path(name).exists() else ""
    claim = "Its header says" if stated else "`ordering` says"
    raise InputError(
        f"{name}: {claim} {ordering.upper()}, but {hint}. If that is its ordering, pass `ordering={smoother}`{alone}."
    )


def _far_smoother_ordering(nside: int, pixels: Index, rows: Index, columns: dict[str, Array]) -> str | None:
    if len(pixels) < 100:
        return None
    sample = np.random.default_rng(0).integers(len(pixels), size=SAMPLED_PIXELS)
    roughness = {}
    for ordering in ("ring", "nested"):
        found, present = _neighbours(nside, ordering, pixels, sample)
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


def _more_clustered_ordering(nside: int, pixels: Index, rows: Index, columns: dict[str, Array]) -> str | None:
    """The ordering under which neighbours' ranks correlate significantly more."""
    sample = np.arange(0, len(pixels), -(-len(pixels) // CLUSTERING_PIXELS))
    around = {ordering: _neighbours(nside, ordering, pixels, sample) for ordering in ("ring", "nested")}
    votes = set()
    for values in list(columns.values())[:CLUSTERING_COLUMNS]:
        ladder = np.sort(values[rows[sample]])[:: max(len(sample) // 32, 1)]
        centre, products = np.searchsorted(ladder, values[rows[sample]]), {}
        middle = centre.mean()
        for ordering, (found, present) in around.items():
            products[ordering] = (centre - middle) * np.mean(
                (np.searchsorted(ladder, values[rows[found]]) - middle) * present, axis=1
            )
        worse, better = sorted(products, key=lambda ordering: products[ordering].mean())
        # Neighbours that anticorrelate under one ordering are no sign of clustering under the other.
        gain = products[better] - products[worse] * (products[worse].mean() > 0)
        # Each pair of neighbours is counted from both ends.
        significant = gain.mean() > CLUSTERING_SIGMAS * gain.std() * np.sqrt(2 / len(sample))
        if len(sample) >= 100 and significant and products[better].mean() > FAR_MORE_CLUSTERED * products[worse].mean():
            votes.add(better)
    return votes.pop() if len(votes) == 1 else None


def _neighbours(nside: int, ordering: str, pixels: Index, sample: Index) -> tuple[Index, Flags]:
    neighbours = healpix_base(nside, ordering == "nested").neighbors(pixels[sample])
    found = np.minimum(np.searchsorted(pixels, neighbours), len(pixels) - 1)
    return found, pixels[found] == neighbours


def _rank_steps(centre: Array, around: Array, present: Flags) -> float:
    ladder = np.sort(centre)
    steps = np.abs(np.searchsorted(ladder, around) - np.searchsorted(ladder, centre)[:, None]) / len(ladder)
    return float(np.mean(np.where(present, steps, UNRELATED)))
