"""The general terms as rivals to the chosen ones, and the average of rivals that fit about as well."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.estimate import Estimate, Problem
from darksignal_cli.methods.whitened.evidence import Regression
from darksignal_cli.methods.whitened.polynomial import IDLE_COLUMN, Polynomial, fit_polynomial
from darksignal_cli.methods.whitened.projection import gram_of
from darksignal_cli.methods.whitened.response import Bends
from darksignal_cli.methods.whitened.screening import rivals
from darksignal_cli.methods.whitened.terms import Term
from darksignal_cli.methods.whitened.training import Target, seed_network, train

MAX_INPUTS = 8
# Where no term is kept, the polynomial is tried if the products on offer have this mean z². By chance it is 1.2.
HINT = 3.0
# The shares that a rival can have in the average. A smaller one would not repay its cost.
SHARES = (0, 1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 1)


@dataclass(frozen=True, eq=False)
class Rival:
    estimate: Estimate
    log_evidence: float
    """Over that of the linear terms and the tails alone."""


def worth_trying(estimate: Estimate) -> bool:
    products = [z for term, z in estimate.significance.items() if term.kind == "product"]
    return any(term.kind != "tail" for term in estimate.variances) or float(np.mean(products)) > HINT


def relevance(problem: Problem, estimate: Estimate) -> Array:
    """How likely each template is to bend the response, from 0 to about 1."""
    smoothed, count = estimate.smoothed, len(estimate.smoothed.direction)
    in_index = np.square([slope * smoothed.axes[number].spread for number, slope in enumerate(smoothed.direction)])
    shares = np.vstack([np.eye(count), in_index / (in_index.sum() + 1e-300)])
    gains = np.zeros(count)
    for term, gain in (estimate.significance | {term: 20 + 2 * g for term, g in estimate.gains.items()}).items():
        gains = np.maximum(gains, gain * shares[list(term.features)].max(axis=0))
    for general in estimate.bends.general:
        gains[list(general.inputs)] += gains.max()
    return np.sqrt(gains / (gains.max() + 1e-300)) + 0.3 * np.sqrt(problem.strengths / (problem.strengths.max() + 10))


def most_relevant(relevance: Array) -> tuple[int, ...]:
    return tuple(sorted(np.argsort(-relevance)[:MAX_INPUTS].tolist()))


def rivals_to(problem: Problem, estimate: Estimate, evidence: float) -> Iterator[Rival]:
    """The estimate, and the polynomial and the network in place of its terms, where they have `evidence`.

    Tails stay in all three, since no general term follows a few extreme pixels.
    """
    smoothed, projection = estimate.smoothed, problem.projection
    tails = {term: variance for term, variance in estimate.variances.items() if term.kind == "tail"}
    regression = Regression.of(gram_of(problem.linearised(smoothed, estimate.bends)[0]), list(estimate.variances), 1)
    own = regression.log_evidence(estimate.variances) - regression.log_evidence(tails) - _search_cost(estimate)
    found = [Rival(estimate, own)]
    yield found[0]

    bare = replace(estimate, bends=Bends({term: estimate.bends.terms[term] for term in tails}), variances=tails)
    posterior = regression.posterior(tails)
    free = problem.linearised(smoothed, bare.bends)[0][:, 1:] @ np.linalg.cholesky(posterior.covariance)
    target = Target(projection, problem.white, free.astype(np.float32))

    # The polynomial can follow so many shapes that, as the only sign of a bend, it needs twice the evidence.
    bar = evidence if len(tails) < len(estimate.variances) else 2 * evidence

    def add(general: Bends, log_evidence: float, freedom: float) -> Iterator[Rival]:
        if log_evidence > bar:
            left = problem.white - projection.whiten(general.values(smoothed)[:, None])[:, 0]
            mean = np.linalg.cholesky(posterior.covariance) @ (left @ target.free)
            bends = replace(general, terms=dict(zip(tails, mean[:, None], strict=True)))
            rival = replace(bare, bends=bends, general_freedom=freedom, term_freedom=len(tails))
            gains = {general.general[0].kind: log_evidence}
            found.append(
                Rival(replace(rival, general_gains=gains, shares=dict.fromkeys(gains, 1.0)), log_evidence - evidence)
            )
            yield found[-1]

    weights = relevance(problem, estimate)
    inputs = most_relevant(weights)
    polynomial = Polynomial.on(smoothed, inputs, problem.variance)
    gram = target.gram(problem.linearised(smoothed, Bends(polynomial=polynomial))[0])
    polynomial, log_evidence, freedom = fit_polynomial(polynomial, gram, problem.variance)
    yield from add(
        Bends(polynomial=polynomial.only(np.flatnonzero(freedom > IDLE_COLUMN))), log_evidence, freedom.sum()
    )
    if len(found) > 1 or len(tails) < len(estimate.variances):
        seed = seed_network(target, smoothed, inputs, weights[list(inputs)] ** 2 + 0.01)
        if trained := train(target, smoothed, seed, to_beat=max(rival.log_evidence for rival in found)):
            yield from add(Bends(network=trained.network), trained.log_evidence, trained.freedom)


def averaged(problem: Problem, best: Estimate, others: list[Estimate]) -> Estimate:
    """The average with the least Mallows criterion (Hansen 2007), χ²(Σ wₘ fₘ) + 2 Σ wₘ kₘ.

    k counts a rival's degrees of freedom, and for chosen terms also the search for them.
    """
    every, smoothed = [best, *others], best.smoothed
    residuals = np.column_stack([problem.centred - each.bends.values(smoothed) for each in every])
    white = problem.projection.whiten(residuals).astype(float)
    charges = np.array([each.general_freedom + each.term_freedom + _search_cost(each) for each in every])
    grid = np.array([own for own in product(SHARES, repeat=len(every)) if np.isclose(sum(own), 1)])
    shares = grid[np.argmin(np.sum(grid @ (white.T @ white) * grid, axis=1) + 2 * grid @ charges)]
    terms: dict[Term, Array] = {}
    variances: dict[Term, float] = {}
    gains: dict[Term, float] = {}
    network = polynomial = None
    for share, each in zip(shares.tolist(), every, strict=True):
        if share:
            for term, coefficients in each.bends.terms.items():
                terms[term] = terms.get(term, 0) + share * coefficients
                variances[term] = variances.get(term, 0) + share * each.variances[term]
                gains.setdefault(term, each.gains[term])
            network = each.bends.network.scaled(share) if each.bends.network else network
            polynomial = each.bends.polynomial.scaled(share) if each.bends.polynomial else polynomial
    freedom = float(shares @ [each.general_freedom for each in every])
    general_gains = {kind: gain for each in every for kind, gain in each.general_gains.items()}
    mixed = replace(best, bends=Bends(terms, network, polynomial), variances=variances, gains=gains)
    by_kind = {kind: float(share) for share, each in zip(shares, every, strict=True) for kind in each.shares}
    return replace(mixed, general_gains=general_gains, shares=by_kind, general_freedom=freedom)


def _search_cost(estimate: Estimate) -> float:
    """−log of the prior chance of picking these terms."""
    terms = [term for term in estimate.variances if term.kind != "tail"]
    features = len(estimate.smoothed.axes)
    return float(sum(np.log(rivals(term, terms[:place], features)) + 1 for place, term in enumerate(terms)))
