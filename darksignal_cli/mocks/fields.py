"""Random fields on a footprint."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from darksignal_cli.core.span import Span
from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Geometry


@dataclass(frozen=True, eq=False)
class GaussianField:
    geometry: Geometry
    power: Array

    @classmethod
    def of(cls, geometry: Geometry, spectrum: Spectrum) -> Self:
        return cls(geometry, spectrum.at(geometry.scales))

    def __call__(self, rng: np.random.Generator) -> Array:
        return self.geometry.draw(self.power, rng)


class LogNormalField(GaussianField):
    """exp(g − σ²/2) − 1, where g has the correlation function ln(1 + ξ) (Coles & Jones 1991)."""

    @classmethod
    def of(cls, geometry: Geometry, spectrum: Spectrum) -> Self:
        correlation = geometry.correlation(spectrum.at(geometry.scales))
        if correlation.min() <= -1:
            raise InputError(f"No density contrast has this much power: check the spectrum ({spectrum.origin}).")
        return cls(geometry, np.maximum(geometry.power_from(np.log1p(correlation)), 0.0))

    def __call__(self, rng: np.random.Generator) -> Array:
        return np.expm1(super().__call__(rng) - self.geometry.variance(self.power) / 2)


def smooth_maps(geometry: Geometry, count: int, rng: np.random.Generator, slope: float = 3) -> Array:
    """Unit-variance columns with power ∝ (scale + 3)^−slope up to 48, like a survey's templates."""
    field = GaussianField.of(geometry, Spectrum.power_law(geometry, slope, offset=3, cutoff=48))
    maps = np.column_stack([field(rng) for _ in range(count)])
    return (maps - maps.mean(axis=0)) / maps.std(axis=0)


def with_correlation(field: Array, span: Span, rho: float, sd: float, rng: np.random.Generator) -> Array:
    """The ρ construction, s = sd·(√(1 − ρ²)·u + ρ·v): exactly ρ² of the variance lies in the span.

    u is the field without its part in the span, and v a random direction in it; both have unit variance.
    """
    if not 0 <= rho <= 1:
        raise InputError(f"`rho` must be between 0 and 1, not {rho:g}.")
    outside = span.standardise(field - span.project(field))
    inside = span.standardise(span.basis @ rng.standard_normal(span.rank))
    return sd * (np.sqrt(1 - rho**2) * outside + rho * inside)
