"""The bias and scatter of band powers at any parameters, from mocks drawn near the best fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from darksignal_cli.experiments.impact.fitting import SpectrumFit
from darksignal_cli.experiments.impact.model import FNL
from darksignal_cli.geometry.base import Array

CLEAN, CORRECTED, LINEAR = range(3)
# The bias is measured again this many σ from the best fit, so that its change stands clear of the mocks' scatter.
STEP_SIGMAS = 3
# Fits that fail more often than this leave no error worth quoting.
MIN_CONVERGED = 0.9
COVERAGES = (0.6827, 0.95)

Step = tuple[int, float]
"""A parameter, and how far it is moved."""


def steps_from(fit: SpectrumFit, reference: Array) -> list[Step]:
    """One for each parameter, in which the spectrum is linear, and one each way for f_NL."""
    model, steps = fit.model, []
    for index, (name, sigma) in enumerate(zip(model.names, fit.gaussian_errors(reference), strict=True)):
        unit = model.units[index]
        if name == FNL:
            size = min(max(STEP_SIGMAS * sigma, unit), 3 * unit + abs(reference[index]))
            steps += [(index, size), (index, -size)]
        else:
            # A weaker cross-correlation can always be drawn, where a stronger one may not exist.
            steps.append((index, unit / 2 * (-1 if name.startswith("cross_") else max(reference[index] / unit, 1))))
    return steps


@dataclass(frozen=True, eq=False)
class BiasCurve:
    """b(θ) = b₀ + Σ_k (s_k·Δ_k + c_k·Δ_k²), for Δ = θ − `reference`. The bias is linear in the spectrum."""

    reference: Array
    offset: Array
    slopes: Array
    curvatures: Array
    """These two have axes (mock, parameter, element)."""

    @classmethod
    def of(cls, reference: Array, shifts: Array, steps: Sequence[Step], stepped: Sequence[Array]) -> Self:
        """From the corrected less the clean vector of each mock, at the reference and, for the first few, each step."""
        changes = np.array(stepped) - shifts[: len(stepped[0])]
        slopes, curvatures = np.zeros((2, changes.shape[1], len(reference), shifts.shape[1]))
        for parameter in range(len(reference)):
            own = [number for number, (index, _) in enumerate(steps) if index == parameter]
            size = steps[own[0]][1]
            slopes[:, parameter] = np.mean([changes[number] / steps[number][1] for number in own], axis=0)
            curvatures[:, parameter] = changes[own].mean(axis=0) / size**2 if len(own) == 2 else 0
        return cls(reference, shifts.mean(axis=0), slopes, curvatures)

    def __call__(self, parameters: Array) -> Array:
        moved = parameters - self.reference
        return self.offset + moved @ self.slopes.mean(axis=0) + moved**2 @ self.curvatures.mean(axis=0)

    def changes(self, parameters: Array) -> Array:
        """b(θ) − b₀ in each mock, with axes (mock, element)."""
        moved = parameters - self.reference
        return moved @ self.slopes + moved**2 @ self.curvatures

    def gradients(self, parameters: Array) -> Array:
        """∂b/∂θ in each mock, with axes (mock, parameter, element)."""
        return self.slopes + 2 * (parameters - self.reference)[:, None] * self.curvatures


@dataclass(frozen=True, eq=False)
class Calibration:
    fit: SpectrumFit
    reference: Array
    mocks: Array
    """With axes (version, mock, element), for the versions CLEAN, CORRECTED and LINEAR."""
    curves: dict[int, BiasCurve]
    """By version."""

    @classmethod
    def of(cls, fit: SpectrumFit, reference: Array, steps: Sequence[Step], by_sky: Sequence[Array]) -> Self:
        """`by_sky` has the mocks at the reference and then at each step, each with axes (mock, version, element)."""
        curves = {}
        for version in (CORRECTED, LINEAR):
            shifts, *stepped = (mocks[:, version] - mocks[:, CLEAN] for mocks in by_sky)
            curves[version] = BiasCurve.of(reference, shifts, steps, stepped)
        return cls(fit, reference, np.moveaxis(by_sky[0], 1, 0), curves)

    def scatter(self, parameters: Array) -> Array:
        """The mocks less their mean, as they would be at these parameters."""
        centred = self.mocks - self.mocks.mean(axis=1, keepdims=True)
        return self.fit.whitening.carry(centred, self.fit.power(self.reference), self.fit.power(parameters))

    def monte_carlo_error(self, parameters: Array, projector: Array, version: int) -> Array:
        """Of the shift that a version's bias gives each parameter."""
        scatter = self.scatter(parameters)
        samples = (scatter[version] - scatter[CLEAN], self.curves[version].changes(parameters))
        return np.sqrt(sum(np.var(each @ projector.T, axis=0, ddof=1) / len(each) for each in samples))

    def trial_fits(self, parameters: Array, version: int) -> tuple[Array, Array]:
        """The mean error of the debiased fit, and its `COVERAGES` half-widths, over mocks whose truth is `parameters`.

        A fit to a few modes of a nonlinear model is biased even without any correction, and this measures that too.
        Its tails are heavy, so that ± one standard deviation would cover more than 68%.
        """
        curve = self.curves[version]
        vectors = self.fit.signal(parameters, curve) + self.scatter(parameters)[version]
        found, converged = self.fit.nearest(vectors, parameters, curve)
        if converged.mean() < MIN_CONVERGED:
            return np.zeros_like(parameters), np.full((len(COVERAGES), len(parameters)), np.inf)
        mean = found.mean(axis=0)
        return mean - parameters, np.quantile(np.abs(found - mean), COVERAGES, axis=0, method="weibull")

    def debias(self, vector: Array, version: int = CORRECTED) -> tuple[Array, Array]:
        """The parameters whose mocks, once corrected, would give this vector; and their half-widths."""
        found = self.fit.best(vector, self.curves[version])
        offset, widths = self.trial_fits(found, version)
        return found - offset, widths
