"""A check on smoothing: the sign of a template that counts the galaxies themselves.

Noise can only weaken a slope on small scales, and smoothing restores it. A slope that is then steeper on small
scales than on the largest is following signal. Smoothing would help the fit to follow it further, by cleaning that
template and those that it is measured against.
"""

import numpy as np

from darksignal_cli.methods.whitened.estimate import Estimate, Problem

# On mocks with noisy templates and no signal in them, the steepening stays below 2.5σ. A shape that the chosen
# terms miss can exceed that, so it must not vanish once the general terms have had their turn.
SUSPECTED_SIGMAS, CONFIRMED_SIGMAS = 3.0, 2.0
# A bend with less log evidence than this is too weak to mimic it, so the polynomial's turn is enough.
GENTLE_BEND = 100.0
# A weaker slope than this takes too little signal to matter.
SLOPE_SIGMAS = 5.0
# The largest scales are the coarsest levels with this many rows for each template. The next level must agree.
ROWS_PER_TEMPLATE = 15


def steepening(problem: Problem, estimate: Estimate, sigmas: float) -> set[int]:
    """The templates whose slope is this many σ steeper on small scales than on large ones."""
    projection, span = problem.projection, problem.sample.span
    values = span.centre(problem.weighted.values - estimate.bends.values(estimate.smoothed))
    white = np.hstack([projection.apply(values[:, None]), projection.linear[:, 1:]], dtype=float)
    splits = [start for start in projection.level_starts[1:] if len(white) - start >= ROWS_PER_TEMPLATE * span.rank]
    steeper = np.full(len(span.rotation), len(splits) >= 2)
    for split in splits[-2:]:
        slopes, variances = [], []
        for rows in np.split(white, [split]):
            gram = rows.T @ rows
            covariance = np.linalg.pinv(gram[1:, 1:], 1e-10, hermitian=True)
            slopes.append(span.rotation @ covariance @ gram[1:, 0])
            variances.append(np.diag(span.rotation @ covariance @ span.rotation.T))
        steeper &= np.sign(slopes[0]) * (slopes[0] - slopes[1]) > sigmas * np.sqrt(np.sum(variances, axis=0))
        steeper &= slopes[0] ** 2 > SLOPE_SIGMAS**2 * variances[0]
    return set(np.flatnonzero(steeper).tolist())
