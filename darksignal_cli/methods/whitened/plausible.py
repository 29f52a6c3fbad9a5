"""The other responses that the data allow, beside the one that `whitened` settles on.

The fit leaves out every term that falls short of its threshold, and some of those are real. Here each term is in
or out with its posterior odds (George & McCulloch 1993), so the draws differ by what one sky cannot tell. A
polynomial in all the relevant templates is one more such term, and stands for the shapes that are not on offer.
The network is taken as linear in its parameters about their best fit.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.blending import blend_columns
from darksignal_cli.methods.whitened.estimate import Estimate, Problem
from darksignal_cli.methods.whitened.evidence import log_evidence, marginalised
from darksignal_cli.methods.whitened.general import most_relevant, relevance
from darksignal_cli.methods.whitened.polynomial import Polynomial, fit_polynomial
from darksignal_cli.methods.whitened.projection import gram_of, side_by_side
from darksignal_cli.methods.whitened.response import Bends
from darksignal_cli.methods.whitened.screening import MIN_SIGNIFICANCE, bends_besides, rivals
from darksignal_cli.methods.whitened.templates import Smoothed
from darksignal_cli.methods.whitened.terms import Term

# How many terms of each kind to expect, before any is found.
TERMS_PER_KIND = 0.25
# The prior odds of the polynomial, where the response is known to bend.
ODDS_ONCE_BENT = 4.0
WARM_UP_SWEEPS = 16
SWEEPS_PER_DRAW = 2
# A term's prior variance is log-uniform over these shares of the data's.
RELATIVE_VARIANCES = np.geomspace(1e-4, 1, 13)
CANDIDATE_COLUMNS = 160
POLYNOMIAL_COLUMNS = 80
# The prior precision of a blend's weights about their fit. They lie between 0 and 1.
BLEND_PRECISION = 25.0
# Where the model is only an approximation to the truth, its likelihood is too sharp, and is raised to the power
# 1 / (1 + these). They are set on mocks so that the true leftover power is a typical draw's: for the polynomial's and
# the network's shares of the fit, and for a bend in a noisy template.
DOUBTS = {"polynomial": 1.3, "network": 0.3, "noise": 2.5}


@dataclass(frozen=True, eq=False)
class Plausible:
    """Draws of the bends, as offset + [general, extra, terms]·`coefficients` (column, draw)."""

    general: Bends
    extra: Polynomial
    terms: tuple[Term, ...]
    coefficients: Array

    @classmethod
    def draw(cls, problem: Problem, estimate: Estimate, count: int, rng: np.random.Generator) -> Self:
        smoothed, terms, network = estimate.smoothed, _candidates(estimate), estimate.bends.network
        general = replace(estimate.bends, terms={})
        white, _, prior = problem.linearised(smoothed, general)
        extra = Polynomial.on(smoothed, most_relevant(relevance(problem, estimate)), problem.variance)
        # The blends are not known exactly either, which loosens the terms that they trade against.
        blends = blend_columns(smoothed, estimate.bends, problem.by_template(estimate.slopes), list(smoothed.blends))
        columns = side_by_side([blends, *(term.columns(smoothed) for term in terms), extra.columns(smoothed)])
        gram = gram_of(side_by_side([white, problem.projection.whiten(columns)]))
        fixed = np.r_[prior, np.full(blends.shape[1], BLEND_PRECISION)]
        first = len(gram) - len(extra.parameters)
        bent = bool(general.general or any(term.kind != "tail" for term in estimate.variances))
        if bent:
            extra = _suited(extra, gram, fixed, estimate, first, problem.variance)
        chosen = np.sort(np.argsort(extra.precisions, kind="stable")[:POLYNOMIAL_COLUMNS])
        extra = extra.only(chosen)

        # With unit total variance, the polynomial takes the same prior as any other term.
        spread = np.r_[np.ones(first), (extra.precisions * np.sum(1 / extra.precisions)) ** -0.5]
        order = np.r_[:first, first + chosen]
        gram = gram[np.ix_(order, order)] * np.outer(spread, spread)
        odds = [*(_odds(term, estimate) for term in terms), ODDS_ONCE_BENT if bent else TERMS_PER_KIND]
        gram /= 1 + _doubt(estimate)
        sweeps = gibbs(marginalised(gram, fixed), [*(t.width for t in terms), len(chosen)], odds, problem.variance, rng)
        stop = WARM_UP_SWEEPS + count * SWEEPS_PER_DRAW
        switched = np.array(list(islice(sweeps, WARM_UP_SWEEPS, stop, SWEEPS_PER_DRAW))).T

        own, rest = slice(1, 1 + len(fixed)), slice(1 + len(fixed), None)
        pulls = gram[own, :1] - gram[own, rest] @ switched
        always = _gaussian(gram[own, own] + np.diag(fixed), pulls, rng)[: len(prior)]
        if network:
            always[: network.parameters.size] -= network.parameters.reshape(-1, 1)
        return cls(general, extra, tuple(terms), np.vstack([always, switched * spread[rest, None]]))

    def values(self, smoothed: Smoothed, draws: slice) -> Array:
        """These draws on some pixels, as (draw, pixel)."""
        parts = [*self.general.general, *self.terms, self.extra]
        widths = [part.width if isinstance(part, Term) else part.parameters.size for part in parts]
        split = np.split(self.coefficients[:, draws].T.astype(np.float32), np.cumsum(widths)[:-1], axis=1)
        used = [(part, own) for part, own in zip(parts, split, strict=True) if own.any()]
        values = np.zeros((len(split[0]), len(smoothed)), np.float32)
        if not used:
            return values
        needed = set().union(*(part.features if isinstance(part, Term) else part.inputs for part, _ in used))
        coefficients = np.hstack([own for _, own in used])
        for rows, features in smoothed.pieces(needed):
            values[:, rows] = coefficients @ np.concatenate([part.columns(features).T for part, _ in used])
        if self.general.network:
            values += Bends({}, self.general.network).values(smoothed).astype(np.float32)
        return values


def gibbs(
    gram: Array, widths: Sequence[int], odds: Sequence[float], variance: float, rng: np.random.Generator
) -> Iterator[Array]:
    """Draws of the coefficients, from the Gram matrix of [data, groups of columns with these widths and odds].

    Each sweep draws every group's variance, zero included, given the other groups, and then all the coefficients.
    """
    overlap, gram, variances = gram[1:, 0], gram[1:, 1:], np.r_[0, RELATIVE_VARIANCES] * variance
    groups = [slice(stop - width, stop) for width, stop in zip(widths, np.cumsum(widths), strict=True)]
    solved = (np.linalg.eigh(gram[own, own]) for own in groups)
    spectra = [(np.maximum(strengths, 0), directions) for strengths, directions in solved]
    # For each group: the posterior variances (prior variance, direction), and the log odds at a score of zero.
    spreads = [variances[:, None] / (1 + variances[:, None] * strengths) for strengths, _ in spectra]
    log_odds = [
        log_evidence(variances, strengths, 0 * strengths) + (variances > 0) * np.log(own / len(RELATIVE_VARIANCES))
        for (strengths, _), own in zip(spectra, odds, strict=True)
    ]
    coefficients, prior = np.zeros(len(gram)), np.zeros(len(gram))
    while True:
        lots = rng.gumbel(size=(len(groups), len(variances)))
        for own, (_, directions), spread, base, lot in zip(groups, spectra, spreads, log_odds, lots, strict=True):
            coefficients[own] = 0
            score = (overlap[own] - gram[own] @ coefficients) @ directions
            choice = np.argmax(base + spread @ score**2 / 2 + lot)
            prior[own] = variances[choice]
            if choice:
                coefficients[own] = directions @ rng.normal(spread[choice] * score, np.sqrt(spread[choice]))
        # Terms that resemble each other can only move together.
        if len(present := np.flatnonzero(prior)):
            hessian = gram[np.ix_(present, present)] + np.diag(1 / prior[present])
            coefficients[present] = _gaussian(hessian, overlap[present], rng)
        yield coefficients.copy()


def _gaussian(precision: Array, pulls: Array, rng: np.random.Generator) -> Array:
    """A draw for each column of `pulls`, with mean precision⁻¹·pulls."""
    factor = cho_factor(precision, check_finite=False)
    scatter = solve_triangular(factor[0], rng.standard_normal(pulls.shape), check_finite=False)
    return cho_solve(factor, pulls, check_finite=False) + scatter


def _suited(
    polynomial: Polynomial, gram: Array, fixed: Array, estimate: Estimate, first: int, variance: float
) -> Polynomial:
    """The polynomial with the prior that suits what the fit leaves. Its columns start at `first`."""
    kept = np.r_[fixed, *(np.full(term.width, 1 / own) for term, own in estimate.variances.items())]
    order = np.r_[: 1 + len(kept), first : len(gram)]
    return fit_polynomial(polynomial, marginalised(gram[np.ix_(order, order)], kept), variance)[0]


def _doubt(estimate: Estimate) -> float:
    smoothed, bent = estimate.smoothed, estimate.bends.features
    if len(smoothed.direction) in bent:
        bent |= set(np.flatnonzero(smoothed.direction).tolist())
    general = sum(DOUBTS[kind] * share for kind, share in estimate.shares.items())
    return max(general, DOUBTS["noise"] * bool(bent & smoothed.blends.keys()))


def _odds(term: Term, estimate: Estimate) -> float:
    # A response that bends in several known ways is likely to bend in more.
    known = len(bends_besides(term, estimate.variances)) + 2 * len(estimate.bends.general)
    return min(TERMS_PER_KIND * (1 + known) / rivals(term, estimate.variances, len(estimate.smoothed.axes)), 1)


def _candidates(estimate: Estimate) -> list[Term]:
    """The kept terms, and then the most promising that there is room for."""
    kept, features = estimate.variances, len(estimate.smoothed.axes)
    terms, room = list(kept), CANDIDATE_COLUMNS

    def promise(term: Term) -> float:
        return estimate.significance[term] / MIN_SIGNIFICANCE[term.kind] + (rivals(term, kept, features) == 1)

    for term in sorted(estimate.significance, key=promise, reverse=True):
        if term not in kept and term.width <= room:
            terms.append(term)
            room -= term.width
    return terms
