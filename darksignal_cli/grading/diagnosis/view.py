"""The data before and after weighting, for a report to draw."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import stdtrit

from darksignal_cli.core.seeds import stream
from darksignal_cli.geometry.bands import Band, band_means, log_bands, weighted_modes
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.diagnosis.masking import with_mean_in
from darksignal_cli.grading.survey_setup import SurveySetup

# Large maps get fewer mocks, since these only shade a plot.
MOCKS = (12, 64)
MOCK_PIXELS = 8_000_000
MIN_MODES = 10


@dataclass(frozen=True, eq=False)
class Spectra:
    """Pseudo-C_ℓ by band, with shot noise. `low` to `high` holds 95% of mocks."""

    bands: tuple[Band, ...]
    before: Array
    after: Array
    without_outliers: Array | None
    """After. None where there are no outliers."""
    typical: Array
    low: Array
    high: Array


@dataclass(frozen=True, eq=False)
class SkyView:
    setup: SurveySetup
    before: Array
    after: Array

    @classmethod
    def of(cls, setup: SurveySetup, weights: Array) -> Self | None:
        """None without data, and where they are blind."""
        if setup.survey is None or setup.blind:
            return None
        return cls(setup, setup.survey.values, (1 + setup.survey.values) * weights - 1)

    @cached_property
    def spectra(self) -> Spectra:
        """The mocks have perfect weights, and then lose what a linear fit to the templates must."""
        setup, footprint, recipe = self.setup, self.setup.footprint, self.setup.recipe
        geometry, bands = footprint.geometry, log_bands(footprint.geometry, min_modes=MIN_MODES)

        def power(contrast: Array) -> Array:
            return band_means(geometry, bands, weighted_modes(geometry, footprint.coverage, [contrast])[0] ** 2)

        def mock(index: int) -> Array:
            rng = stream(setup.seed, "shown spectra", index)
            world = recipe.observe(recipe.draw_signal(rng), setup.fitted_response, rng)
            clean = world.signal + world.noise
            return power(clean - footprint.span.project(clean))

        count = int(np.clip(MOCK_PIXELS // len(footprint), *MOCKS))
        # The cube root of a χ² variable is nearly Gaussian.
        roots = np.cbrt([mock(index) for index in range(count)])
        centre, reach = roots.mean(axis=0), stdtrit(count - 1, 0.975) * roots.std(axis=0, ddof=1)
        low, high = np.maximum(centre - reach, centre / 10) ** 3, (centre + reach) ** 3
        trusted = None
        if setup.outliers and setup.outliers.count:
            trusted = power(with_mean_in(self.after, setup.outliers.rows, footprint.coverage))
        return Spectra(bands, power(self.before), power(self.after), trusted, centre**3, low, high)
