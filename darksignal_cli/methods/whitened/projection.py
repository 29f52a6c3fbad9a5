"""Whitening, with the linear terms taken out of each range of scales apart.

Real templates carry noise of their own, and some count the very galaxies being weighted, so the slope that fits
small scales can be wrong on large ones. Giving each range its own slopes keeps that from passing for curvature.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.linalg.blas import sgemm

from darksignal_cli.core.span import row_pieces
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.pyramid import Whitener

# Coarse levels share their slopes once they have fewer rows than this for each template.
ROWS_PER_SLOPE = 100
# Directions weaker than this in a range are rounding in single precision.
RANK_TOLERANCE = 1e-10
# More values than this are whitened a few columns at a time, which bounds the temporaries.
BATCH_VALUES, BATCH_COLUMNS = 2**22, 48


class Projection:
    """The map m → (1 − Π) L (m − mean), where Π projects on the whitened linear terms within each range of rows.

    The `whiteners` take consecutive runs of the points. `coverage` adds up to one, and `basis` is (point, term).
    """

    def __init__(self, whiteners: Sequence[Whitener], coverage: Array, basis: Array) -> None:
        self.whiteners, self.coverage = whiteners, coverage.astype(np.float32)
        self.point_starts = np.cumsum([each.level_starts[1] for each in whiteners[:-1]], dtype=int)
        self.row_starts = np.cumsum([each.level_starts[-1] for each in whiteners[:-1]], dtype=int)
        # Column 0 is the constant, and the rest are the linear terms.
        self.linear = self.apply(side_by_side([np.ones((len(basis), 1)), basis]))
        rows = len(self.linear)
        self.level_starts = [
            first + start
            for first, each in zip([0, *self.row_starts], whiteners, strict=True)
            for start in each.level_starts[:-1]
        ]
        edges = [
            0,
            *(start for start in self.level_starts[1:] if rows - start >= ROWS_PER_SLOPE * basis.shape[1]),
            rows,
        ]
        self.ranges = [slice(start, stop) for start, stop in pairwise(edges)]
        pieces = (self.linear[each].astype(float) for each in self.ranges)
        self.grams = np.array([piece.T @ piece for piece in pieces])
        self.inverses = np.linalg.pinv(self.grams[:, 1:, 1:], RANK_TOLERANCE, hermitian=True)

    def whiten(self, maps: Array) -> Array:
        """(point, column) to (row, column)."""
        return self.whiten_with_slopes(maps)[0]

    def whiten_with_slopes(self, maps: Array) -> tuple[Array, Array]:
        """Also the slopes that were taken out, as (range, linear term, column)."""
        white = self.apply(maps)
        # Scaled, a constant would take the shape of the fit itself, so it is removed here and is no free column.
        return white, self.remove_linear(white, self.coverage @ maps)

    def remove_linear(self, white: Array, means: Array | float = 0.0) -> Array:
        """Overwrites `white`, and returns the slopes. `means` are those of the maps that it came from."""
        fits = np.empty((len(self.ranges), self.linear.shape[1], white.shape[1]))
        for fit, rows, inverse, gram in zip(fits, self.ranges, self.inverses, self.grams, strict=True):
            fit[0], fit[1:] = means, inverse @ ((self.linear[rows].T @ white[rows])[1:] - gram[1:, :1] * means)
            subtract_product(white[rows], self.linear[rows], fit)
        return fits[:, 1:]

    def adjoint(self, white: Array) -> Array:
        """The transpose of `whiten`, for columns that hold no linear terms."""
        pieces = [each.adjoint(own) for each, own in zip(self.whiteners, np.split(white, self.row_starts), strict=True)]
        maps = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        subtract_product(maps, self.coverage[:, None], np.ones((1, len(maps)), np.float32) @ maps)
        return maps

    def shared_slopes(self, slopes: Array) -> tuple[Array, Array]:
        """One set of generalised least-squares slopes for all the ranges' (term, column), and its covariance."""
        grams = self.grams[:, 1:, 1:]
        covariance = np.linalg.pinv(grams.sum(axis=0), RANK_TOLERANCE, hermitian=True)
        return covariance @ (grams @ slopes).sum(axis=0), covariance

    def gram_of_sharing(self, slopes: Array) -> Array:
        """What the columns' Gram matrix gains if all ranges must share their slopes: Σᵣ (Bᵣ − B)ᵀ Aᵣ (Bᵣ − B)."""
        apart = slopes - self.shared_slopes(slopes)[0]
        return (apart.transpose(0, 2, 1) @ self.grams[:, 1:, 1:] @ apart).sum(axis=0)

    def apply(self, maps: Array) -> Array:
        """L alone."""
        if len(self.whiteners) == 1 and maps.size <= BATCH_VALUES:
            return self.whiteners[0].apply(maps)
        white = np.empty((sum(each.level_starts[-1] for each in self.whiteners), maps.shape[1]), np.float32)
        pieces = zip(self.whiteners, np.split(maps, self.point_starts), np.split(white, self.row_starts), strict=True)
        for whitener, run, rows in pieces:
            for start in range(0, maps.shape[1], BATCH_COLUMNS):
                rows[:, start : start + BATCH_COLUMNS] = whitener.apply(run[:, start : start + BATCH_COLUMNS])
        return white


def side_by_side(blocks: Sequence[Array]) -> Array:
    joined = np.empty((len(blocks[0]), sum(block.shape[1] for block in blocks)), np.float32)
    for rows in row_pieces(joined):
        np.concatenate([block[rows] for block in blocks], axis=1, out=joined[rows])
    return joined


def gram_of(white: Array) -> Array:
    """whiteᵀ·white. Rounding in single precision could leave it indefinite, which a trace of ridge prevents."""
    gram = (white.T @ white).astype(float)
    gram[np.diag_indices_from(gram)] *= 1 + 1e-5
    return gram


def subtract_product(total: Array, left: Array, right: Array) -> None:
    """total −= left @ right, in one pass and with no temporary."""
    # BLAS would be handed a copy of any other array.
    assert total.flags.c_contiguous and total.dtype == np.float32
    if total.shape[1] == 1:
        total -= left @ right.astype(np.float32)
    else:
        sgemm(-1.0, right.T, left.T, 1.0, total.T, overwrite_c=True)
