"""Splitting weights into a small, smooth function of the templates and a remainder."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from darksignal_cli.core.span import Span
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.method import Method
from darksignal_cli.methods.whitened.prepared import prepare
from darksignal_cli.methods.whitened.terms import Term
from darksignal_cli.simulation.responses import standardised_templates

LINKS: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "F": (np.positive, np.positive),
    "1/F": (np.reciprocal, np.reciprocal),
    "log F": (np.log, np.exp),
}
# A basis that leaves less than this share of the weights' variance needs no larger one after it.
NEGLIGIBLE = 1e-3
MAX_COLUMNS = 250
MAX_ELEMENTS = 6e7
EMULATED_PIXELS = 40_000
# Trees that have learnt a function of the templates predict its pixel-to-pixel detail with this correlation.
# Trees that only use smooth templates as coordinates do not.
FOLLOWS_TEMPLATES = 0.25

RemainderKind = Literal["negligible", "flexible", "unexplained"]


@dataclass(frozen=True, eq=False)
class SmoothPart:
    basis: str
    link: str
    span: Span
    remainder: Array
    """weights / smooth weights − 1."""
    explained: float


def smooth_part(footprint: Footprint, weights: Array) -> SmoothPart:
    """The smallest basis that explains the weights, or else the largest, in the link that fits best."""
    variance = footprint.span.variance(np.log(weights)) + 1e-24
    for basis, span in _bases(footprint):
        fits = []
        for link, (forward, inverse) in LINKS.items():
            target = forward(1 / weights)
            # Keeping the fit within the weights' own range follows their floor or clip, and keeps it positive.
            fitted = np.clip(span.weights @ target + span.project(target), target.min(), target.max())
            remainder = weights * inverse(fitted) - 1
            fits.append(SmoothPart(basis, link, span, remainder, 1 - span.variance(np.log1p(remainder)) / variance))
        best = max(fits, key=lambda fit: fit.explained)
        if best.explained > 1 - NEGLIGIBLE:
            break
    return best


def remainder_kind(footprint: Footprint, part: SmoothPart, seed: int) -> tuple[RemainderKind, float | None]:
    """Whether the remainder is a flexible function of these templates, with the correlation that decides it."""
    if part.explained > 1 - NEGLIGIBLE:
        return "negligible", None
    codes, rng = footprint.geometry.quadtree, np.random.default_rng(seed)
    # Whole 2 × 2 cells are held out, so that the detail within them is new to the trees.
    cells = np.unique(codes >> 2, return_inverse=True)[1]
    lot = rng.random(cells.max() + 1)[cells] * max(len(cells) / EMULATED_PIXELS, 1)
    train, test = np.flatnonzero(lot < 0.7), np.flatnonzero((lot >= 0.7) & (lot < 1))
    remainder = np.clip(part.remainder, *np.quantile(part.remainder, [0.002, 0.998]))
    survey = Survey(footprint, remainder, multiplicative=False).subset(train)
    predicted = Method("gbm", {"trees": 150}).predict(survey, footprint.subset(test), seed)
    groups = np.unique(cells[test], return_inverse=True)[1]
    real, emulated = (
        each - (np.bincount(groups, each) / np.bincount(groups))[groups] for each in (remainder[test], predicted)
    )
    correlation = float(real @ emulated / (np.linalg.norm(real) * np.linalg.norm(emulated) + 1e-300))
    return "flexible" if correlation > FOLLOWS_TEMPLATES else "unexplained", correlation


def _bases(footprint: Footprint) -> Iterator[tuple[str, Span]]:
    yield "linear", footprint.span
    standard = standardised_templates(footprint)
    count, features = standard.shape[1], prepare(footprint).features
    room = min(MAX_COLUMNS, MAX_ELEMENTS / len(footprint), len(footprint) / 20)
    pairs = list(combinations(range(count), 2))
    additions: dict[str, tuple[int, Callable[[], list[Array]]]] = {
        "squares": (count, lambda: [standard**2]),
        "products": (len(pairs), lambda: [(standard[:, i] * standard[:, j])[:, None] for i, j in pairs]),
        "curves": (count * Term("curve", 0).width, lambda: [Term("curve", i).columns(features) for i in range(count)]),
    }
    columns, names = standard, ["linear"]
    for name, (width, build) in additions.items():
        if 0 < width <= room - columns.shape[1]:
            columns, names = np.hstack([columns, *build()]), [*names, name]
            yield " + ".join(names), Span.of(columns, footprint.weights)
