"""The other responses that the data allow, beside the one that `whitened` settles on.

The fit leaves out every term that falls short of its threshold, and some of those are real. Here each term is in
or out with its posterior odds (George & McCulloch 1993), so the draws differ by what one sky cannot tell.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.linalg import solve_triangular

from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.evidence import Regression, log_evidence
from darksignal_cli.methods.whitened.fit import Fit
from darksignal_cli.methods.whitened.screening import MAX_COLUMNS, MIN_SIGNIFICANCE, bends_besides, rivals
from darksignal_cli.methods.whitened.terms import Term

# How many terms of each kind to expect, before any is found.
TERMS_PER_KIND = 0.25
WARM_UP_SWEEPS = 24
SWEEPS_PER_DRAW = 2
# A term's prior variance is log-uniform over these shares of the data's.
RELATIVE_VARIANCES = np.geomspace(1e-4, 1, 13)
# On a large map, only the most significant terms are weighed: about this many values, and at least these columns.
MAX_VALUES = 6e7
FEWEST_COLUMNS = 40


def plausible_terms(fit: Fit, count: int, rng: np.random.Generator) -> list[dict[Term, Array]]:
    """Draws of the nonlinear terms and their coefficients, for `Fit.with_linear_terms`."""
    terms = _candidates(fit)
    white = fit.whitened(terms, fit.values)
    problem = Regression.of(white.T @ white, terms, fit.train.footprint.span.variance(fit.values) + 1e-300)
    odds = {}
    for term in terms:
        # A response that bends in several known ways is likely to bend in more.
        expected = TERMS_PER_KIND * (1 + len(bends_besides(term, fit.kept)))
        odds[term] = min(expected / rivals(term, fit.kept, len(fit.features)), 1)
    stop = WARM_UP_SWEEPS + count * SWEEPS_PER_DRAW
    return list(islice(_gibbs(problem, odds, rng), WARM_UP_SWEEPS, stop, SWEEPS_PER_DRAW))


def _candidates(fit: Fit) -> list[Term]:
    """The kept terms, and then the most promising that there is room for."""
    terms, room = list(fit.kept), np.clip(MAX_VALUES / len(fit.train), FEWEST_COLUMNS, MAX_COLUMNS)

    def promise(term: Term) -> float:
        return fit.significance[term] / MIN_SIGNIFICANCE[term.kind] + (rivals(term, fit.kept, len(fit.features)) == 1)

    for term in sorted(fit.significance, key=promise, reverse=True):
        if term not in fit.kept and term.width <= room:
            terms.append(term)
            room -= term.width
    return terms


def _gibbs(problem: Regression, odds: dict[Term, float], rng: np.random.Generator) -> Iterator[dict[Term, Array]]:
    """Each sweep draws every term's variance, zero included, given the other terms, and then all coefficients."""
    gram, variances = problem.gram, np.r_[0, RELATIVE_VARIANCES] * problem.data_variance
    spectra = {term: np.linalg.eigh(gram[own, own]) for term, own in problem.slices.items()}
    coefficients = np.zeros(len(gram))
    while True:
        present: dict[Term, float] = {}
        for term, own in problem.slices.items():
            strengths, directions = np.maximum(spectra[term][0], 0), spectra[term][1]
            coefficients[own] = 0
            score = (problem.overlap[own] - gram[own] @ coefficients) @ directions
            gains = log_evidence(variances, strengths, score)
            gains[1:] += np.log(odds[term] / len(RELATIVE_VARIANCES))
            if variance := variances[np.argmax(gains + rng.gumbel(size=len(gains)))]:
                present[term], spread = variance, variance / (1 + variance * strengths)
                coefficients[own] = directions @ rng.normal(spread * score, np.sqrt(spread))
        # Terms that resemble each other can only move together.
        joint = problem.posterior(present)
        root = np.linalg.cholesky(gram[np.ix_(joint.columns, joint.columns)] + np.diag(joint.prior_precision))
        coefficients[joint.columns] = joint.mean + solve_triangular(root.T, rng.standard_normal(len(root)))
        yield {term: coefficients[problem.slices[term]].copy() for term in present}
