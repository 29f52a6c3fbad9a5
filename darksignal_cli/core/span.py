"""The space of maps that linear regression on the templates can reach."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from darksignal_cli.geometry.base import Array

# Directions weaker than this are float32 rounding between templates that are otherwise the same.
RANK_TOLERANCE = 1e-11
# Temporaries of about this many values stay in the processor's cache.
VALUES_AT_ONCE = 2**17


def row_pieces(columns: Array) -> Iterator[slice]:
    rows = max(VALUES_AT_ONCE // max(columns.shape[1], 1), 1)
    return (slice(start, start + rows) for start in range(0, len(columns), rows))


def weighted_gram(columns: Array, coverage: Array) -> Array:
    """columnsᵀ·diag(coverage)·columns, with no copy of the columns."""
    gram, roots = np.zeros((columns.shape[1], columns.shape[1])), np.sqrt(coverage)[:, None]
    for rows in row_pieces(columns):
        piece = columns[rows] * roots[rows]
        gram += piece.T @ piece
    return gram


@dataclass(frozen=True, eq=False)
class Span:
    """A basis of the centred columns, orthonormal under ⟨a, b⟩ = Σ w·a·b / Σ w."""

    coverage: Array
    mean: Array
    spread: Array
    rotation: Array
    basis: Array

    @classmethod
    def of(cls, columns: Array, coverage: Array) -> Self:
        coverage = coverage / coverage.sum()
        mean = coverage @ columns
        basis = np.subtract(columns, mean, order="C")
        spread = np.sqrt(np.einsum("i,ij,ij->j", coverage, basis, basis))
        scale = np.divide(1.0, spread, out=np.zeros_like(spread), where=spread > 1e-12 * np.abs(mean))
        basis *= scale
        rotation = np.diag(scale)
        # The second pass recovers the digits that the Gram matrix of collinear templates loses.
        for _ in range(2):
            strengths, directions = np.linalg.eigh(weighted_gram(basis, coverage))
            kept = strengths > RANK_TOLERANCE * strengths.max(initial=0.0)
            step = directions[:, kept] / np.sqrt(strengths[kept])
            # Rounding alone orients eigenvectors of equal strength. Turning back undoes that, so that a direction
            # drawn in this basis is the same on every processor.
            step = step @ directions.T if kept.all() else step
            for rows in row_pieces(basis):
                basis[rows, : step.shape[1]] = basis[rows] @ step
            basis, rotation = basis[:, : step.shape[1]], rotation @ step
        return cls(coverage, mean, spread, rotation, np.ascontiguousarray(basis))

    @property
    def rank(self) -> int:
        return self.basis.shape[1]

    def centre(self, values: Array) -> Array:
        return values - self.coverage @ values

    def variance(self, values: Array) -> float:
        return float(self.coverage @ self.centre(values) ** 2)

    def standardise(self, values: Array) -> Array:
        return self.centre(values) / np.sqrt(self.variance(values))

    def coefficients(self, values: Array) -> Array:
        """βⱼ = ⟨bⱼ, values⟩, which is the least-squares solution because the basis is orthonormal."""
        return (self.coverage * self.centre(values)) @ self.basis

    def project(self, values: Array) -> Array:
        """The part of a map inside the span, without its mean."""
        return self.basis @ self.coefficients(values)

    def correlations(self, values: Array, columns: Array) -> Array:
        """Of a map with each of the span's own `columns`, with no copy of them. A constant has none with anything."""
        weighted = self.coverage * self.centre(values)
        scale = self.spread * np.sqrt(self.variance(values))
        return (weighted @ columns - weighted.sum() * self.mean) / np.where(scale > 1e-12 * self.spread, scale, np.inf)

    def predict(self, values: Array, columns: Array) -> Array:
        """The weighted least-squares fit to `values`, evaluated on other rows."""
        slopes = self.rotation @ self.coefficients(values)
        return columns @ slopes + (self.coverage @ values - self.mean @ slopes)
