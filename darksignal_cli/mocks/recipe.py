"""Mock surveys: a signal, a selection and noise, on a fixed footprint."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from darksignal_cli.core.corrector import SELECTION_FLOOR
from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.core.survey import Footprint, Survey, World
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.mocks.fields import GaussianField, LogNormalField


@dataclass(frozen=True)
class SkySummary:
    """What the mocks assume. Verdicts depend on it."""

    spectrum: str
    signal_sd: float
    noise_sd: float
    density: float | None
    noise_origin: str


@dataclass(frozen=True, eq=False)
class MockRecipe:
    """The recipe for mocks. `noise` is the variance of the contrast in a fully covered pixel."""

    footprint: Footprint
    spectrum: Spectrum
    draw_signal: Callable[[np.random.Generator], Array]
    noise: float
    noise_origin: str
    multiplicative: bool
    poisson: bool = False
    signal_is_upper_limit: bool = False

    @classmethod
    def of(
        cls,
        footprint: Footprint,
        spectrum: Spectrum,
        noise: float,
        noise_origin: str,
        multiplicative: bool,
        *flags: bool,
    ) -> Self:
        """With a log-normal signal for counts, and a Gaussian one for an additive map."""
        field = (LogNormalField if multiplicative else GaussianField).of(footprint.geometry, spectrum)
        return cls(footprint, spectrum, field, noise, noise_origin, multiplicative, *flags)

    @property
    def signal_sd(self) -> float:
        return float(np.sqrt(self.spectrum.variance(self.footprint.geometry)))

    def with_spectrum(self, spectrum: Spectrum) -> Self:
        field = LogNormalField if isinstance(self.draw_signal, LogNormalField) else GaussianField
        return replace(self, spectrum=spectrum, draw_signal=field.of(self.footprint.geometry, spectrum))

    def summary(self) -> SkySummary:
        density = 1 / self.noise if self.poisson else None
        return SkySummary(self.spectrum.origin, self.signal_sd, self.noise**0.5, density, self.noise_origin)

    def observe(self, signal: Array, response: Array | None, rng: np.random.Generator) -> World:
        """Observe `signal` with the contamination c = response, or the selection F = 1 + response.

        Counts are Poisson with mean n̄·coverage·F·(1 + signal). An additive map is signal + c + Gaussian noise.
        """
        response = np.zeros_like(signal) if response is None else response
        variance = self.noise / self.footprint.precision
        if not self.multiplicative:
            noise = np.sqrt(variance) * rng.standard_normal(len(signal))
            return World(Survey(self.footprint, signal + response + noise, False), signal, response, noise)

        # Weighted counts are drawn as Poisson counts at the density that gives their shot noise.
        selection = np.maximum(1 + response, SELECTION_FLOOR)
        selection /= np.average(selection, weights=self.footprint.coverage)
        density = rng.poisson(selection * np.maximum(1 + signal, 0) / variance) * variance
        if not density.any():
            raise InputError("A mock holds no galaxies: the density is too low for this footprint.")
        counts = density * self.footprint.coverage / self.noise
        survey = Survey.from_counts(self.footprint, counts, poisson=self.poisson)
        clean = (1 + survey.values) / selection - 1
        return World(survey, signal, survey.values - clean, clean - signal, selection)
