"""The templates on some pixels, raw and as the fit sees them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.terms import Axis, Feature, Features

# The sparse products are fastest on a few maps at once.
MAPS_AT_ONCE = 8
# A map with more pixels than the first figure is taken in pieces of the second, which stay in the processor's cache.
LARGE, PIECE = 160_000, 8_192

Blends = Mapping[int, Array]
"""The blend a of each template that is smoothed, by its column."""


@dataclass(frozen=True, eq=False)
class Templates:
    """Raw `values` (pixel, template). Their details and features are made when first needed, and kept."""

    values: Array
    axes: Mapping[int, Axis]
    find_details: Callable[[list[int]], Iterable[Array]]
    known_details: dict[int, Array] = field(default_factory=dict)
    known_features: dict[int, Feature] = field(default_factory=dict)

    def details(self, numbers: Iterable[int]) -> dict[int, Array]:
        """Of these templates, each as (blur, pixel)."""
        numbers = list(numbers)
        missing = [number for number in numbers if number not in self.known_details]
        for start in range(0, len(missing), MAPS_AT_ONCE):
            batch = missing[start : start + MAPS_AT_ONCE]
            self.known_details.update(zip(batch, self.find_details(batch), strict=True))
        return {number: self.known_details[number] for number in numbers}

    def __getitem__(self, number: int) -> Feature:
        if number not in self.known_features:
            self.known_features[number] = self.axes[number].feature(np.ascontiguousarray(self.values[:, number]))
        return self.known_features[number]


@dataclass(frozen=True, eq=False)
class Smoothed:
    """The features of x = t − a·d. Feature number `len(direction)` is the *index*, x·direction."""

    raw: Templates
    blends: Blends
    direction: Array
    axes: Mapping[int, Axis]
    known_features: dict[int, Feature] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.raw.values)

    def with_blends(self, blends: Blends) -> Self:
        same = [n for n in self.known_features if n in blends and np.array_equal(blends[n], self.blends.get(n, []))]
        return replace(self, blends=blends, known_features={n: self.known_features[n] for n in same})

    def with_index(self, direction: Array) -> Self:
        axes = {**self.axes, len(direction): Axis.of(self.combination(direction))}
        return replace(self.with_blends(self.blends), direction=direction, axes=axes)

    def removed(self, number: int) -> Array:
        """t − x, for one smoothed template."""
        return self.blends[number].astype(np.float32) @ self.raw.details([number])[number]

    @cached_property
    def noise(self) -> Array:
        """t − x, as (smoothed template, pixel), in the order of `blends`."""
        noise = np.empty((len(self.blends), len(self)), np.float32)
        for row, number in zip(noise, self.raw.details(self.blends), strict=True):
            row[:] = self.removed(number)
        return noise

    def combination(self, slopes: Array) -> Array:
        """x·slopes."""
        return self.raw.values @ slopes - sum(float(slopes[n]) * self.removed(n) for n in self.blends if slopes[n])

    def pieces(self, numbers: Iterable[int], stride: int = 1) -> Iterator[tuple[slice, Features]]:
        """Runs of every `stride`th pixel, each with these features on it."""
        if len(self) <= LARGE and stride == 1:
            yield slice(None), self
            return
        whole = {number: self[number] for number in numbers}
        for start in range(0, len(self), PIECE * stride):
            rows = slice(start, start + PIECE * stride, stride)
            yield rows, {number: Feature(own.bins[rows], own.standard[rows]) for number, own in whole.items()}

    def __getitem__(self, number: int) -> Feature:
        if number not in self.known_features:
            if number == len(self.direction):
                values = self.combination(self.direction)
            elif number in self.blends:
                values = self.raw.values[:, number] - self.removed(number)
            else:
                return self.raw[number]
            self.known_features[number] = self.axes[number].feature(values)
        return self.known_features[number]
