"""Choosing how far to smooth each template.

A change δa in a template's blend changes the response by −(∂f/∂x) d·δa, which is linear in δa. With the other terms
marginalised, the log likelihood of a blend is then h·a − aᵀGa/2. Its evidence is the mean of that likelihood over
all blends, against the likelihood of no smoothing.
"""

from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass

import numpy as np

from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.response import Bends
from darksignal_cli.methods.whitened.smoothing import BLENDS, BLURS
from darksignal_cli.methods.whitened.templates import Blends, Smoothed

SWEEPS = 3
# A blend that removes less than this share of the finest detail is no smoothing.
SLIGHTEST = 0.15
# The secant of the response spans at least this many standard deviations of a template.
SHORTEST_SECANT, INDEX_SECANT = 0.05, 0.1


def response_slopes(smoothed: Smoothed, bends: Bends, slopes: Array, numbers: list[int]) -> Iterator[Array | float]:
    """∂f/∂x along each of these templates, at every point. `slopes` are the linear terms', by template."""
    index, bent = len(slopes), bends.features
    along_index = bends.slope(smoothed, index, INDEX_SECANT * smoothed.axes[index].spread) if index in bent else 0.0
    for number, details in smoothed.raw.details(numbers).items():
        slope = float(slopes[number]) + float(smoothed.direction[number]) * along_index
        if number in bent:
            step = max(float(details[0].std(dtype=float)) / 2, SHORTEST_SECANT * smoothed.axes[number].spread)
            slope = slope + bends.slope(smoothed, number, step)
        yield slope


def blend_columns(smoothed: Smoothed, bends: Bends, slopes: Array, numbers: list[int]) -> Array:
    """∂f/∂a for these templates, as (point, template × blur)."""
    columns, details = np.empty((len(numbers), BLURS, len(smoothed)), np.float32), smoothed.raw.details(numbers)
    for own, number, slope in zip(columns, numbers, response_slopes(smoothed, bends, slopes, numbers), strict=True):
        np.multiply(details[number], -slope, out=own)
    return columns.reshape(-1, len(smoothed)).T


@dataclass(frozen=True)
class Bar:
    """The log evidence that smoothing a template needs: as the `first` to be smoothed, and `later`.

    It can have no more than `ceiling`, the evidence for the template's whole effect. The linear model of a change
    in the blend holds that effect fixed, and so would overstate the cost of undoing a blend.
    """

    first: float
    later: float
    ceiling: float


def choose_blends(
    gram: Array, scores: Array, bars: Mapping[int, Bar], present: Blends
) -> tuple[dict[int, Array], dict[int, float]]:
    """The mean blend and the log evidence of each template that passes its bar.

    `gram` and `scores` are of the columns of `blend_columns`, and of the residual at the `present` blends.
    """
    numbers = list(bars)
    first, later, ceiling = np.array([astuple(bar) for bar in bars.values()]).T
    start = np.array([present.get(number, np.zeros(BLURS)) for number in numbers])
    blends, gains = start.copy(), np.zeros(len(numbers))
    blocks = gram.reshape(len(numbers), BLURS, len(numbers), BLURS)
    curvatures = [np.sum(BLENDS @ blocks[row, :, row] * BLENDS, axis=1) / 2 for row in range(len(numbers))]
    # The clearest first, so that a template is not blamed for the noise of one that it resembles.
    order = np.argsort([-np.max(BLENDS @ h - c) for h, c in zip(scores.reshape(-1, BLURS), curvatures, strict=True)])
    for _ in range(SWEEPS):
        before = blends.copy()
        for row in order:
            blends[row] = 0
            own = slice(row * BLURS, (row + 1) * BLURS)
            likelihood = BLENDS @ (scores[own] - gram[own] @ (blends - start).ravel()) - curvatures[row]
            chances = np.exp(likelihood - likelihood.max())
            mean = chances @ BLENDS / chances.sum()
            gains[row] = (
                min(likelihood.max() + np.log(chances.mean()), ceiling[row]) if mean.sum() > SLIGHTEST else -np.inf
            )
            if gains[row] > (later if np.any(gains > first) else first)[row]:
                blends[row] = mean
        if np.allclose(blends, before, atol=0.01):
            break
    kept = np.flatnonzero(blends.any(axis=1))
    return {numbers[row]: blends[row] for row in kept}, {numbers[row]: float(gains[row]) for row in kept}
