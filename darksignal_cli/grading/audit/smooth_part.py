"""Splitting weights into a small, smooth function of the templates and a remainder."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from darksignal_cli.core.span import Span, row_pieces
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.methods.method import Method
from darksignal_cli.methods.whitened.prepared import templates_of
from darksignal_cli.methods.whitened.terms import Term
from darksignal_cli.mocks.responses import standardised_templates

LINKS: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "F": (np.positive, np.positive),
    "1/F": (np.reciprocal, np.reciprocal),
    "log F": (np.log, np.exp),
}
# A remainder with less than this share of the weights' variance needs no explaining.
NEGLIGIBLE = 1e-3
MAX_COLUMNS = 250
MAX_ELEMENTS = 6e7
EMULATED_PIXELS = 40_000
# Trees that learn a function of the templates predict its pixel-to-pixel detail with a correlation above the
# second figure. Using them only as coordinates gives less than the first. A missing template that resembles a
# supplied one lies between.
FOLLOWS_TEMPLATES = (0.25, 0.45)
# The templates' own detail gives 0.7 for weights fitted to smoothed CatWISE templates, and below 0.5 if one is missing.
FOLLOWS_DETAIL = 0.6

RemainderKind = Literal["negligible", "flexible", "smoothed", "unclear", "unexplained"]


@dataclass(frozen=True, eq=False)
class SmoothPart:
    basis: str
    link: str
    span: Span
    remainder: Array
    """weights / smooth weights − 1."""
    explained: float


def smooth_part(footprint: Footprint, weights: Array) -> SmoothPart:
    """The linear terms, and if they do not explain the weights, the fewest other terms that nearly do."""
    linear = _best_link("linear", footprint.span, weights)
    if linear.explained > 1 - NEGLIGIBLE or not (terms := _offered_terms(footprint)):
        return linear
    standard = standardised_templates(footprint)
    offered = {
        term: term.columns(templates_of(footprint))
        if term.kind == "curve"
        else standard[:, [term.feature]] * standard[:, [term.other]]
        for term in terms
    }
    columns = np.hstack([standard, *offered.values()])
    stops = np.cumsum([standard.shape[1], *(each.shape[1] for each in offered.values())])
    groups: dict[Term, Index] = dict(zip(offered, map(np.arange, stops[:-1], stops[1:]), strict=True))
    # Each of these is as large as the templates, or larger, and together they would set the audit's peak memory.
    del standard, offered
    whole = Span.of(columns, footprint.coverage)
    link = _best_link("", whole, weights).link
    # In the coordinates of the whole basis, the search is a small problem.
    coordinates = np.zeros((whole.rank, columns.shape[1]))
    for rows in row_pieces(columns):
        coordinates += whole.basis[rows].T @ (columns[rows] * whole.coverage[rows, None])
    target = LINKS[link][0](1 / weights)
    allowance = NEGLIGIBLE / 2 * whole.variance(target)
    chosen = _fewest_groups(coordinates, whole.coefficients(target), stops[0], groups, allowance)
    del whole
    kept = np.concatenate([np.arange(stops[0]), *(groups[term] for term in chosen)])
    kinds = Counter(term.kind for term in chosen)
    name = " + ".join(["linear", *(f"{count} {kind}{'s' * (count > 1)}" for kind, count in kinds.items())])
    columns = columns[:, kept]
    return _best_link(name, Span.of(columns, footprint.coverage), weights)


def remainder_kind(footprint: Footprint, part: SmoothPart, seed: int) -> tuple[RemainderKind, float | None]:
    """Whether the remainder is a flexible function of these templates, with the correlation that decides it."""
    if part.explained > 1 - NEGLIGIBLE:
        return "negligible", None
    codes, rng = footprint.geometry.quadtree, np.random.default_rng(seed)
    # Whole 2 × 2 cells are held out, so that the detail within them is new to the trees.
    cells = np.unique(codes >> 2, return_inverse=True)[1]
    lot = rng.random(cells.max() + 1)[cells] * max(len(cells) / EMULATED_PIXELS, 1)
    rows = np.flatnonzero(lot < 1)
    train, test = np.flatnonzero(lot[rows] < 0.7), np.flatnonzero(lot[rows] >= 0.7)
    sample, groups = footprint.subset(rows), np.unique(cells[rows], return_inverse=True)[1]

    def detail(values: Array, cell: Index) -> Array:
        return values - (np.bincount(cell, values) / np.maximum(np.bincount(cell), 1))[cell]

    remainder = _trimmed(part.remainder[rows])
    # Weights that follow a smoothed template differ from the raw one by its detail, which is no sign of another.
    details = np.column_stack([detail(_trimmed(column), groups) for column in sample.templates.T])
    smoothing = details @ np.linalg.lstsq(details[train], remainder[train])[0]

    def agreement(real: Array, predicted: Array) -> float:
        real, predicted = (detail(each, groups[test]) for each in (real, predicted))
        return float(real @ predicted / (np.linalg.norm(real) * np.linalg.norm(predicted) + 1e-300))

    if (correlation := agreement(remainder[test], smoothing[test])) > FOLLOWS_DETAIL:
        # That detail hides whether any template is missing too.
        return "smoothed", correlation
    survey = Survey(sample, remainder - smoothing, multiplicative=False)
    predicted = Method("gbm", {"trees": 150}).predict(survey.subset(train), sample.subset(test), seed)
    correlation, (low, high) = agreement(survey.values[test], predicted), FOLLOWS_TEMPLATES
    return "flexible" if correlation > high else "unclear" if correlation > low else "unexplained", correlation


def _trimmed(values: Array) -> Array:
    return np.clip(values, *np.quantile(values, [0.002, 0.998]))


def _best_link(basis: str, span: Span, weights: Array) -> SmoothPart:
    variance, fits = span.variance(np.log(weights)) + 1e-24, []
    for link, (forward, inverse) in LINKS.items():
        target = forward(1 / weights)
        # Keeping the fit within the weights' own range follows their floor or clip, and keeps it positive.
        fitted = np.clip(span.coverage @ target + span.project(target), target.min(), target.max())
        remainder = weights * inverse(fitted) - 1
        fits.append(SmoothPart(basis, link, span, remainder, 1 - span.variance(np.log1p(remainder)) / variance))
    return max(fits, key=lambda fit: fit.explained)


def _offered_terms(footprint: Footprint) -> list[Term]:
    """Squares, then products, then curves, for as many of those kinds as there is room for."""
    numbers, terms = range(len(footprint.template_names)), []
    room = min(MAX_COLUMNS, MAX_ELEMENTS / len(footprint), len(footprint) / 20) - len(numbers)
    squares, curves = [Term("product", i, i) for i in numbers], [Term("curve", i) for i in numbers]
    for kind in (squares, [Term("product", *pair) for pair in combinations(numbers, 2)], curves):
        if (width := sum(term.width for term in kind)) <= room:
            room -= width
            terms += kind
    return terms


def _fewest_groups(
    coordinates: Array, target: Array, linear: int, groups: dict[Term, Index], allowance: float
) -> list[Term]:
    """Greedily add the group that explains most for its size, until the rest could add less than `allowance`."""
    chosen: list[Term] = []
    rest = np.column_stack([coordinates, target])
    newest: Index = np.arange(linear)
    while True:
        basis = _orthonormal(rest[:, newest])
        rest -= basis @ (basis.T @ rest)
        if rest[:, -1] @ rest[:, -1] <= allowance or len(chosen) == len(groups):
            return chosen
        gains = {
            term: np.sum((rest[:, -1] @ _orthonormal(rest[:, own])) ** 2) / np.sqrt(len(own))
            for term, own in groups.items()
            if term not in chosen
        }
        chosen.append(max(gains, key=gains.__getitem__))
        newest = groups[chosen[-1]]


def _orthonormal(columns: Array) -> Array:
    directions, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return directions[:, sizes > 1e-7]
