"""What a corrector sees: a footprint to predict on, and a survey to learn from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from darksignal_cli.core.span import Span
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Geometry, Index


@dataclass(frozen=True, eq=False)
class Footprint:
    """Valid pixels with their templates (one row each) and `coverage`, the observed fraction of each, but no values.

    `noise_scale` is each pixel's noise variance relative to what its coverage implies.
    """

    geometry: Geometry
    templates: Array
    template_names: tuple[str, ...]
    coverage: Array
    noise_scale: Array | None = None

    def __post_init__(self) -> None:
        pixels = len(self.geometry.pixels)
        _check_shape("templates", self.templates, (pixels, len(self.template_names)))
        _check_shape("coverage", self.coverage, (pixels,))
        if self.noise_scale is not None:
            _check_shape("noise_scale", self.noise_scale, (pixels,))

    def __len__(self) -> int:
        return len(self.coverage)

    @property
    def weights(self) -> Array:
        """`coverage`, under the name that the corrector interface documents: a regressor's sample weights."""
        return self.coverage

    @cached_property
    def span(self) -> Span:
        return Span.of(self.templates, self.coverage)

    @property
    def precision(self) -> Array:
        """Each pixel's inverse noise variance, relative to a typical fully covered pixel."""
        return self.coverage if self.noise_scale is None else self.coverage / self.noise_scale

    @property
    def noise_power(self) -> float:
        """The band power of noise that has unit variance in a fully covered pixel."""
        return float(self.geometry.pixel_area * np.average(1 / self.precision, weights=self.coverage**2))

    def equals(self, other: "Footprint") -> bool:
        arrays = ((each.geometry.pixels, each.precision, each.coverage, each.templates) for each in (self, other))
        labels = {(str(each.geometry.describe()), each.template_names) for each in (self, other)}
        return self is other or (len(labels) == 1 and all(map(np.array_equal, *arrays)))

    def subset(self, index: Index) -> Self:
        return replace(
            self,
            geometry=self.geometry.subset(index),
            templates=self.templates[index],
            coverage=self.coverage[index],
            noise_scale=None if self.noise_scale is None else self.noise_scale[index],
        )

    def with_templates(self, templates: Array, names: tuple[str, ...]) -> Self:
        return replace(self, templates=templates, template_names=names)


@dataclass(frozen=True, eq=False)
class Survey:
    """A density contrast on a footprint.

    A `multiplicative` survey is corrected by weights, and any other by subtraction. `density` is the mean
    count in a fully covered pixel, where the data are Poisson counts.
    """

    footprint: Footprint
    values: Array
    multiplicative: bool
    density: float | None = None

    def __post_init__(self) -> None:
        _check_shape("values", self.values, (len(self.footprint),))

    @classmethod
    def from_counts(cls, footprint: Footprint, counts: Array, *, poisson: bool = True) -> Self:
        _check_shape("counts", counts, (len(footprint),))
        density = float(counts.sum() / footprint.coverage.sum())
        return cls(footprint, counts / (density * footprint.coverage) - 1, True, density if poisson else None)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def templates(self) -> Array:
        return self.footprint.templates

    @property
    def template_names(self) -> tuple[str, ...]:
        return self.footprint.template_names

    @property
    def coverage(self) -> Array:
        return self.footprint.coverage

    @property
    def weights(self) -> Array:
        """`coverage`, under the name that the corrector interface documents: a regressor's sample weights."""
        return self.coverage

    @property
    def geometry(self) -> Geometry:
        return self.footprint.geometry

    @property
    def counts(self) -> Array | None:
        if self.density is None:
            return None
        return np.round((1 + self.values) * self.density * self.coverage, 6)

    def subset(self, index: Index) -> Self:
        return replace(self, footprint=self.footprint.subset(index), values=self.values[index])


@dataclass(frozen=True, eq=False)
class World:
    """A simulated survey with its truth: survey.values = signal + contamination + noise.

    For counts, `selection` is F, and the contamination is all that F changes: (F − 1)(1 + signal + noise).
    """

    survey: Survey
    signal: Array
    contamination: Array
    noise: Array
    selection: Array | None = None

    @property
    def ideal_prediction(self) -> Array:
        """What a perfect corrector would return."""
        return self.contamination if self.selection is None else self.selection - 1


def _check_shape(name: str, array: Array, shape: tuple[int, ...]) -> None:
    if np.shape(array) != shape:
        raise InputError(f"The {name} have shape {np.shape(array)}, and this footprint needs {shape}.")
