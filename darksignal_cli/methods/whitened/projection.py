"""Whitening, with the linear terms taken out of each range of scales apart.

Real templates carry noise of their own, and some count the very galaxies being weighted, so the slope that fits
small scales can be wrong on large ones. Giving each range its own slopes keeps that from passing for curvature.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
from scipy.linalg.blas import dgemm

from darksignal_cli.core.span import Span
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.pyramid import Whitener

# Coarse levels share their slopes once they have fewer rows than this for each template.
ROWS_PER_SLOPE = 100


class Projection:
    """`scale` multiplies each pixel before it is whitened."""

    def __init__(self, whitener: Whitener, scale: Array, span: Span) -> None:
        self.whitener, self.scale, self.span = whitener.after_scaling(scale), scale, span
        # Column 0 is the constant, and the rest are the linear terms.
        self.linear = self.whitener.apply_to_blocks([np.ones((len(scale), 1)), span.basis], 1 + span.rank)
        *starts, rows = whitener.level_starts
        edges = [0, *(start for start in starts[1:] if rows - start >= ROWS_PER_SLOPE * span.rank), rows]
        self.ranges = [slice(start, stop) for start, stop in pairwise(edges)]
        grams = [self.linear[each].T @ self.linear[each] for each in self.ranges]
        self.gram = np.sum(grams, axis=0)
        self.constant_overlaps = [gram[1:, :1] for gram in grams]
        self.inverses = np.linalg.pinv(np.array(grams)[:, 1:, 1:], 1e-12, hermitian=True)

    def whiten(self, blocks: Iterable[Array], width: int) -> Array:
        """The `width` columns of the blocks, side by side."""
        means: list[float] = []

        def measured() -> Iterator[Array]:
            for block in blocks:
                means.extend(self.span.coverage @ block)
                yield block

        white = self.whitener.apply_to_blocks(measured(), width)
        # Scaled, a constant would take the shape of the fit itself, so it is removed here and is no free column.
        return self.remove_linear(white, np.array(means))

    def remove_linear(self, white: Array, means: Array | None = None) -> Array:
        """Overwrites `white`. `means` are those of the maps that it came from, where they are to go too."""
        means = np.zeros(white.shape[1]) if means is None else means
        for rows, inverse, constant in zip(self.ranges, self.inverses, self.constant_overlaps, strict=True):
            slopes = inverse @ ((self.linear[rows].T @ white[rows])[1:] - constant * means)
            subtract_product(white[rows], self.linear[rows], np.vstack([means, slopes]))
        return white

    def adjoint(self, white: Array) -> Array:
        maps = self.whitener.adjoint(white)
        subtract_product(maps, self.span.coverage[:, None], np.ones((1, len(maps))) @ maps)
        return maps

    def slopes(self, values: Array) -> tuple[Array, Array]:
        """Generalised least-squares slopes over all scales, and their covariance."""
        covariance = np.linalg.pinv(self.gram[1:, 1:], 1e-12, hermitian=True)
        white = self.whitener.apply(self.span.centre(values)[:, None])[:, 0]
        return covariance @ (white @ self.linear)[1:], covariance


def subtract_product(total: Array, left: Array, right: Array) -> None:
    """total −= left @ right, in one pass and with no temporary."""
    # BLAS would be handed a copy of any other array.
    assert total.flags.c_contiguous and total.dtype == np.float64
    dgemm(-1.0, right.T, left.T, 1.0, total.T, overwrite_c=True)
