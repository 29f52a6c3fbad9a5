"""Whitening a map on any footprint, in linear time.

The map is averaged up a quadtree. Each cell is then predicted from its parent's mean and the gradient across
the parent's neighbours. What is left is nearly uncorrelated, with one variance for each level, so dividing by
those variances whitens the map. Averages reach the largest scales, which a few neighbouring pixels cannot.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import scipy
from scipy.sparse import csr_array, vstack

from darksignal_cli.core.span import row_pieces
from darksignal_cli.geometry.base import Array, Index

NEIGHBOURS = 4
TOP_CELLS = 8
# Coarse levels hold few cells, which the fit has deflated. The level below lends them this many of its own.
PRIOR_CELLS = 50
# Variance grows 4-fold a level for power ∝ ℓ^−2. Guessing high only costs efficiency; guessing low costs signal.
GROWTH_MARGIN = 1.3
MAX_GROWTH = 6.0


@dataclass(frozen=True, eq=False)
class Level:
    """Cells and their parents. `average` maps cells to parents, and `gradient` maps parents to cells."""

    weights: Array
    parent: Index
    average: Any
    gradient: Any
    fill: Array
    """How full each parent is. Slivers at the footprint's edge say little of a level's variance."""

    @cached_property
    def filled_weights(self) -> Array:
        return self.weights * self.fill[self.parent]

    @cached_property
    def siblings(self) -> float:
        """The degrees of freedom that the level holds."""
        return float(self.fill @ (np.bincount(self.parent) - 1))


@dataclass(frozen=True, eq=False)
class Pyramid:
    levels: tuple[Level, ...]

    @classmethod
    def of(
        cls, codes: Index, centres: Array, weights: Array, period: tuple[int, int] | None, depth: int | None = None
    ) -> Self:
        """From each cell's place in the quadtree, position and precision. `depth` keeps only the finest levels."""
        levels: list[Level] = []
        while len(codes) > 1 and len(levels) != depth:
            merged, parent = np.unique(codes >> 2, return_inverse=True)
            if len(merged) < TOP_CELLS:
                merged, parent = merged[:1], 0 * parent
            totals = np.bincount(parent, weights).astype(float)
            average = csr_array((weights / totals[parent], (parent, np.arange(len(parent)))))
            parent_centres, fill = average @ centres, np.minimum(totals / np.quantile(totals, 0.75), 1.0)
            gradient = _gradient(parent_centres, fill, centres - parent_centres[parent], parent, period)
            levels.append(Level(weights, parent, average.astype(np.float32), gradient, fill))
            codes, weights, centres = merged, totals, parent_centres
        return cls(tuple(levels))

    @cached_property
    def starts(self) -> list[int]:
        """The first row of each level when all are stacked, and last the first row of the top cells."""
        return np.cumsum([0, *(len(level.parent) for level in self.levels)]).tolist()

    @cached_property
    def pattern(self) -> tuple[Index, Index]:
        """The CSR columns and row pointers of every level's stencil, among the stacked cells."""
        blocks = [
            np.column_stack([np.arange(start, stop), stop + level.gradient.indices.reshape(stop - start, -1)])
            for level, (start, stop) in zip(self.levels, pairwise(self.starts), strict=True)
        ]
        widths = np.repeat([block.shape[1] for block in blocks], np.diff(self.starts))
        return np.concatenate(blocks, axis=None).astype(np.int32), np.r_[0, np.cumsum(widths)].astype(np.int32)

    @cached_property
    def climbs(self) -> tuple[Any, ...]:
        """The averages of the two finest levels, and one matrix for all the rest, which spares a call for each."""
        averages = [level.average for level in self.levels]
        rest = list(accumulate(averages[2:], lambda below, average: average @ below))
        return (*averages[:2], *([vstack(rest, format="csr")] if rest else []))

    def whitener(self, residual: Array, flexibility: float = 0) -> "Whitener":
        """Fit each level's variance, and how far to trust its gradient, to a residual map.

        A level with few cells would lose much of its signal to `flexibility` nonlinear columns, so it is
        given less say in them. The finer levels then fix those terms, at a small cost in precision.
        """
        variances: list[float] = []
        stencils, cells, trust = [], residual, 0.0
        floor = 1e-12 * float(np.mean(residual**2)) + 1e-20
        for level in self.levels:
            parents = level.average @ cells
            detail, slope = cells - parents[level.parent], level.gradient @ parents
            weights, count = level.filled_weights, level.siblings
            own = count / (count + PRIOR_CELLS) if variances else 1.0
            fitted_trust = np.clip((weights * slope) @ detail / (weights @ slope**2 + floor), 0, 1)
            trust = own * fitted_trust + (1 - own) * trust
            variance = float(weights @ (detail - trust * slope) ** 2) / max(count, 1e-9)
            if variances:
                growth = variances[-1] / variances[-2] * GROWTH_MARGIN if len(variances) > 1 else MAX_GROWTH
                variance = max(own * variance + (1 - own) * variances[-1] * min(growth, MAX_GROWTH), variances[-1])
            # A level with no siblings to compare, as on a very sparse mask, measures nothing.
            variances.append(max(variance, floor) if count > 0 or variances else float(np.mean(weights * cells**2)))
            scale = np.sqrt(level.weights / (variances[-1] * (1 + flexibility / max(count, 1))))
            gradient = level.gradient.data.reshape(len(scale), -1)
            # Each row holds the cell itself, and then its parent and the parent's neighbours.
            stencil = np.empty((len(scale), 1 + gradient.shape[1]), np.float32)
            np.multiply(gradient, (-trust * scale).astype(np.float32)[:, None], out=stencil[:, 1:])
            stencil[:, 0] = scale
            stencil[:, 1] -= scale
            stencils.append(stencil)
            cells = parents
        rows = self.starts[-1]
        details = csr_array((np.concatenate(stencils, axis=None), *self.pattern), shape=(rows, rows + len(cells)))
        averages = tuple(level.average for level in self.levels)
        return Whitener(averages, self.climbs, details, self.starts, np.array(variances))


@dataclass(frozen=True, eq=False)
class Whitener:
    """A linear map L, with LᵀL close to the inverse covariance of signal plus noise.

    The `averages` stack the cells of every level under the pixels, and `details` takes the stack to white rows.
    """

    averages: tuple[Any, ...]
    climbs: tuple[Any, ...]
    """The same, with the small ones joined."""
    details: Any
    level_starts: list[int]
    """The first row of each level, and last the number of rows."""
    variances: Array

    def after_scaling(self, scale: Array) -> Self:
        """L·diag(scale), which spares every column a pass of its own."""
        first, details, scale = self.climbs[0], self.details, scale.astype(np.float32)
        data = details.data.copy()
        data[: details.indptr[len(scale)] : details.indptr[1]] *= scale
        first = csr_array((first.data * scale[first.indices], first.indices, first.indptr), shape=first.shape)
        details = csr_array((data, details.indices, details.indptr), shape=details.shape)
        return replace(self, averages=(first, *self.averages[1:]), climbs=(first, *self.climbs[1:]), details=details)

    def apply(self, maps: Array) -> Array:
        """L times each column of (pixel, column)."""
        stack = np.empty((self.details.shape[1], maps.shape[1]), np.float32)
        stack[: len(maps)] = maps
        for climb, (start, stop) in zip(self.climbs, pairwise(self.level_starts), strict=False):
            stack[stop : stop + climb.shape[0]] = climb @ stack[start:stop]
        return self.details @ stack

    @cached_property
    def _transposes(self) -> tuple[Any, list[Any]]:
        return self.details.T, [climb.T for climb in self.climbs]

    def adjoint(self, white: Array) -> Array:
        """Lᵀ times each column."""
        details, descents = self._transposes
        stack = details @ white
        for descent, (start, stop) in reversed(list(zip(descents, pairwise(self.level_starts), strict=False))):
            stack[start:stop] += descent @ stack[stop : stop + descent.shape[1]]
        return stack[: self.level_starts[1]]

    def covariance(self, sums: Array) -> Array:
        """The covariance of sumsᵀ·map, for maps that L whitens. Each column must add up to zero."""
        total = np.zeros((sums.shape[1], sums.shape[1]))
        for average, (start, stop) in zip(self.averages, pairwise(self.level_starts), strict=True):
            level = self.details[start:stop]
            scale, spread, family_sums = level.diagonal(start), average.T.tocsr(), (average != 0) @ sums
            for rows in row_pieces(sums):
                piece = (sums[rows] - spread[rows] @ family_sums) / scale[rows, None]
                total += piece.T @ piece
            sums = (level[:, stop : stop + average.shape[0]].T * (-1 / scale)) @ sums
        return total


def _gradient(centres: Array, fill: Array, offsets: Array, parent: Index, period: tuple[int, int] | None) -> Any:
    """Each cell's offset from its parent's mean, on the least-squares plane through the nearest parents.

    The first entry of every row belongs to the cell's own parent.
    """
    count = min(NEIGHBOURS, len(centres) - 1)
    tree = scipy.spatial.KDTree(centres, boxsize=period, balanced_tree=False, compact_nodes=False)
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
    data = np.column_stack([-shares.sum(axis=1), shares]).astype(np.float32)
    pointers = np.arange(0, data.size + 1, count + 1, dtype=np.int32)
    return csr_array((data.ravel(), near.astype(np.int32)[parent].ravel(), pointers), shape=(len(parent), len(centres)))
