"""The part of the true response that noisy templates cannot show.

Smoothing a template by the filter W leaves an error with the power σ²W: the noise on the scales that are kept, and
real structure on those that are not. Through the slope of the response, that gives a field u with the power

    U = Σ over templates of (∂f/∂x)² σ² W.

It is part of the fit's residual r, whose power is V. So in each range of scales its posterior has the mean (U/V) r
and the power U (1 − U/V). The ranges are the levels of a quadtree.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.methods.whitened.blending import response_slopes
from darksignal_cli.methods.whitened.fit import Fit
from darksignal_cli.methods.whitened.smoothing import BLUR_VARIANCES, noise_variance

# Above this many levels, no blur has any effect.
LEVELS = 5
# The typical wavenumber of the finest level, in radians a pixel. It halves with each level.
FINEST_WAVENUMBER = 2.4


@dataclass(frozen=True, eq=False)
class Unresolved:
    """`amplitude` is √Σ (∂f/∂x)² σ² in each pixel. `gains` turn white noise, level by level, to the draws' scatter."""

    mean: Array
    amplitude: Array
    parents: list[Index]
    gains: Array

    @classmethod
    def of(cls, fit: Fit) -> Self:
        whole, smoothed = fit.whole, fit.whole.smoothed
        wavenumbers = FINEST_WAVENUMBER / 2 ** np.arange(LEVELS + 1)
        removed = 1 - np.exp(-np.outer(BLUR_VARIANCES, wavenumbers**2) / 2)
        slopes = response_slopes(smoothed, whole.bends, fit.problem.by_template(whole.slopes), list(smoothed.blends))
        variance, powers = np.zeros(len(smoothed)), np.zeros(LEVELS + 1)
        for blend, noise, slope in zip(smoothed.blends.values(), smoothed.noise, slopes, strict=True):
            own = noise_variance(blend, noise) * np.square(slope, dtype=float)
            variance += own
            powers += np.mean(own) * (1 - blend @ removed)
        parents: list[Index] = []
        codes = fit.footprint.geometry.quadtree
        for _ in range(LEVELS):
            codes, parent = np.unique(codes >> 2, return_inverse=True)
            parents.append(parent)
        levels = _levels((fit.weighted.values - whole.fitted) * np.sqrt(fit.footprint.precision), parents)
        modes = np.maximum(-np.diff([*map(len, levels), 0]), 1)
        shares = np.minimum(powers * modes / [each @ each + 1e-300 for each in levels], 1)
        relative = variance / (variance.mean() + 1e-300)
        mean = np.sqrt(relative * fit.footprint.precision) * _joined(levels, parents, shares)
        return cls(mean, np.sqrt(relative), parents, np.sqrt(powers * (1 - shares)))

    def draw(self, rng: np.random.Generator) -> Array:
        white = _levels(rng.standard_normal(len(self.mean)), self.parents)
        return self.mean + self.amplitude * _joined(white, self.parents, self.gains)


def _levels(values: Array, parents: list[Index]) -> list[Array]:
    """An orthogonal split: the cells of each level less their parents, and last the top cells."""
    levels = []
    for parent in parents:
        roots = np.sqrt(np.bincount(parent))
        above = np.bincount(parent, values) / roots
        levels.append(values - (above / roots)[parent])
        values = above
    return [*levels, values]


def _joined(levels: list[Array], parents: list[Index], gains: Array) -> Array:
    """The inverse of `_levels`, with each level multiplied by its gain."""
    values = gains[-1] * levels[-1]
    for level, parent, gain in zip(levels[-2::-1], parents[::-1], gains[-2::-1], strict=True):
        values = gain * level + (values / np.sqrt(np.bincount(parent)))[parent]
    return values
