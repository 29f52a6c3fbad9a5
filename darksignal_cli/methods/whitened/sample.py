"""The points on which the response is sought: the pixels themselves, or on a large map a stand-in for them.

Large scales need every galaxy but few cells, and small scales need only a part of the sky. So a large map is
replaced by its means over quadtree cells, together with the single pixels of a few of those cells.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, vstack

from darksignal_cli.core.seeds import stream
from darksignal_cli.core.span import Span
from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.prepared import kept_on, neighbourhood_of, templates_of
from darksignal_cli.methods.whitened.pyramid import Pyramid
from darksignal_cli.methods.whitened.smoothing import least_risk_blend
from darksignal_cli.methods.whitened.templates import Smoothed, Templates

# A map with more pixels than the first figure is replaced by no more cells than the second.
MAX_PIXELS, MAX_CELLS = 100_000, 60_000
SINGLE_PIXELS = 40_000
PROBES = 12
# A template looks noisy if its white floor is this share of its spread.
SUSPECT_FLOOR = 0.15


@dataclass(frozen=True, eq=False)
class Points:
    """The `pyramids` take consecutive runs of the points. `gather` is (point, pixel), or None for the pixels."""

    pyramids: tuple[Pyramid, ...]
    precision: Array
    gather: Any = None

    @classmethod
    def of(cls, footprint: Footprint) -> Self:
        geometry, precision = footprint.geometry, footprint.precision
        codes, positions, period = geometry.quadtree, geometry.positions, geometry.period
        if len(codes) <= MAX_PIXELS:
            return cls((Pyramid.of(codes, positions, precision, period),), precision)
        cells, depth = np.sort(codes), 0
        while len(cells) > MAX_CELLS:
            cells, depth = cells >> 2, depth + 1
            cells = cells[np.r_[True, cells[1:] != cells[:-1]]]
        cell = np.searchsorted(cells, codes >> 2 * depth)
        totals = np.bincount(cell, precision).astype(float)
        means = csr_array((precision / totals[cell], (cell, np.arange(len(cell)))))
        rows = np.flatnonzero((stream(0, "single pixels").random(len(cells)) < SINGLE_PIXELS / len(cell))[cell])
        singles = csr_array((np.ones(len(rows)), rows, np.arange(len(rows) + 1)), shape=(len(rows), len(cell)))
        fine = Pyramid.of(codes[rows], positions[rows], precision[rows], period, depth)
        coarse = Pyramid.of(cells, means @ positions, totals, period)
        return cls((fine, coarse), np.r_[precision[rows], totals], vstack([singles, means], format="csr"))

    @cached_property
    def probes(self) -> Array:
        """White noise (row, probe), with a spare first column for the data."""
        rows = sum(pyramid.starts[-1] for pyramid in self.pyramids)
        return stream(0, "probes").standard_normal((rows, PROBES + 1), np.float32)

    def runs(self, values: Array) -> list[Array]:
        """The values that each pyramid takes."""
        return np.split(values, np.cumsum([pyramid.starts[1] for pyramid in self.pyramids[:-1]], dtype=int))


@dataclass(frozen=True, eq=False)
class Sample:
    points: Points
    templates: Templates
    span: Span
    suspects: Smoothed
    """The templates that look noisy, smoothed as they would be if their whole floor were noise."""


def sample_of(footprint: Footprint) -> Sample:
    return kept_on(footprint, "sample", lambda: _sample(footprint))


def _sample(footprint: Footprint) -> Sample:
    # Footprints that differ only in their templates share their points.
    known: list[tuple[Array, Points]] = kept_on(footprint.geometry, "points", list)
    if not (known and np.array_equal(known[0][0], footprint.precision)):
        known[:] = [(footprint.precision, Points.of(footprint))]
    points, whole, span = known[0][1], templates_of(footprint), footprint.span
    if points.gather is None:
        return Sample(points, whole, span, _suspects(footprint, whole))
    templates = Templates(points.gather @ whole.values, whole.axes, partial(_gathered_details, points, whole))
    # The map's own basis serves, so that slopes mean the same on both.
    coverage = points.precision / points.precision.sum()
    gathered = replace(span, coverage=coverage, basis=points.gather @ span.basis)
    return Sample(points, templates, gathered, _suspects(footprint, templates))


def _suspects(footprint: Footprint, on_points: Templates) -> Smoothed:
    whole, neighbourhood = templates_of(footprint), neighbourhood_of(footprint.geometry)
    floors = neighbourhood.floors(whole.values)
    noisy = [number for number, floor in enumerate(floors) if floor > SUSPECT_FLOOR * whole.axes[number].spread]
    blends = {number: least_risk_blend(own, floors[number]) for number, own in whole.details(noisy).items()}
    return Smoothed(on_points, blends, np.zeros(len(floors)), whole.axes)


def _gathered_details(points: Points, whole: Templates, numbers: list[int]) -> list[Array]:
    return [np.array([points.gather @ each for each in own], np.float32) for own in whole.details(numbers).values()]
