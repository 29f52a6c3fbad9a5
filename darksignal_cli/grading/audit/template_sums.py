"""The sums that the templates take of a map: its mean in each trend bin, and its linear coefficients."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from darksignal_cli.core.span import Span
from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.base import Array, Flags, Geometry
from darksignal_cli.grading.audit.trends import TrendBins
from darksignal_cli.statistics.sky_covariance import Fold, SkyCovariance, resolved_modes, weighted_products

# Rows are transformed in batches of about this many values.
BATCH_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class TemplateSums:
    """Their transforms depend on the footprint alone, so every sample on it shares them.

    The sums are ordered: the trend bins, and then the coefficients on the span's basis.
    """

    geometry: Geometry
    span: Span
    bins: TrendBins
    fold: Fold
    modes: Array
    """The folded modes of each sum's map, with axes (sum, slot)."""

    @classmethod
    def of(cls, footprint: Footprint, threads: int) -> "TemplateSums":
        twins = (sums for other, sums in list(_by_footprint.items()) if other.equals(footprint))
        return next(twins, None) or _by_footprint.setdefault(footprint, cls._transformed(footprint, threads))

    @classmethod
    def _transformed(cls, footprint: Footprint, threads: int) -> Self:
        geometry, span = footprint.geometry, footprint.span
        bins, fold = TrendBins.of(footprint), Fold.of_modes(geometry)
        blocks = _over_rows(bins, span, lambda rows: fold(resolved_modes(geometry, rows)), threads)
        return cls(geometry, span, bins, fold, np.concatenate(blocks))

    def covariance(self, sky: SkyCovariance, threads: int) -> Array:
        """With axes (sum, sum)."""
        fold, root = Fold.of_pixels(self.geometry), np.sqrt(sky.per_pixel)
        blocks = _over_rows(self.bins, self.span, lambda rows: fold(rows * root), threads)
        return sky.matrix(self.modes, self.fold, blocks)

    def after_linear_fit(self, covariance: Array) -> Array:
        """Of the bins' means m − Mβ once the linear fit is taken out. M holds the means of each basis map."""
        step = np.hstack([np.eye(len(self.bins.shares)), -self._basis_means])
        return step @ covariance @ step.T

    @cached_property
    def _basis_means(self) -> Array:
        return np.array([self.bins.means(column) for column in self.span.basis.T]).T

    def basis_power(self, in_band: Flags) -> Array:
        """The sum of `weighted_modes` products of the basis maps, over the modes flagged, with axes (map, map)."""
        scale = 1 / (self.geometry.sky_fraction * np.mean(self.span.coverage**2))
        flags = self.fold.mean(in_band[: len(self.fold.slots)].astype(float))
        return scale * weighted_products(self.modes[len(self.bins.shares) :, flags > 0], flags[flags > 0])


_by_footprint: WeakKeyDictionary[Footprint, TemplateSums] = WeakKeyDictionary()


def _over_rows(bins: TrendBins, span: Span, apply: Callable[[Array], Array], threads: int) -> list[Array]:
    """`apply` on the maps of every sum, a few at a time. The transforms release the interpreter's lock."""
    places = [(template, k) for template, own in enumerate(bins.slices) for k in range(own.stop - own.start)]

    def row(index: int) -> Array:
        return bins.row(*places[index]) if index < len(places) else span.coverage * span.basis[:, index - len(places)]

    count, step = len(places) + span.rank, max(BATCH_VALUES // len(span.coverage), 1)
    batches = (range(start, min(start + step, count)) for start in range(0, count, step))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda batch: apply(np.array([row(index) for index in batch])), batches))
