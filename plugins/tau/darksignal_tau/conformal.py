"""Split conformal prediction intervals, which adapt to τ and to the cube."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.linear_model import GammaRegressor
from sklearn.preprocessing import StandardScaler

from darksignal_cli import InputError
from darksignal_cli.plugin import Array

KNOTS = 21
# τ + b(τ) must rise to be inverted. Where it hardly does, the interval spans that whole stretch of τ.
MIN_SLOPE = 0.05
# A ridge worth about this many cubes, so that a small suite gets intervals of nearly one width.
WIDTH_PENALTY = 20
MAX_FEATURE = 4


def half_width(residuals: Array, level: float) -> float:
    """The ⌈(n + 1) · level⌉-th smallest of n absolute residuals on cubes that were never trained on.

    A new cube drawn as those were has a smaller residual with probability `level` or more.
    """
    if not 0 < level < 1:
        raise InputError(f"--level is a fraction between 0 and 1, such as 0.9, not {level:g}.")
    rank = max(math.ceil((len(residuals) + 1) * level - 1e-9), 1)
    if rank > len(residuals):
        raise InputError(
            f"{len(residuals)} calibration boxes cannot support --level {level:g}. Lower it, or train on more boxes."
        )
    return float(np.sort(np.abs(residuals))[rank - 1])


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """How the error depends on τ and on the cube: τ̂ = τ + b(τ) + s(cube) ε. Fitted out of fold."""

    bias: Array
    """Two rows: τ, and b(τ). Beyond them b is constant."""
    width: Array
    """Three rows: each feature's mean, its standard deviation and its coefficient in ln s."""

    @classmethod
    def learn(cls, true: Array, estimates: Array, summaries: Array) -> Self:
        knots = np.linspace(true.min(), true.max(), KNOTS)
        expected = knots + np.polynomial.Polynomial.fit(true, estimates - true, min(3, len(set(true)) - 1))(knots)
        rises = np.maximum(np.diff(expected), MIN_SLOPE * np.diff(knots))
        rising = np.cumsum([0, *rises])
        bias = rising + np.mean(expected - rising) - knots
        sizes = np.abs(estimates - true - np.interp(true, knots, bias))
        features = _features(estimates, summaries, knots)
        scaler = StandardScaler().fit(features)
        regression = GammaRegressor(alpha=WIDTH_PENALTY / len(true), max_iter=1000)
        regression.fit(scaler.transform(features), np.maximum(sizes / (sizes.mean() or 1), 1e-6))
        return cls(np.stack([knots, bias]), np.stack([scaler.mean_, scaler.scale_, regression.coef_]))

    def scale(self, estimates: Array, summaries: Array) -> Array:
        """s, to within a constant that calibration sets."""
        mean, spread, coefficients = self.width
        standard = (_features(estimates, summaries, self.bias[0]) - mean) / spread
        return np.exp(np.clip(standard, -MAX_FEATURE, MAX_FEATURE) @ coefficients)

    def residuals(self, true: Array, estimates: Array, summaries: Array) -> Array:
        """ε"""
        return (estimates - true - np.interp(true, *self.bias)) / self.scale(estimates, summaries)

    def invert(self, expected: Array) -> Array:
        """The τ for which τ + b(τ) takes each of these values."""
        return expected - np.interp(expected, self.bias.sum(axis=0), self.bias[1])


@dataclass(frozen=True, eq=False)
class Intervals:
    residuals: Array
    """Of the calibration cubes: ε, or τ̂ − τ where there is no error model."""
    errors: ErrorModel | None = None
    """Without one, every interval has the same width."""

    def bounds(self, estimates: Array, summaries: Array, level: float) -> tuple[Array, Array]:
        """Every τ with |τ̂ − τ − b(τ)| ≤ q s, for the conformal quantile q of |ε|, and τ̂ itself.

        Inverting b, as in Neyman's construction, makes an interval reach outwards where estimates level off. Coverage
        on average is guaranteed whatever b and s are; at each τ it is as good as they are.
        """
        reach = half_width(self.residuals, level)
        if self.errors is None:
            return estimates - reach, estimates + reach
        reaches = reach * self.errors.scale(estimates, summaries)
        low, high = self.errors.invert(estimates - reaches), self.errors.invert(estimates + reaches)
        return np.minimum(low, estimates), np.maximum(high, estimates)


def _features(estimates: Array, summaries: Array, knots: Array) -> Array:
    """The estimate and its square, and the mean over slices of each statistic, which shows the level of noise."""
    place = (estimates - knots.mean()) / np.ptp(knots)
    return np.column_stack([place, place**2, summaries.mean(axis=2)])
