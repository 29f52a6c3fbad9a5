"""The linear terms, fitted as linear regression fits them, so that the corrected map has no linear trend."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from darksignal_cli.core.span import Span, row_pieces
from darksignal_cli.geometry.base import Array

SMALLEST_COLUMN = 1e-30


@dataclass(frozen=True, eq=False)
class LinearTerms:
    """Weighted least squares on X = [1, the raw templates' basis, a few `others`].

    `others` is (column, pixel). It starts with the noise t − x of each smoothed template, which so has one slope on
    large scales and another on small ones.
    """

    basis: Array
    others: Array
    weights: Array
    inverse: Array
    """(Xᵀ W X)⁻¹."""

    @classmethod
    def of(cls, span: Span, others: Array, weights: Array) -> Self:
        count, roots = 1 + span.rank + len(others), np.sqrt(weights)
        gram = np.zeros((count, count))
        for rows in row_pieces(span.basis):
            piece = np.vstack([roots[rows], span.basis[rows].T, others[:, rows]])
            piece[1:] *= roots[rows]
            gram += piece @ piece.T
        sizes = np.sqrt(np.diag(gram))
        # A column that has underflowed gets no slope, which would overflow single precision.
        sizes[sizes < SMALLEST_COLUMN] = np.inf
        sizes = np.outer(sizes, sizes)
        return cls(span.basis, others, weights, np.linalg.pinv(gram / sizes, 1e-9, hermitian=True) / sizes)

    def fit(self, values: Array) -> Array:
        """The slopes of a map."""
        weighted = values * self.weights
        return self.inverse @ np.r_[weighted.sum(), weighted @ self.basis, self.others @ weighted.astype(np.float32)]

    def fit_columns(self, maps: Array) -> Array:
        """The slopes (term, map) of maps (pixel, map), in single precision."""
        return self.inverse @ (self.weighted_columns().T.astype(np.float32) @ maps)

    def weighted_columns(self) -> Array:
        """W X."""
        return np.hstack([np.ones((len(self.weights), 1)), self.basis, self.others.T]) * self.weights[:, None]

    def values(self, slopes: Array) -> Array:
        return linear_values(self.basis, self.others, slopes)


def linear_values(basis: Array, others: Array, slopes: Array) -> Array:
    split = 1 + basis.shape[1]
    return slopes[0] + basis @ slopes[1:split] + others.T @ slopes[split:].astype(np.float32)
