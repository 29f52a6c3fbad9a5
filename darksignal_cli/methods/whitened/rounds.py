"""One round of the search: choose the terms, and then the smoothing. Each step returns a better `Estimate`."""

from collections.abc import Iterable, Set
from dataclasses import dataclass, replace

import numpy as np

from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.methods.whitened.blending import Bar, blend_columns, choose_blends
from darksignal_cli.methods.whitened.estimate import Estimate, Problem
from darksignal_cli.methods.whitened.evidence import Posterior, Regression, marginalised
from darksignal_cli.methods.whitened.projection import gram_of, side_by_side, subtract_product
from darksignal_cli.methods.whitened.response import Bends
from darksignal_cli.methods.whitened.screening import bends_besides, nominate, rivals, significance
from darksignal_cli.methods.whitened.smoothing import BLURS
from darksignal_cli.methods.whitened.terms import Term
from darksignal_cli.methods.whitened.training import Target, train

# The share of `evidence` that a term needs once another has shown that the response bends.
ONCE_BENT = 1 / 3
INDEX_SIGMAS = 4.0
# Smoothing is weighed for templates that look noisy, that bend the response, or whose slope has this z².
ACTIVE_STRENGTH = 4.0
# A term is weighed on smoothed templates if smoothing raises its z² this many times.
STANDS_OUT = 1.3
# A blend has settled once it would move by less than this, or gain less χ² than this for each template.
SETTLED_BLEND, SETTLED_CHI_SQUARED = 0.08, 4.0


@dataclass(frozen=True, eq=False)
class Design:
    """Whitened columns (row, column), their Gram matrix and the slopes taken out of them.

    `kept` are the columns in the fit, and `precisions` are their priors'.
    """

    white: Array
    gram: Array
    slopes: Array
    kept: Index
    precisions: Array


def with_index(problem: Problem, estimate: Estimate) -> Estimate:
    """Offer the linear fit itself as a feature, for responses that bend along no single template."""
    return replace(estimate, smoothed=estimate.smoothed.with_index(_clear_slopes(*problem.template_slopes)))


def choose_terms(problem: Problem, estimate: Estimate, evidence: float) -> tuple[Estimate, Design, Array]:
    """Shortlist new terms, let the evidence choose among them and the kept ones, and fit every coefficient.

    Also gives the scores that made the shortlist.
    """
    smoothed, kept, count = estimate.smoothed, list(estimate.variances), len(estimate.smoothed.axes)
    white, slopes, prior = problem.linearised(smoothed, estimate.bends)
    gram = gram_of(white)

    def choose(terms: list[Term], start: dict[Term, float]) -> tuple[Posterior, Design]:
        thresholds = {term: threshold(term, kept, count, evidence, bent=len(prior) > 0) for term in terms}
        posterior = Regression.of(marginalised(gram, prior), terms, problem.variance).select(start, thresholds)
        columns = 1 + np.r_[: len(prior), len(prior) + posterior.columns]
        return posterior, Design(white, gram, slopes, columns, np.r_[prior, posterior.prior_precision])

    posterior, design = choose(kept, estimate.variances)
    scores = _scores(problem, design)
    found = significance({n: smoothed[n] for n in range(count)}, scores, problem.strengths)
    if nominees := nominate(found, kept):
        columns = side_by_side([term.columns(smoothed) for term in nominees])
        extra, extra_slopes = problem.projection.whiten_with_slopes(columns)
        across = white.T @ extra
        gram = np.block([[gram, across], [across.T, gram_of(extra)]])
        white, slopes = side_by_side([white, extra]), np.concatenate([slopes, extra_slopes], axis=2)
        posterior, design = choose([*kept, *nominees], posterior.variances)
    bends, freedom = _coefficients(problem, estimate, list(posterior.variances), design)
    chosen = replace(estimate, bends=bends, variances=posterior.variances, gains=posterior.gains, significance=found)
    return replace(chosen, term_freedom=posterior.freedom, general_freedom=freedom), design, scores


def threshold(term: Term, kept: Iterable[Term], features: int, evidence: float, *, bent: bool) -> float:
    """A term must add `evidence` to the log evidence, plus the log of how many like it were on offer."""
    share = ONCE_BENT if bent or bends_besides(term, kept) else 1.0
    return share * evidence + float(np.log(rivals(term, kept, features)))


def choose_smoothing(problem: Problem, estimate: Estimate, design: Design, evidence: float) -> Estimate:
    """The estimate with new blends, or with the same `smoothed` if they have settled.

    All scales share their linear slopes here, since a slope that weakens on small scales is the sign of noise.
    """
    smoothed, projection, count = estimate.smoothed, problem.projection, len(estimate.smoothed.direction)
    strong = np.flatnonzero(problem.strengths > ACTIVE_STRENGTH).tolist()
    if not (
        numbers := sorted(
            {*strong, *problem.sample.suspects.blends, *smoothed.blends, *estimate.bends.features} - {count}
        )
    ):
        return estimate
    columns = blend_columns(smoothed, estimate.bends, problem.by_template(estimate.slopes), numbers)
    residual = problem.centred - estimate.bends.values(smoothed)
    white, slopes = projection.whiten_with_slopes(side_by_side([residual[:, None], columns]))
    across, width = (design.white.T @ white)[design.kept], white.shape[1]
    # The residual already balances the terms' priors, so only the sharing of slopes pulls on them.
    across[:, 0] = 0
    gram = np.block([[gram_of(white), across.T], [across, design.gram[np.ix_(design.kept, design.kept)]]])
    gram += projection.gram_of_sharing(np.concatenate([slopes, design.slopes[:, :, design.kept]], axis=2))
    order = np.r_[0, width : len(gram), 1:width]
    gram = marginalised(gram[np.ix_(order, order)], design.precisions)
    bars = {number: _bar(problem, estimate, number, evidence) for number in numbers}
    blends, gains = choose_blends(gram[1:, 1:], gram[1:, 0], bars, smoothed.blends)
    moves = np.ravel([blends.get(n, np.zeros(BLURS)) - smoothed.blends.get(n, 0) for n in numbers])
    slight = np.abs(moves).max() < SETTLED_BLEND or moves @ gram[1:, 1:] @ moves < SETTLED_CHI_SQUARED * len(blends)
    if not slight or blends.keys() != smoothed.blends.keys():
        smoothed = smoothed.with_blends(blends)
    return replace(estimate, smoothed=smoothed, blend_gains=gains)


def hiding_terms(problem: Problem, estimate: Estimate, scores: Array, untried: Set[int], evidence: float) -> set[int]:
    """Those of these noisy templates in which a term has its evidence only once they are smoothed."""
    smoothed, suspects, kept = estimate.smoothed, problem.sample.suspects, estimate.variances
    features = {n: (suspects if n in untried else smoothed)[n] for n in range(len(smoothed.direction))}
    found = significance(features, scores, problem.strengths, among=untried)
    terms = nominate({term: z for term, z in found.items() if z > STANDS_OUT * estimate.significance.get(term, 0)}, [])
    if not terms:
        return set()
    residual = problem.centred - estimate.bends.values(smoothed)
    gram = gram_of(problem.projection.whiten(side_by_side([residual[:, None], *(t.columns(features) for t in terms)])))
    bars = {term: threshold(term, kept, len(smoothed.axes), evidence, bent=False) for term in terms}
    hidden = Regression.of(gram, terms, problem.variance).select({}, bars).variances
    return {number for term in hidden for number in term.features if number in untried}


def _bar(problem: Problem, estimate: Estimate, number: int, evidence: float) -> Bar:
    """Noise that leaves no floor in the template itself is less likely, and needs `evidence` once more.

    Once one template has proved noisy, another's floor is taken for noise unless the evidence is against it.
    """
    smoothed, bends = estimate.smoothed, estimate.bends
    own = {number, len(smoothed.direction)} if smoothed.direction[number] else {number}
    effect = problem.strengths[number] / 2 + sum(gain for term, gain in estimate.gains.items() if own & term.features)
    ceiling = np.inf if any(number in each.inputs for each in bends.general) else float(effect)
    first = evidence + float(np.log(len(smoothed.direction)))
    if number in problem.sample.suspects.blends:
        return Bar(first, -ONCE_BENT * evidence, ceiling)
    return Bar(first + evidence, ONCE_BENT * evidence + evidence, ceiling)


def _coefficients(problem: Problem, estimate: Estimate, terms: list[Term], design: Design) -> tuple[Bends, float]:
    """The best fit of these terms beside the estimate's general term, and that term's degrees of freedom."""
    network, polynomial, freedom = estimate.bends.network, estimate.bends.polynomial, 0.0
    first = network.parameters.size if network else 0
    columns, precisions = design.kept[first:], design.precisions[first:]
    unmix = np.linalg.inv(np.linalg.cholesky(design.gram[np.ix_(columns, columns)] + np.diag(precisions))).T
    pulls = design.gram[0, columns] @ unmix
    if network:
        target = Target(problem.projection, problem.white, design.white[:, columns] @ unmix.astype(np.float32))
        trained = train(target, estimate.smoothed, network, hessians=2)
        network, freedom = (trained.network, trained.freedom) if trained else (None, 0.0)
        followed = problem.projection.whiten(Bends({}, network).values(estimate.smoothed)[:, None])[:, 0]
        pulls = (problem.white - followed) @ target.free
    general = len(polynomial.parameters) if polynomial else 0
    own, *pieces = np.split(unmix @ pulls, np.cumsum([general, *(term.width for term in terms)]))
    if polynomial:
        polynomial = replace(polynomial, parameters=own)
        freedom += float(np.sum(1 - precisions[:general] * np.sum(unmix[:general] ** 2, axis=1)))
    return Bends(dict(zip(terms, pieces, strict=False)), network, polynomial), freedom


def _scores(problem: Problem, design: Design) -> Array:
    """Lᵀ times the data and the probes, each less what the present model would fit of it."""
    white, kept, targets = design.white, design.kept, problem.sample.points.probes.copy()
    problem.projection.remove_linear(targets)
    targets[:, 0] = white[:, 0]
    if len(kept):
        fits = np.zeros((white.shape[1], targets.shape[1]))
        hessian = design.gram[np.ix_(kept, kept)] + np.diag(design.precisions)
        fits[kept] = np.linalg.solve(hessian, (white.T @ targets)[kept])
        subtract_product(targets, white, fits)
    return problem.projection.adjoint(targets)


def _clear_slopes(slopes: Array, covariance: Array) -> Array:
    """The slopes refitted without those that may be noise, which would blur a sharp response along the rest."""
    kept, first_variances = np.ones(len(slopes), bool), np.diag(covariance)
    while kept.sum() > 1:
        variances = np.maximum(np.diag(covariance), 1e-12 * first_variances) + 1e-300
        weakest = np.argmin(np.where(kept, slopes**2 / variances, np.inf))
        if slopes[weakest] ** 2 > INDEX_SIGMAS**2 * variances[weakest]:
            return slopes * kept
        pull = covariance[weakest] / variances[weakest]
        slopes, covariance = slopes - pull * slopes[weakest], covariance - np.outer(pull, covariance[weakest])
        kept[weakest] = False
    # One template alone is a feature already.
    return np.zeros_like(slopes)
