"""The nonlinear terms on offer: products, curves, ripples, steps, corners, tails and pairwise surfaces.

They act on *features*: each template, and the fitted linear combination of them, cut into fine bins. The bins
are spaced half by rank and half by compressed value, so a long tail is resolved but cannot dominate, and every
term but a tail stays bounded on values that the fit never saw. A tail changes the slope beyond a few standard
deviations, so that a handful of extreme pixels cannot set the slope for all the rest.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from darksignal_cli.geometry.base import Array, Index

BINS = 1024
CURVE_DEGREE = 8
RIPPLE_DEGREE = 24
SURFACE_DEGREE = 3
EDGE_SAMPLE = 50_000
# A product follows the raw values out to about this many standard deviations.
PRODUCT_REACH = 4.0
# A tail starts at one of these, in standard deviations.
TAIL_STARTS = (4, 8, 16, 32, 64, 128)

DEGREES = np.arange(1, RIPPLE_DEGREE + 1)
POLYNOMIALS = np.polynomial.legendre.legvander(np.linspace(-1, 1, BINS), RIPPLE_DEGREE)[:, 1:] * np.sqrt(
    2 * DEGREES + 1
)
# Scaling a column by its prior s.d. leaves one variance to fit for the whole term.
SMOOTH = POLYNOMIALS * DEGREES**-1.5
TABLES = {"curve": SMOOTH[:, :CURVE_DEGREE].copy(), "ripple": POLYNOMIALS[:, CURVE_DEGREE:].copy()}
SURFACE_ROWS = np.repeat(SMOOTH[:, :SURFACE_DEGREE], SURFACE_DEGREE, axis=1)
SURFACE_COLUMNS = np.tile(SMOOTH[:, :SURFACE_DEGREE], SURFACE_DEGREE)

Kind = Literal["product", "curve", "ripple", "step", "corner", "tail", "surface"]
PAIRED = ("product", "corner", "surface")
WIDTHS = {"product": 1, "step": 1, "corner": 1, "tail": 1, "surface": SURFACE_DEGREE**2} | {
    kind: t.shape[1] for kind, t in TABLES.items()
}


@dataclass(frozen=True, eq=False)
class Feature:
    """On some pixels: the bin, and the standardised value with its tails eased in."""

    bins: Index
    line: Array
    far_pixels: Index
    far_values: Array
    """Standardised, and not eased."""

    @cached_property
    def counts(self) -> Index:
        return np.bincount(self.bins, minlength=BINS)

    @cached_property
    def tail_starts(self) -> list[int]:
        """Those with a pixel well beyond them. A negative one starts a lower tail."""
        reach = {side: np.max(side * self.far_values, initial=0) for side in (-1, 1)}
        return [side * start for side in reach for start in TAIL_STARTS if reach[side] > 1.5 * start]

    def beyond(self, start: int) -> Array:
        """How far each of the far pixels lies beyond `start`."""
        return np.maximum(np.sign(start) * (self.far_values - start), 0)


@dataclass(frozen=True, eq=False)
class Axis:
    """How raw values become a feature."""

    edges: Array
    centre: float
    spread: float

    @classmethod
    def of(cls, values: Array) -> Self:
        sample = np.r_[values[:: len(values) // EDGE_SAMPLE + 1], values.min(), values.max()]
        levels, counts = np.unique(sample, return_counts=True)
        if len(levels) == 1:
            return cls(np.full(BINS - 1, levels[0]), levels[0], 1.0)
        rank = (np.cumsum(counts) - counts / 2) / len(sample)
        lowest, low, median, high, highest = np.interp([0.01, 0.16, 0.5, 0.84, 0.99], rank, levels)
        compressed = np.arcsinh((levels - median) / (high - low))
        place = sum((each - each[0]) / (each[-1] - each[0]) for each in (rank, compressed)) / 2
        trimmed = np.clip(sample, lowest, highest)
        return cls(np.interp(np.arange(1, BINS) / BINS, place, levels), trimmed.mean(), trimmed.std() or sample.std())

    def feature(self, values: Array) -> Feature:
        standard = (values - self.centre) / self.spread
        line = standard / np.sqrt(np.sqrt(1 + np.square(np.square(standard / PRODUCT_REACH))))
        far = np.flatnonzero(np.abs(standard) > TAIL_STARTS[0])
        bins = np.searchsorted(self.edges, values).astype(np.int16)
        return Feature(bins, line.astype(np.float32), far, standard[far])


@dataclass(frozen=True)
class Term:
    """`other` is a second feature.

    `cuts` holds the first bin above a step or above each side of a corner, or else where a tail starts.
    """

    kind: Kind
    feature: int
    other: int = 0
    cuts: tuple[int, ...] = ()

    @property
    def width(self) -> int:
        return WIDTHS[self.kind]

    @property
    def features(self) -> frozenset[int]:
        return frozenset((self.feature, self.other) if self.kind in PAIRED else (self.feature,))

    def columns(self, features: Mapping[int, Feature]) -> Array:
        own = features[self.feature]
        if self.kind == "step":
            return (own.bins >= self.cuts[0]).astype(float)[:, None]
        if self.kind == "corner":
            return ((own.bins >= self.cuts[0]) & (features[self.other].bins >= self.cuts[1])).astype(float)[:, None]
        if self.kind == "tail":
            column = np.zeros((len(own.bins), 1))
            column[own.far_pixels, 0] = own.beyond(self.cuts[0])
            return column
        if self.kind == "product":
            return (own.line * features[self.other].line).astype(float)[:, None]
        if self.kind == "surface":
            return SURFACE_ROWS.take(own.bins, axis=0) * SURFACE_COLUMNS.take(features[self.other].bins, axis=0)
        return TABLES[self.kind].take(own.bins, axis=0)
