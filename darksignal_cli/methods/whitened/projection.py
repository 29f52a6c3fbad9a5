"""Whitening, with the linear terms taken out of each range of scales apart.

Real templates carry noise of their own, and some count the very galaxies being weighted, so the slope that fits
small scales can be wrong on large ones. Giving each range its own slopes keeps that from passing for curvature.
"""

from itertools import pairwise

import numpy as np

from darksignal_cli.core.span import Span
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.pyramid import Whitener

# Coarse levels share their slopes once they have fewer rows than this for each template.
ROWS_PER_SLOPE = 100


class Projection:
    """`scale` multiplies each pixel before it is whitened."""

    def __init__(self, whitener: Whitener, scale: Array, span: Span) -> None:
        self.whitener, self.scale, self.span = whitener, scale[:, None], span
        self.linear = whitener.apply(span.basis * self.scale)
        *starts, rows = whitener.level_starts
        edges = [0, *(start for start in starts[1:] if rows - start >= ROWS_PER_SLOPE * span.rank), rows]
        self.ranges = [slice(start, stop) for start, stop in pairwise(edges)]
        self.grams = [self.linear[each].T @ self.linear[each] for each in self.ranges]
        self.inverses = [np.linalg.pinv(gram, 1e-12, hermitian=True) for gram in self.grams]

    def whiten(self, columns: Array) -> Array:
        """Overwrites `columns`."""
        # Scaled, a constant would take the shape of the fit itself, so it is removed here and is no free column.
        columns -= self.span.weights @ columns
        columns *= self.scale
        return self.remove_linear(self.whitener.apply(columns))

    def remove_linear(self, white: Array) -> Array:
        for rows, inverse in zip(self.ranges, self.inverses, strict=True):
            white[rows] -= self.linear[rows] @ (inverse @ (self.linear[rows].T @ white[rows]))
        return white

    def adjoint(self, white: Array) -> Array:
        maps = self.whitener.adjoint(white)
        maps *= self.scale
        maps -= np.outer(self.span.weights, np.ones(len(maps)) @ maps)
        return maps

    def slopes(self, values: Array) -> tuple[Array, Array]:
        """Generalised least-squares slopes over all scales, and their covariance."""
        covariance = np.linalg.pinv(np.sum(self.grams, axis=0), 1e-12, hermitian=True)
        return covariance @ (
            self.linear.T @ self.whitener.apply(self.span.centre(values)[:, None] * self.scale)[:, 0]
        ), covariance
