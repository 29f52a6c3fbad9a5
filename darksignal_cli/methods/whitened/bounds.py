"""Bounds on the prediction, where the data of its most extreme pixels contradict it.

A pixel can lie far out along a difference of two similar templates while it is ordinary in each. No term can single
it out, and the least chance slope along that difference would give it a wild weight.
"""

import numpy as np

from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.estimate import Data, Weighted

# A bound may cut this many of the most extreme pixels.
CUTS = np.array([1, 2, 4, 8, 16, 32])
# Beyond this χ², a pixel's loss grows as its logarithm, so that a hot pixel cannot set a bound.
SOFTENING = 9.0


def prediction_bounds(data: Data, weighted: Weighted, fitted: Array, evidence: float) -> tuple[float, float]:
    """The lowest and the highest prediction to allow. Each is infinite unless a finite one has `evidence`."""
    if len(fitted) < 10 * CUTS[-1]:
        return -np.inf, np.inf
    inverse_variance = weighted.scale**2 * data.precision
    inverse_variance /= np.mean((weighted.values - fitted) ** 2 * inverse_variance) + 1e-20
    bounds = []
    for side in (-1, 1):
        rows = np.argpartition(-side * fitted, CUTS[-1])[: CUTS[-1] + 1]
        own, values = side * fitted[rows], side * data.values[rows]
        trials = np.r_[np.inf, np.sort(own)[::-1][CUTS]]
        squares = (values - np.minimum(own, trials[:, None])) ** 2 * inverse_variance[rows]
        losses = SOFTENING / 2 * np.log1p(squares / SOFTENING).sum(axis=1)
        losses[1:] += evidence + np.log(2 * len(CUTS))
        bounds.append(side * float(trials[np.argmin(losses)]))
    return bounds[0], bounds[1]
