"""What the data tier expects of sound weights. It depends on the data, and on no particular weights."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from darksignal_cli.core.corrector import Correction, apply_prediction
from darksignal_cli.core.seeds import stream
from darksignal_cli.core.survey import Survey
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.geometry.bands import Band, band_means, band_slices, gate_bands, weighted_modes
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.grading.audit.template_sums import TemplateSums
from darksignal_cli.grading.audit.trends import Gamma, TrendNull
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.statistics.sky_covariance import SkyCovariance

# The fewest and the most draws from the posterior. With fewer, the 95% point would rest on one draw.
BASELINES = (32, 64)


@dataclass(frozen=True, eq=False)
class Baselines:
    """The modes of the data, corrected for each response that they allow."""

    centre: Array
    offsets: Array
    """From that centre, with axes (draw, mode). Single precision is enough for these small differences."""

    @classmethod
    def of(cls, survey: Survey, responses: Iterable[Array], count: int, below: int, threads: int = 1) -> Self:
        def modes(response: Array) -> Array:
            return weighted_modes(
                survey.geometry, survey.coverage, [apply_prediction(survey, response).corrected], below
            )[0]

        responses = iter(responses)
        first = modes(next(responses))
        offsets = np.zeros((count, len(first)), np.float32)
        with ThreadPoolExecutor(threads) as pool:
            for start in range(1, count, threads):
                offsets[start : start + threads] = np.array(list(pool.map(modes, islice(responses, threads)))) - first
        mean = offsets.mean(axis=0)
        offsets -= mean
        return cls(first + mean, offsets)


@dataclass(frozen=True, eq=False)
class Expectations:
    """Arrays by band are relative to `signal_power`, the signal's own."""

    survey: Survey
    """With the fitted response in each outlier, so that none swamps a test."""
    outlying: tuple[Index, Array]
    """The outliers' rows, and their own contrast."""
    bands: Sequence[Band]
    reference: Correction
    sky: SkyCovariance
    trends: TrendNull
    fitted_trends: Gamma
    """The total χ² of a corrected sky."""
    signal_power: Array
    mode_power: Array
    """Signal plus noise, for every mode."""
    linear_error: Array
    linear_error_variance: Array
    """The mean and variance over skies of the power of linear regression's chance fit."""
    baselines: Baselines

    @classmethod
    def of(cls, setup: SurveySetup, bands: Sequence[Band], draws: int = BASELINES[1], threads: int = 1) -> Self:
        assert setup.survey is not None and setup.fitted_response is not None and setup.outliers is not None
        survey, footprint, recipe = setup.clean_survey, setup.footprint, setup.recipe
        geometry, reference = footprint.geometry, apply_prediction(survey, setup.fitted_response)
        signal = recipe.spectrum.at(geometry.mode_scales)
        with one_thread():
            count = int(np.clip(draws, *BASELINES))
            responses = setup.reference_fit.draws(count, stream(setup.seed, "responses"))
            baselines = Baselines.of(survey, responses, count, bands[-1].high, threads)
            noise = recipe.noise / footprint.precision * (1 if reference.weights is None else reference.weights)
            extra = _power_beyond_the_mocks(setup, baselines)
            sky = SkyCovariance.of(geometry, signal, recipe.signal_sd**2, noise, extra)
            sums = TemplateSums.of(footprint, threads)
            covariance, bins = sums.covariance(sky, threads), len(sums.bins.shares)
            trends = TrendNull.of(sums.bins, covariance[:bins, :bins])
            fitted = _as_flat_as(trends.total_under(sums.after_linear_fit(covariance)), trends, reference.corrected)
            signal_power = band_means(geometry, bands, signal)
            errors = _chance_fit_power(sums, covariance[bins:, bins:], bands)
        rows = setup.outliers.rows
        level = survey.density / setup.survey.density if survey.density and setup.survey.density else 1.0
        return cls(
            survey,
            (rows, (1 + setup.survey.values[rows]) / level - 1),
            bands,
            reference,
            sky,
            trends,
            fitted,
            signal_power,
            signal + recipe.noise * footprint.noise_power,
            errors[0] / signal_power,
            errors[1] / signal_power**2,
            baselines,
        )

    def weighted(self, weights: Array) -> Array:
        """The map that `weights` make. An outlier that they tame better than the reference does keeps its own value."""
        corrected, (rows, own) = (1 + self.survey.values) * weights - 1, self.outlying
        tamed = (1 + own) * weights[rows] - 1
        corrected[rows] = np.where(np.abs(tamed) < np.abs(corrected[rows]), tamed, corrected[rows])
        return corrected


def _power_beyond_the_mocks(setup: SurveySetup, baselines: Baselines) -> Array:
    """For each mode, what its band of the corrected data holds beyond the mocks. Chance overlaps grow with it.

    The mean baseline is the best estimate of the clean sky. The reference's own fit leaves faint contamination in,
    which would widen the very tests that are meant to find it.
    """
    geometry, powers = setup.footprint.geometry, setup.mode_powers
    bands, extra = gate_bands(geometry), np.zeros(len(geometry.mode_scales))
    data = np.r_[baselines.centre**2, powers.data[len(baselines.centre) :]]
    excess = np.maximum(band_means(geometry, bands, data - powers.mocks), 0)
    signal = setup.recipe.spectrum.at(geometry.mode_scales) + 1e-300
    for (start, stop), power in zip(band_slices(geometry, bands), excess, strict=True):
        extra[start:stop] = power * signal[start:stop] / signal[start:stop].mean()
    return extra


def _as_flat_as(after_linear: Gamma, trends: TrendNull, reference: Array) -> Gamma:
    """Nonlinear terms that the data need flatten the trends further, by as much as they did for the reference."""
    reached = trends.chi_squared(trends.bins.means(reference)).sum()
    return Gamma(after_linear.shape, after_linear.scale * min(max(reached / after_linear.mean, 1e-12), 1))


def _chance_fit_power(sums: TemplateSums, covariance: Array, bands: Sequence[Band]) -> Array:
    """A fit with coefficients β ~ N(0, Σ) has the band power βᵀGβ: its mean tr GΣ and its variance 2 tr (GΣ)².

    G holds the band's cross-powers of the basis maps. The axes are (moment, band).
    """
    scales, moments = sums.geometry.mode_scales, []
    for band in bands:
        inside = (band.low <= scales) & (scales < band.high)
        product = sums.basis_power(inside) @ covariance / inside.sum()
        moments.append((np.trace(product), 2 * np.sum(product * product.T)))
    return np.transpose(moments)
