"""Whitening a map on any footprint, in linear time.

The map is averaged up a quadtree. Each cell is then predicted from its parent's mean and the gradient across
the parent's neighbours. What is left is nearly uncorrelated, with one variance for each level, so dividing by
those variances whitens the map. Averages reach the largest scales, which a few neighbouring pixels cannot.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from darksignal_cli.geometry.base import Array, Geometry, Index

NEIGHBOURS = 4
TOP_CELLS = 8
# Coarse levels hold few cells, which the fit has deflated. The level below lends them this many of its own.
PRIOR_CELLS = 50
# Variance grows 4-fold a level for power ∝ ℓ^−2. Guessing high only costs efficiency; guessing low costs signal.
GROWTH_MARGIN = 1.3
MAX_GROWTH = 6.0
CELLS_PER_COLUMN = 6


@dataclass(frozen=True, eq=False)
class Level:
    """Cells and their parents. `average` maps cells to parents, and `gradient` maps parents to cells."""

    weights: Array
    parent: Index
    average: Any
    gradient: Any
    fill: Array
    """How full each parent is. Slivers at the footprint's edge say little of a level's variance."""


@dataclass(frozen=True, eq=False)
class Pyramid:
    levels: tuple[Level, ...]

    @classmethod
    def of(cls, geometry: Geometry, precision: Array) -> Self:
        codes, weights, centres = geometry.quadtree, precision, geometry.positions
        levels: list[Level] = []
        while len(codes) > 1:
            merged, parent = np.unique(codes >> 2, return_inverse=True)
            if len(merged) < TOP_CELLS:
                merged, parent = merged[:1], 0 * parent
            totals = np.bincount(parent, weights).astype(float)
            average = csr_array((weights / totals[parent], (parent, np.arange(len(parent)))))
            parent_centres, fill = average @ centres, np.minimum(totals / np.quantile(totals, 0.75), 1.0)
            gradient = _gradient(parent_centres, fill, centres - parent_centres[parent], parent, geometry.period)
            levels.append(Level(weights, parent, average, gradient, fill))
            codes, weights, centres = merged, totals, parent_centres
        return cls(tuple(levels))

    def whitener(self, residual: Array, flexibility: int = 0) -> "Whitener":
        """Fit each level's variance, and how far to trust its gradient, to a residual map.

        A level with few cells would lose much of its signal to `flexibility` nonlinear columns, so it is
        given less say in them. The finer levels then fix those terms, at a small cost in precision.
        """
        variances: list[float] = []
        steps, cells, trust = [], residual, 0.0
        floor = 1e-12 * float(np.mean(residual**2)) + 1e-300
        for level in self.levels:
            parents = level.average @ cells
            detail, slope = cells - parents[level.parent], level.gradient @ parents
            weights = level.weights * level.fill[level.parent]
            count = float(level.fill @ (np.bincount(level.parent) - 1))
            own = count / (count + PRIOR_CELLS) if variances else 1.0
            fitted_trust = np.clip((weights * slope) @ detail / (weights @ slope**2 + floor), 0, 1)
            trust = own * fitted_trust + (1 - own) * trust
            variance = float(weights @ (detail - trust * slope) ** 2) / max(count, 1e-9)
            if variances:
                growth = variances[-1] / variances[-2] * GROWTH_MARGIN if len(variances) > 1 else MAX_GROWTH
                variance = max(own * variance + (1 - own) * variances[-1] * min(growth, MAX_GROWTH), variances[-1])
            # A level with no siblings to compare, as on a very sparse mask, measures nothing.
            variances.append(max(variance, floor) if count > 0 or variances else float(np.mean(weights * cells**2)))
            scale = np.sqrt(level.weights / (variances[-1] * (1 + CELLS_PER_COLUMN * flexibility / max(count, 1))))
            predictor = level.gradient * trust
            predictor.data.reshape(len(scale), -1)[:, 0] += 1
            steps.append(_Step(level.average, predictor, scale[:, None]))
            cells = parents
        return Whitener(tuple(steps), np.array(variances))


@dataclass(frozen=True, eq=False)
class _Step:
    average: Any
    predictor: Any
    scale: Array


@dataclass(frozen=True, eq=False)
class Whitener:
    """A linear map L, with LᵀL close to the inverse covariance of signal plus noise."""

    steps: tuple[_Step, ...]
    variances: Array

    @property
    def level_starts(self) -> list[int]:
        """The first row of each level, and last the number of rows."""
        return np.cumsum([0, *(len(step.scale) for step in self.steps)]).tolist()

    def apply(self, maps: Array) -> Array:
        """L times each column."""
        white, start = np.empty((self.level_starts[-1], maps.shape[1])), 0
        for step in self.steps:
            parents = step.average @ maps
            rows = white[start : start + len(maps)]
            np.subtract(maps, step.predictor @ parents, out=rows)
            rows *= step.scale
            maps, start = parents, start + len(maps)
        return white

    def adjoint(self, white: Array) -> Array:
        """Lᵀ times each column."""
        maps, stop = np.zeros((1, white.shape[1])), len(white)
        for step in reversed(self.steps):
            rows = white[stop - len(step.scale) : stop] * step.scale
            rows += step.average.T @ (maps - step.predictor.T @ rows)
            maps, stop = rows, stop - len(rows)
        return maps

    def covariance(self, sums: Array) -> Array:
        """The covariance of sumsᵀ·map, for maps that L whitens. Each column must add up to zero."""
        total = np.zeros((sums.shape[1], sums.shape[1]))
        for step in self.steps:
            rows = (sums - step.average.T @ ((step.average != 0) @ sums)) / step.scale
            total, sums = total + rows.T @ rows, step.predictor.T @ sums
        return total


def _gradient(centres: Array, fill: Array, offsets: Array, parent: Index, period: tuple[int, int] | None) -> Any:
    """Each cell's offset from its parent's mean, on the least-squares plane through the nearest parents.

    The first entry of every row belongs to the cell's own parent.
    """
    count = min(NEIGHBOURS, len(centres) - 1)
    tree = KDTree(centres, boxsize=period, balanced_tree=False, compact_nodes=False)
    near = tree.query(centres, list(range(1, count + 2)))[1]
    near[:, 0] = np.arange(len(centres))
    steps = centres[near[:, 1:]] - centres[:, None]
    if period is not None:
        steps -= np.round(steps / period) * period
    weighted = (steps * fill[near[:, 1:], None]).transpose(0, 2, 1)
    moments = weighted @ steps
    # The ridge settles the direction out of the sphere, and any other that the neighbours do not span.
    ridge = 0.02 * np.trace(moments, axis1=1, axis2=2) + 1e-30
    slopes = np.linalg.solve(moments + ridge[:, None, None] * np.eye(centres.shape[1]), weighted)
    shares = np.einsum("cd,cdk->ck", offsets, slopes[parent])
    data = np.column_stack([-shares.sum(axis=1), shares])
    pointers = np.arange(0, data.size + 1, count + 1)
    return csr_array((data.ravel(), near[parent].ravel(), pointers), shape=(len(parent), len(centres)))
