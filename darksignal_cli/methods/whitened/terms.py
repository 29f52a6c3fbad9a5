"""The nonlinear terms on offer: products, curves, ripples, steps, corners, tails, surfaces and triple products.

They act on *features*: each template, and the fitted linear combination of them, cut into fine bins. The bins
are spaced half by rank and half by compressed value, so a long tail is resolved but cannot dominate, and every
term but a tail stays bounded on values that the fit never saw. A tail changes the slope beyond a few standard
deviations, so that a handful of extreme pixels cannot set the slope for all the rest.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol, Self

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
LEGENDRE = np.polynomial.legendre.legvander(np.linspace(-1, 1, BINS), RIPPLE_DEGREE)[:, 1:]
POLYNOMIALS = (LEGENDRE * np.sqrt(2 * DEGREES + 1)).astype(np.float32)
# Scaling a column by its prior s.d. leaves one variance to fit for the whole term.
SMOOTH = (POLYNOMIALS * DEGREES**-1.5).astype(np.float32)
TABLES = {"curve": SMOOTH[:, :CURVE_DEGREE].copy(), "ripple": POLYNOMIALS[:, CURVE_DEGREE:].copy()}
SURFACE_ROWS = np.repeat(SMOOTH[:, :SURFACE_DEGREE], SURFACE_DEGREE, axis=1)
SURFACE_COLUMNS = np.tile(SMOOTH[:, :SURFACE_DEGREE], SURFACE_DEGREE)

Kind = Literal["product", "curve", "ripple", "step", "corner", "tail", "surface", "triple"]
ARITY = {"product": 2, "corner": 2, "surface": 2, "triple": 3}
WIDTHS = {"surface": SURFACE_DEGREE**2} | {kind: table.shape[1] for kind, table in TABLES.items()}


@dataclass(frozen=True, eq=False)
class Feature:
    """On some pixels: the bin, and the standardised value z."""

    bins: Index
    standard: Array

    @cached_property
    def line(self) -> Array:
        """z / (1 + (z / PRODUCT_REACH)⁴)^¼, which follows z and then levels off."""
        bounded = np.clip(self.standard, -1e4, 1e4)
        return bounded / np.sqrt(np.sqrt(1 + np.square(np.square(bounded / PRODUCT_REACH))))

    @cached_property
    def place(self) -> Array:
        """The bin, from −√3 to √3."""
        return POLYNOMIALS[:, 0].take(self.bins)

    @cached_property
    def counts(self) -> Index:
        return np.bincount(self.bins, minlength=BINS)

    @cached_property
    def far_pixels(self) -> Index:
        return np.flatnonzero(np.abs(self.standard) > TAIL_STARTS[0])

    @cached_property
    def tail_starts(self) -> list[int]:
        """Those with a pixel well beyond them. A negative one starts a lower tail."""
        reach = {side: np.max(side * self.standard[self.far_pixels], initial=0) for side in (-1, 1)}
        return [side * start for side in reach for start in TAIL_STARTS if reach[side] > 1.5 * start]

    def beyond(self, start: int) -> Array:
        """How far each of the far pixels lies beyond `start`."""
        return np.maximum(np.sign(start) * (self.standard[self.far_pixels] - start), 0)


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
        bins = np.searchsorted(self.edges, values).astype(np.int16)
        return Feature(bins, ((values - self.centre) / self.spread).astype(np.float32))

    def shifted(self, feature: Feature, step: float) -> Feature:
        """About the feature of the same values plus `step`, with no new search for their bins."""
        middles = np.r_[self.edges[0], (self.edges[1:] + self.edges[:-1]) / 2, self.edges[-1]]
        moved = np.searchsorted(self.edges, middles + step).astype(np.int16)
        return Feature(moved.take(feature.bins), feature.standard + np.float32(step / self.spread))


class Features(Protocol):
    def __getitem__(self, number: int, /) -> Feature: ...


@dataclass(frozen=True)
class Term:
    """`other` and `third` are further features, for the kinds that take them.

    `cuts` holds the first bin above a step or above each side of a corner, or else where a tail starts.
    """

    kind: Kind
    feature: int
    other: int = 0
    cuts: tuple[int, ...] = ()
    third: int = 0

    @property
    def width(self) -> int:
        return WIDTHS.get(self.kind, 1)

    @property
    def arguments(self) -> tuple[int, ...]:
        return (self.feature, self.other, self.third)[: ARITY.get(self.kind, 1)]

    @property
    def features(self) -> frozenset[int]:
        return frozenset(self.arguments)

    def columns(self, features: Features) -> Array:
        """The term's basis functions, as (pixel, column)."""
        own = features[self.feature]
        if self.kind in TABLES:
            return TABLES[self.kind].take(own.bins, axis=0)
        if self.kind == "surface":
            return SURFACE_ROWS.take(own.bins, axis=0) * SURFACE_COLUMNS.take(features[self.other].bins, axis=0)
        column: Any
        if self.kind == "step":
            column = own.bins >= self.cuts[0]
        elif self.kind == "corner":
            column = (own.bins >= self.cuts[0]) & (features[self.other].bins >= self.cuts[1])
        elif self.kind == "product":
            column = own.line * features[self.other].line
        elif self.kind == "triple":
            column = own.place * features[self.other].place * features[self.third].place
        else:
            column = np.zeros(len(own.bins), np.float32)
            column[own.far_pixels] = own.beyond(self.cuts[0])
        return column.astype(np.float32, copy=False)[:, None]

    def values(self, features: Features, coefficients: Array) -> Array:
        """columns · coefficients."""
        if self.kind in TABLES:
            return (TABLES[self.kind] @ coefficients).take(features[self.feature].bins)
        columns = self.columns(features)
        return columns[:, 0] * coefficients[0] if self.width == 1 else columns @ coefficients.astype(np.float32)
