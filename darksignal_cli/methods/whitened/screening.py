"""Shortlisting terms cheaply, so that only a few are ever whitened.

A column's score is its inner product with LᵀL·residual. The same product with white-noise probes in place of
the residual gives its scatter. This only nominates: the evidence decides.
"""

from collections.abc import Iterable
from itertools import combinations

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.sparse import csc_array

from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.terms import BINS, CURVE_DEGREE, POLYNOMIALS, Feature, Kind, Term

# Pairs are sought among this many templates, those with the strongest effects of their own.
PAIRED_TEMPLATES = 16
# The products of this many pixels stay in the processor's cache.
PIXELS_AT_ONCE = 4096
# A step with fewer pixels on one side would fit a single cluster.
MIN_STEP_PIXELS = 20
# About how many independent places a step could have along one feature.
STEP_PLACES = 30
MAX_COLUMNS = 250
MAX_CORNERS = 10
NOMINEES_PER_KIND = {"product": 6, "curve": 3, "surface": 2, "step": 3, "ripple": 1, "tail": 3}
MIN_SIGNIFICANCE = {"product": 8.0, "curve": 9.0, "surface": 11.0, "step": 15.0, "ripple": 16.0, "tail": 8.0}


def bends_besides(term: Term, kept: Iterable[Term]) -> list[Term]:
    """The other kept terms that bend the response. A tail says nothing of the bulk of the pixels."""
    return [each for each in kept if each != term and each.kind != "tail"]


def rivals(term: Term, kept: Iterable[Term], features: int) -> float:
    """How many terms like this one are on offer."""
    # Once a feature is known to matter nonlinearly, its finer shape is no longer one guess among many.
    if term.width > 1 and any(term.features <= each.features for each in bends_besides(term, kept)):
        return 1.0
    pairs = min(features, PAIRED_TEMPLATES) ** 2 / 2
    return {"step": STEP_PLACES * features, "product": pairs + features, "surface": pairs}.get(term.kind, features)


def nominate(found: dict[Term, float], kept: list[Term]) -> list[Term]:
    """The most significant few new terms of each kind."""
    room, places = MAX_COLUMNS - sum(term.width for term in kept), dict(NOMINEES_PER_KIND)
    nominees = []
    for term in sorted(found, key=found.__getitem__, reverse=True):
        if term not in kept and places[term.kind] and term.width <= room and found[term] > MIN_SIGNIFICANCE[term.kind]:
            nominees.append(term)
            places[term.kind] -= 1
            room -= term.width
    # Where two steps are kept, one may act on only one side of the other.
    steps = sorted((term.feature, *term.cuts) for term in kept if term.kind == "step")
    corners = [Term("corner", a, b, (i, j)) for (a, i), (b, j) in combinations(steps, 2) if a != b]
    return nominees + [term for term in corners if term not in kept][: max(min(MAX_CORNERS, room), 0)]


def significance(features: dict[int, Feature], scores: Array, linear_strength: Array) -> dict[Term, float]:
    """About the z² of each term on offer. Column 0 of `scores` is from the residual, and the rest from probes."""
    found: dict[Term, float] = {}
    ones, pointers = np.ones(len(scores)), np.arange(len(scores) + 1, dtype=np.int32)
    strength = np.zeros(len(features))
    for feature in features:
        own = features[feature].bins
        sums = csc_array((ones, own.astype(np.int32), pointers), shape=(BINS, len(scores))) @ scores
        smooth = _z_squared(POLYNOMIALS.T @ sums)
        found[Term("curve", feature)] = strength[feature] = _combined(smooth[:CURVE_DEGREE])
        found[Term("ripple", feature)] = _combined(smooth[CURVE_DEGREE:])

        below, counts = np.cumsum(sums, axis=0)[:-1], features[feature].counts
        sides = np.cumsum(counts)[:-1]
        usable = (np.minimum(sides, len(own) - sides) >= MIN_STEP_PIXELS) & (counts[:-1] > 0)
        # Smoothing the scatter keeps the probes' own noise from moving the peak.
        scatter = uniform_filter1d(np.mean(below[:, 1:] ** 2, axis=1), BINS // 8)
        steps = usable * below[:, 0] ** 2 / (np.abs(scatter) + 1e-300)
        found[Term("step", feature, cuts=(int(steps.argmax()) + 1,))] = float(steps.max())

        far_scores = scores[features[feature].far_pixels]
        for start in features[feature].tail_starts:
            products = features[feature].beyond(start) @ far_scores
            found[Term("tail", feature, cuts=(start,))] = float(_z_squared(products[None])[0])

    templates = len(linear_strength)
    paired = np.sort(np.argsort(-(strength[:templates] + linear_strength))[:PAIRED_TEMPLATES]).tolist()
    slope = POLYNOMIALS[:, 0].astype(np.float32)
    squares = [(number, number) for number in features]
    found |= _products(
        "product", {n: each.line for n, each in features.items()}, [*squares, *combinations(paired, 2)], scores
    )
    return found | _products(
        "surface", {n: slope.take(features[n].bins) for n in paired}, list(combinations(paired, 2)), scores
    )


def _products(kind: Kind, lines: dict[int, Array], pairs: list[tuple[int, int]], scores: Array) -> dict[Term, float]:
    totals = np.zeros((len(pairs), scores.shape[1]))
    buffer = np.empty((len(pairs), PIXELS_AT_ONCE), np.float32)
    for start in range(0, len(scores), PIXELS_AT_ONCE):
        single = scores[start : start + PIXELS_AT_ONCE].astype(np.float32)
        pieces = {number: line[start : start + PIXELS_AT_ONCE] for number, line in lines.items()}
        products = buffer[:, : len(single)]
        for row, (first, second) in zip(products, pairs, strict=True):
            np.multiply(pieces[first], pieces[second], out=row)
        totals += products @ single
    return {Term(kind, *pair): z for pair, z in zip(pairs, _z_squared(totals).tolist(), strict=True)}


def _z_squared(products: Array) -> Array:
    return products[:, 0] ** 2 / (np.mean(products[:, 1:] ** 2, axis=1) + 1e-300)


def _combined(z_squared: Array) -> float:
    """One figure for several columns: the best of them, or their excess over chance if that is spread out."""
    return float(max(z_squared.max(), (z_squared.sum() - 1.5 * len(z_squared)) / 2))
