"""Shortlisting terms cheaply, so that only a few are ever whitened.

A column's score is its inner product with LᵀL·residual. The same product with white-noise probes in place of
the residual gives its scatter. This only nominates: the evidence decides.
"""

from collections.abc import Iterable, Set
from itertools import combinations, permutations

import numpy as np
from scipy.sparse import csc_array

from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.terms import BINS, CURVE_DEGREE, POLYNOMIALS, Feature, Term

# Pairs are sought among this many templates, those with the strongest effects of their own.
PAIRED_TEMPLATES = 16
# Triples, and pairs of higher degree, are sought among this many.
JOINT_TEMPLATES = 8
# This many products stay in the processor's cache.
PRODUCTS_AT_ONCE = 32
# A step with fewer pixels on one side would fit a single cluster.
MIN_STEP_PIXELS = 20
# About how many independent places a step could have along one feature.
STEP_PLACES = 30
MAX_COLUMNS = 250
MAX_CORNERS = 10
NOMINEES_PER_KIND = {"product": 6, "curve": 3, "surface": 2, "step": 3, "ripple": 1, "tail": 3, "triple": 2}
MIN_SIGNIFICANCE = {
    "product": 8.0,
    "curve": 9.0,
    "surface": 11.0,
    "step": 15.0,
    "ripple": 16.0,
    "tail": 8.0,
    "triple": 12.0,
}


def bends_besides(term: Term, kept: Iterable[Term]) -> list[Term]:
    """The other kept terms that bend the response. A tail says nothing of the bulk of the pixels."""
    return [each for each in kept if each != term and each.kind != "tail"]


def rivals(term: Term, kept: Iterable[Term], features: int) -> float:
    """How many terms like this one are on offer."""
    # Once a feature is known to matter nonlinearly, its finer shape is no longer one guess among many.
    if term.width > 1 and any(term.features <= each.features for each in bends_besides(term, kept)):
        return 1.0
    pairs = min(features, PAIRED_TEMPLATES) ** 2 / 2
    triples = min(features, PAIRED_TEMPLATES) ** 3 / 6
    offered = {"step": STEP_PLACES * features, "product": pairs + features, "surface": pairs, "triple": triples}
    return offered.get(term.kind, features)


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


def significance(
    features: dict[int, Feature], scores: Array, linear_strength: Array, among: Set[int] | None = None
) -> dict[Term, float]:
    """About the z² of each term on offer. Column 0 of `scores` is from the residual, and the rest from probes.

    `among` keeps only the terms in one of those features.
    """
    found: dict[Term, float] = {}
    ones, pointers = np.ones(len(scores), np.float32), np.arange(len(scores) + 1, dtype=np.int32)
    strength = np.zeros(len(features))
    for feature in among or features:
        own = features[feature].bins
        sums = csc_array((ones, own.astype(np.int32), pointers), shape=(BINS, len(scores))) @ scores
        sums = sums.astype(float)
        smooth = _z_squared(POLYNOMIALS.T @ sums)
        found[Term("curve", feature)] = strength[feature] = _combined(smooth[:CURVE_DEGREE])
        found[Term("ripple", feature)] = _combined(smooth[CURVE_DEGREE:])

        below, counts = np.cumsum(sums, axis=0)[:-1], features[feature].counts
        sides = np.cumsum(counts)[:-1]
        usable = (np.minimum(sides, len(own) - sides) >= MIN_STEP_PIXELS) & (counts[:-1] > 0)
        # Smoothing the scatter keeps the probes' own noise from moving the peak.
        scatter = _running_mean(np.mean(below[:, 1:] ** 2, axis=1), BINS // 8)
        steps = usable * below[:, 0] ** 2 / (np.abs(scatter) + 1e-300)
        found[Term("step", feature, cuts=(int(steps.argmax()) + 1,))] = float(steps.max())

        far_scores = scores[features[feature].far_pixels]
        for start in features[feature].tail_starts:
            products = features[feature].beyond(start) @ far_scores
            found[Term("tail", feature, cuts=(start,))] = float(_z_squared(products[None])[0])

    strongest = np.argsort(-(strength[: len(linear_strength)] + linear_strength)).tolist()
    pairs = list(combinations(sorted(strongest[:PAIRED_TEMPLATES]), 2))
    squares = [(number, number) for number in features]
    joint = sorted(strongest[:JOINT_TEMPLATES])
    places = {number: features[number].place for number in strongest[:PAIRED_TEMPLATES]}
    bowls = {number: POLYNOMIALS[:, 1].take(features[number].bins) for number in joint}
    # A surface is nominated by the best of its lowest few columns.
    offers: list[tuple[Term, tuple[Array, ...]]] = [
        *((Term("product", a, b), (features[a].line, features[b].line)) for a, b in [*squares, *pairs]),
        *((Term("surface", a, b), (places[a], places[b])) for a, b in pairs),
        *((Term("surface", min(a, b), max(a, b)), (places[a], bowls[b])) for a, b in permutations(joint, 2)),
        *((Term("surface", a, b), (bowls[a], bowls[b])) for a, b in combinations(joint, 2)),
        *((Term("triple", a, b, third=c), (places[a], places[b], places[c])) for a, b, c in combinations(joint, 3)),
    ]
    offers = [offer for offer in offers if among is None or among & offer[0].features]
    totals = product_scores([factors for _, factors in offers], scores)
    for (term, _), z_squared in zip(offers, _z_squared(totals).tolist(), strict=True):
        found[term] = max(z_squared, found.get(term, 0.0))
    return found


def product_scores(products: list[tuple[Array, ...]], scores: Array) -> Array:
    """Σ over pixels of each product of maps times each column of `scores`, as (product, column)."""
    totals = np.zeros((len(products), scores.shape[1]))
    buffer = np.empty((PRODUCTS_AT_ONCE, len(scores)), np.float32)
    for start in range(0, len(products), PRODUCTS_AT_ONCE):
        batch = products[start : start + PRODUCTS_AT_ONCE]
        for row, (first, second, *others) in zip(buffer, batch, strict=False):
            np.multiply(first, second, out=row)
            for other in others:
                row *= other
        totals[start : start + len(batch)] = buffer[: len(batch)] @ scores
    return totals


def _running_mean(values: Array, width: int) -> Array:
    return np.convolve(np.pad(values, (width // 2, (width - 1) // 2), "symmetric"), np.ones(width) / width, "valid")


def _z_squared(products: Array) -> Array:
    return products[:, 0] ** 2 / (np.mean(products[:, 1:] ** 2, axis=1) + 1e-300)


def _combined(z_squared: Array) -> float:
    """One figure for several columns: the best of them, or their excess over chance if that is spread out."""
    return float(max(z_squared.max(), (z_squared.sum() - 1.5 * len(z_squared)) / 2))
