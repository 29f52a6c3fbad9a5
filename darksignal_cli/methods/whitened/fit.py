"""The `whitened` corrector.

To a regression, the signal is correlated noise. A fit that takes pixels as independent finds large-scale modes
far more significant than they are, and erases them. This one fits the covariance of signal plus noise, judges
every nonlinear term and every smoothing of a template under it, and keeps those that the evidence supports. The
linear terms are then fitted as linear regression fits them, so the corrected map has no linear trend with any template.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from annotated_types import Ge

from darksignal_cli.core.corrector import corrector
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.bounds import prediction_bounds
from darksignal_cli.methods.whitened.covariance import coefficient_covariance
from darksignal_cli.methods.whitened.estimate import Data, Estimate, Problem, Weighted
from darksignal_cli.methods.whitened.model import Model, Smoothing
from darksignal_cli.methods.whitened.placing import Grid, beside, size_of
from darksignal_cli.methods.whitened.prepared import extreme_pixels, templates_of
from darksignal_cli.methods.whitened.sample import sample_of
from darksignal_cli.methods.whitened.search import search
from darksignal_cli.methods.whitened.smoothing import noise_variance
from darksignal_cli.methods.whitened.stand_in import StandIn
from darksignal_cli.methods.whitened.templates import Smoothed

# The log evidence that the first nonlinear term needs, beyond the log of how many were on offer: odds of 90 to 1.
# On mocks with nothing to remove, a false term then enters about one fit in a hundred.
EVIDENCE = 4.5


@dataclass(frozen=True, eq=False)
class Fit:
    """A finished search, in multiples of `unit`. `estimate` is on the sample's points, and `whole` on every pixel."""

    footprint: Footprint
    unit: float
    problem: Problem
    estimate: Estimate
    whole: Estimate
    weighted: Weighted
    bounds: tuple[float, float]

    @property
    def fitted(self) -> Array:
        return self.unit * np.clip(self.whole.fitted, *self.bounds)


def fit_response(train: Survey, evidence: float = EVIDENCE) -> Fit:
    footprint, sample = train.footprint, sample_of(train.footprint)
    # An additive map may be in any unit, and the search works in single precision.
    unit = 1.0 if train.multiplicative else float(np.sqrt(footprint.span.variance(train.values))) or 1.0
    expected = None if train.density is None else train.density * train.coverage
    data = Data(train.values / unit, footprint.precision, train.multiplicative, expected, extreme_pixels(footprint))
    slopes = np.r_[footprint.span.coverage @ data.values, footprint.span.coefficients(data.values)]
    raw = Smoothed(sample.templates, {}, np.zeros(train.templates.shape[1]), sample.templates.axes)
    start = Estimate(raw, slopes[0] + sample.span.basis @ slopes[1:], slopes)
    if sample.points.gather is None:
        estimate, problem = search(sample, lambda _: data, start, evidence)
        whole, weighted = estimate, problem.weighted
    else:
        stand_in = StandIn(footprint, data, start)
        estimate, problem = search(sample, stand_in.observe, start, evidence)
        whole, weighted = stand_in.finish(estimate)
    bounds = prediction_bounds(data, weighted, whole.fitted, evidence)
    return Fit(footprint, unit, problem, estimate, whole, weighted, bounds)


def fit_model(train: Survey, evidence: float = EVIDENCE) -> Model:
    fit = fit_response(train, evidence)
    return _model(fit, *coefficient_covariance(fit.problem, fit.estimate))


@corrector(ladder=[{"evidence": value} for value in (100.0, 20.0, EVIDENCE, 2.0, 0.0)], fit_model=fit_model)
def whitened(train: Survey, target: Footprint, *, seed: int, evidence: Annotated[float, Ge(0)] = EVIDENCE) -> Array:
    """Linear regression plus the nonlinear terms that the evidence supports under the signal's covariance."""
    if target is train.footprint:
        return fit_response(train, evidence).fitted
    no_errors = np.empty((0, 0)), np.empty(0)
    if size_of(target.geometry) != size_of(train.geometry):
        return _model(fit_response(train, evidence), *no_errors).predict_on(target)
    model = _model(fit_response(replace(train, footprint=beside(train.footprint, target)), evidence), *no_errors)
    details = templates_of(beside(target, train.footprint)).details(model.smoothing) if model.smoothing else {}
    return model.prediction(model.with_details(target.templates, details))


def _model(fit: Fit, covariance: Array, degrees_of_freedom: Array) -> Model:
    whole, span = fit.whole, fit.footprint.span
    smoothed, bends = whole.smoothed, whole.bends
    smoothing = {
        number: Smoothing(blend, noise_variance(blend, removed) ** 0.5, whole.blend_gains.get(number, 0.0))
        for (number, blend), removed in zip(smoothed.blends.items(), smoothed.noise, strict=True)
    }
    general_gains = (whole.general_gains[each.kind] for each in bends.general)
    return Model(
        fit.footprint.template_names,
        span.mean,
        span.rotation,
        smoothed.direction,
        {number: smoothed.axes[number] for number in sorted(bends.features)},
        whole.slopes,
        bends,
        covariance,
        np.array([*general_gains, *(whole.gains[term] for term in bends.terms)]),
        degrees_of_freedom,
        smoothing,
        Grid.of(fit.footprint.geometry) if smoothing else None,
        fit.unit,
        fit.bounds,
        whole.steepening,
        (fit.footprint, smoothed, fit.fitted),
    )
