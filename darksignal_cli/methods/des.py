"""The two corrections of the Dark Energy Survey: iterative decontamination and the elastic net."""

import warnings
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from annotated_types import Ge, Gt

from darksignal_cli.core.corrector import SELECTION_FLOOR
from darksignal_cli.core.seeds import stream
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.bands import weighted_modes
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.methods.folds import Scheme, assign_folds
from darksignal_cli.methods.trees import Count

MIXES = (0.1, 0.5, 0.9, 1.0)
MODES_PER_BAND = 100


def elastic_net(
    train: Survey, target: Footprint, *, seed: int, folds: Annotated[int, Ge(2)] = 5, split: Scheme = "blocks"
) -> Array:
    """The DES recipe's elastic net, with its penalty and mix chosen by cross-validation.

    It minimises ⟨(δ − t·β)²⟩/2 + α·(mix·Σ|βⱼ| + (1 − mix)·|β|²/2), after Weaverdyck & Huterer 2021.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import ElasticNetCV
    from sklearn.model_selection import PredefinedSplit
    from sklearn.preprocessing import StandardScaler

    precision = train.footprint.precision
    scaler = StandardScaler().fit(train.templates, sample_weight=precision)
    model = ElasticNetCV(l1_ratio=MIXES, cv=PredefinedSplit(assign_folds(train.footprint, split, folds, seed)))
    # Near-duplicate templates slow the descent at the weakest penalties, along a direction that predicts nothing.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(scaler.transform(train.templates), train.values, sample_weight=precision)
    return model.predict(scaler.transform(target.templates))


def iterative(
    train: Survey,
    target: Footprint,
    *,
    seed: int,
    threshold: Annotated[float, Gt(0)] = 2.0,
    bins: Annotated[int, Ge(2)] = 10,
    mocks: Count = 200,
    steps: Count = 100,
) -> Array:
    """The DES recipe's iterative decontamination: remove the most significant trend, until none is left.

    A trend's significance is the Δχ² of a line through its binned densities, over the 68th percentile in mocks
    (Elvin-Poole et al. 2018).
    """
    if mocks < 4 * bins:
        raise InputError(f"The method 'iterative' needs at least {4 * bins} mocks for {bins} bins.")
    binnings = [_Binning.of(template, train.footprint.precision, bins) for template in train.templates.T]
    draw, rng = _NullSky.of(train), stream(seed, "iterative")
    binned = [[binning.means(sky) for binning in binnings] for sky in (draw(rng) for _ in range(mocks))]
    lines = {
        column: _Line.of(binning.means(train.templates[:, column]), np.array([each[column] for each in binned]))
        for column, binning in enumerate(binnings)
        if len(binning.totals) > 1
    }
    # The model of the mean density, on the training pixels and then the target's.
    templates, model = np.vstack([train.templates, target.templates]), np.ones(len(train) + len(target))
    observed = {column: binnings[column].means(1 + train.values) for column in lines}
    for _ in range(steps if lines else 0):
        slopes = {}
        for column, line in lines.items():
            # A ratio of sums, so that one outlying pixel with a large weight cannot steer the next step.
            expected = binnings[column].means(model[: len(train)])
            left = observed[column] / expected if train.multiplicative else observed[column] - expected
            slopes[column] = float(line.estimator @ left)
        worst = max(slopes, key=lambda column: lines[column].significance(slopes[column]))
        if lines[worst].significance(slopes[worst]) < threshold:
            break
        trend = slopes[worst] * (templates[:, worst] - np.average(train.templates[:, worst], weights=train.coverage))
        if train.multiplicative:
            model = np.maximum(model * (1 + trend), SELECTION_FLOOR)
            model /= np.average(model[: len(train)], weights=train.coverage)
        else:
            model += trend
    return model[len(train) :] - 1


@dataclass(frozen=True, eq=False)
class _Binning:
    """Bins of equal area. A template that is constant over much of the footprint gets fewer."""

    labels: Index
    precision: Array
    totals: Array

    @classmethod
    def of(cls, template: Array, precision: Array, bins: int) -> Self:
        edges = np.quantile(template, np.arange(1, bins) / bins, weights=precision, method="inverted_cdf")
        # A value that fills more than one bin gets a bin to itself, apart from what lies on either side.
        edges = np.append(edges, np.nextafter(edges[1:][np.diff(edges) == 0], np.inf))
        labels = np.unique(np.searchsorted(np.sort(edges), template, side="right"), return_inverse=True)[1]
        return cls(labels, precision, np.bincount(labels, precision).astype(float))

    def means(self, values: Array) -> Array:
        return np.bincount(self.labels, self.precision * values) / self.totals


@dataclass(frozen=True, eq=False)
class _Line:
    """The generalised least-squares slope of binned densities. Its Δχ² is proportional to the slope squared."""

    estimator: Array
    typical: float

    @classmethod
    def of(cls, centres: Array, mocks: Array) -> Self:
        # Differences between bins are free of the mean density, which the data themselves fix.
        difference = np.diff(np.eye(len(centres)), axis=0)
        lever = difference @ centres
        solved = np.linalg.solve(np.atleast_2d(np.cov(difference @ mocks.T)), lever)
        estimator = solved @ difference / (solved @ lever)
        return cls(estimator, float(np.percentile((mocks @ estimator) ** 2, 68)))

    def significance(self, slope: float) -> float:
        return slope**2 / self.typical


@dataclass(frozen=True, eq=False)
class _NullSky:
    """Gaussian skies with no contamination, and the spectrum of the data after linear regression."""

    footprint: Footprint
    power: Array
    noise_sd: Array

    @classmethod
    def of(cls, survey: Survey) -> Self:
        footprint, geometry = survey.footprint, survey.geometry
        coverage, span = footprint.coverage, footprint.span
        residual = survey.values - span.project(survey.values)
        used = geometry.mode_scales >= geometry.min_scale
        power = weighted_modes(geometry, coverage, [residual])[0, used] ** 2
        bands = np.log2(1 + np.arange(len(power)) * geometry.sky_fraction / MODES_PER_BAND).astype(int)
        scales, means = (np.bincount(bands, each) / np.bincount(bands) for each in (geometry.mode_scales[used], power))
        white = max(float(means.min()), np.finfo(float).eps)
        shape = np.average(1 / footprint.precision, weights=coverage**2) * footprint.precision
        signal = np.maximum(np.interp(geometry.scales, scales, means) - white, 0)
        return cls(footprint, signal, np.sqrt(white / geometry.pixel_area / shape))

    def __call__(self, rng: np.random.Generator) -> Array:
        return self.footprint.geometry.draw(self.power, rng) + self.noise_sd * rng.standard_normal(len(self.footprint))
