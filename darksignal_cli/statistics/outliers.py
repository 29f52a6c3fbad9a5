"""Pixels that no galaxy field would give: a globular cluster, a satellite trail, a hole that the mask missed."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import wrightomega, xlogy

from darksignal_cli.core.corrector import SELECTION_FLOOR
from darksignal_cli.core.results import NOT_IN_JSON
from darksignal_cli.core.survey import Survey
from darksignal_cli.geometry.base import Array, Flags, Index
from darksignal_cli.geometry.sphere import Sphere

# Chance puts one pixel in 500 million this far out, so a clean map of Nside 1024 has none.
OUTLIER_SIGMAS = 6.0
# Outliers with this share of the other pixels' variance raise a fit's errors by a tenth, and are kept out of it.
SWAMPING_VARIANCE = 0.2
# The first estimate of the scatter ignores what lies beyond this quantile, so outliers may be up to 3% of a map.
BULK = 0.97
WORST_LISTED = 10


@dataclass(frozen=True)
class Outlier:
    """Angles are degrees in the frame of the data. On a flat map they are the column and the row."""

    pixel: int
    longitude: float
    latitude: float
    contrast: float
    sigmas: float


@dataclass(frozen=True)
class Outliers:
    count: int
    variance_share: float
    """The variance that they add, over that of the other pixels."""
    worst: tuple[Outlier, ...]
    rows: Index = field(metadata=NOT_IN_JSON, repr=False)
    sigmas: Array = field(metadata=NOT_IN_JSON, repr=False)
    """The `deviations` of every pixel."""

    @property
    def swamp_a_fit(self) -> bool:
        return self.variance_share > SWAMPING_VARIANCE

    def sentence(self) -> str:
        places = "; ".join(
            f"({each.longitude:.2f}, {each.latitude:.2f}), {each.sigmas:+.0f}σ" for each in self.worst[:3]
        )
        return (
            f"{self.count:,} outlying {'pixel adds' if self.count == 1 else 'pixels add'} {self.variance_share:.1%} to "
            f"the map's variance. The worst: {places}."
        )


def find_outliers(survey: Survey, fitted: Array | None = None) -> Outliers:
    """The pixels beyond OUTLIER_SIGMAS of the `fitted` response.

    With no fit, a count can be low for a good reason, so only high ones are outliers.
    """
    response = np.zeros(len(survey)) if fitted is None else fitted
    sigmas = deviations(survey, response)
    flagged = (sigmas if fitted is None and _is_counts(survey) else np.abs(sigmas)) > OUTLIER_SIGMAS
    rows = np.flatnonzero(flagged)
    residual = _residual(survey, response)
    squares = survey.coverage * (residual - np.average(residual, weights=survey.coverage * ~flagged)) ** 2
    worst = rows[np.argsort(-np.abs(sigmas[rows]))[:WORST_LISTED]]
    share = float(squares[rows].sum() / (squares[~flagged].sum() + 1e-300))
    return Outliers(len(rows), share, tuple(_listed(survey, row, sigmas[row]) for row in worst), rows, sigmas)


def without_outliers(survey: Survey, outliers: Outliers, fitted: Array | None = None) -> Survey:
    """The survey with its outliers set to the `fitted` response, and its mean density taken without them."""
    if not outliers.count:
        return survey
    response = np.zeros(len(survey)) if fitted is None else fitted
    trusted, values = survey.coverage.copy(), survey.values.copy()
    trusted[outliers.rows] = 0
    if not survey.multiplicative:
        values[outliers.rows] = response[outliers.rows] + np.average(values - response, weights=trusted)
        return replace(survey, values=values - np.average(values, weights=survey.coverage))
    selection = _selection(response)
    values[outliers.rows] = selection[outliers.rows] * (trusted @ (1 + values)) / (trusted @ selection) - 1
    level = float(np.average(1 + values, weights=survey.coverage))
    return replace(survey, values=(1 + values) / level - 1, density=survey.density and survey.density * level)


def screened(survey: Survey) -> Survey:
    """What a fit may see: the survey itself, unless its outliers would swamp the fit."""
    outliers = find_outliers(survey)
    return without_outliers(survey, outliers) if outliers.swamp_a_fit else survey


def deviations(survey: Survey, fitted: Array) -> Array:
    """How far each pixel lies from the fit, in Gaussian σ of equal probability. Those near it are given 0.

    The scatter is measured on the map itself, without the outliers, so they cannot hide behind it.
    """
    residual = _residual(survey, fitted)
    if _is_counts(survey):
        # In a sparse sample that quantile may be an empty pixel.
        start = np.minimum(residual, max(np.quantile(residual, BULK), np.median(residual[residual > -1])))
    else:
        start = np.clip(residual, *np.quantile(residual, [1 - BULK, BULK]))
    sigmas = _sigmas(survey, fitted, residual, start, np.ones(len(survey), bool))
    for _ in range(2):
        sigmas = _sigmas(survey, fitted, residual, residual, np.abs(sigmas) <= OUTLIER_SIGMAS)
    return sigmas


def poisson_lognormal_sigmas(counts: Array, expected: Array, log_variance: Array | float) -> Array:
    """The signed root of min over g of 2[N ln(N/m) − N + m] + (g + σ²/2)²/σ², where m = expected·e^g.

    This is the likelihood-ratio distance of a count N from a Poisson draw of a log-normal density (Coles & Jones
    1991). The minimum solves σ²m + ln m = ln(expected) + σ²(N − 1/2), which Wright's ω function inverts.
    """
    best = wrightomega(np.log(expected * log_variance) + log_variance * (counts - 0.5)) / log_variance
    shift = log_variance * (counts - best)
    deviance = 2 * (xlogy(counts, counts / best) - counts + best) + shift**2 / log_variance
    return np.sign(shift) * np.sqrt(np.maximum(deviance, 0))


def _sigmas(survey: Survey, fitted: Array, residual: Array, sample: Array, trusted: Flags) -> Array:
    """With the mean and scatter that the `trusted` pixels of `sample` have."""
    shares = survey.coverage * trusted / (survey.coverage @ trusted + 1e-300)
    mean = shares @ sample
    variance, precision = shares @ (sample - mean) ** 2 + 1e-300, survey.footprint.precision
    if not _is_counts(survey):
        return (residual - mean) * np.sqrt(np.minimum(precision, 1) / variance)
    ratio, variance = (1 + residual) / (1 + mean), variance / (1 + mean) ** 2
    exposure = precision * _selection(fitted)
    sigmas = np.zeros(len(survey))
    if survey.density is not None:
        expected = survey.density * (1 + mean) * exposure
        clustering = max(float(variance - shares @ (1 / expected)), 1e-8)
        far = np.flatnonzero(_is_far(ratio, clustering + 1 / expected))
        sigmas[far] = poisson_lognormal_sigmas(ratio[far] * expected[far], expected[far], np.log1p(clustering))
        return sigmas
    # How much of the scatter is shot noise is unknown, so each tail takes whichever makes it the heavier.
    scatter = variance / np.minimum(exposure, 1) + 1e-30
    far = np.flatnonzero(_is_far(ratio, scatter))
    ratio, scatter, spread = ratio[far], scatter[far], np.log1p(scatter[far])
    high = (np.log(np.maximum(ratio, 1)) + spread / 2) / np.sqrt(spread)
    sigmas[far] = np.where(ratio > 1, high, -np.sqrt(2 * (xlogy(ratio, ratio) - ratio + 1) / scatter))
    return sigmas


def _is_far(ratio: Array, variance: Array) -> Flags:
    """Beyond 2.5σ once the square root has made the scatter nearly symmetric."""
    return 4 * (np.sqrt(ratio) - 1) ** 2 > 2.5**2 * variance


def _is_counts(survey: Survey) -> bool:
    return survey.multiplicative and survey.values.min() >= -1


def _selection(response: Array) -> Array:
    return np.maximum(1 + response, SELECTION_FLOOR)


def _residual(survey: Survey, fitted: Array) -> Array:
    return (1 + survey.values) / _selection(fitted) - 1 if _is_counts(survey) else survey.values - fitted


def _listed(survey: Survey, row: int, sigmas: float) -> Outlier:
    position = survey.geometry.subset(np.array([row])).positions[0]
    if isinstance(survey.geometry, Sphere):
        position = np.degrees([np.arcsin(position[2]), np.arctan2(position[1], position[0]) % (2 * np.pi)])
    latitude, longitude = position.tolist()
    return Outlier(int(survey.geometry.pixels[row]), longitude, latitude, float(survey.values[row]), float(sigmas))
