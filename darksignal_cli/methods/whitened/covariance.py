"""The errors of a fit's coefficients, given the terms and the smoothing that it kept."""

import numpy as np

from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.estimate import Estimate, Problem, linear_terms
from darksignal_cli.methods.whitened.projection import gram_of, side_by_side


def coefficient_covariance(problem: Problem, estimate: Estimate) -> tuple[Array, Array]:
    """Over [the slopes, the columns J of the bends], and each coefficient's degrees of freedom.

    The bends have their posterior covariance Σ = (JᵀC⁻¹J + Λ)⁻¹. The slopes are b = A (y − J θ), for the
    least-squares operator A. So they answer to θ through −A J, and to signal and noise through A C Aᵀ.
    """
    smoothed, bends = estimate.smoothed, estimate.bends
    linear = linear_terms(problem.sample.span, problem.weighted, smoothed)
    count = len(linear.inverse)
    own = [np.full(term.width, 1 / estimate.variances[term]) for term in bends.terms]
    precisions = np.concatenate([bends.precisions, *own])
    covariance, freedom = np.zeros((count, count)), np.empty(0)
    if len(precisions):
        columns = side_by_side(bends.jacobian(smoothed))
        posterior = np.linalg.inv(gram_of(problem.projection.whiten(columns)) + np.diag(precisions))
        response = np.vstack([-linear.fit_columns(columns), np.eye(len(precisions))])
        covariance, freedom = response @ posterior @ response.T, 1 - precisions * np.diag(posterior)
    covariance[:count, :count] += chance_covariance(problem, estimate)
    return covariance, np.r_[np.ones(count), freedom]


def chance_covariance(problem: Problem, estimate: Estimate) -> Array:
    """A C Aᵀ: the covariance of the slopes that signal and noise give by chance."""
    span, points, scale = problem.sample.span, problem.sample.points, problem.weighted.scale
    linear = linear_terms(span, problem.weighted, estimate.smoothed)
    sums = linear.weighted_columns() / scale[:, None]
    sums -= np.outer(span.coverage / scale, scale @ sums)
    residuals = points.runs((problem.weighted.values - estimate.fitted) * scale)
    runs = zip(points.pyramids, residuals, points.runs(sums), strict=True)
    return (
        linear.inverse
        @ np.sum([pyramid.whitener(own).covariance(run) for pyramid, own, run in runs], axis=0)
        @ linear.inverse
    )
