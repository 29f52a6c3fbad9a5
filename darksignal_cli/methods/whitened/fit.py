"""The `whitened` corrector.

To a regression, the signal is correlated noise. A fit that takes pixels as independent finds large-scale modes
far more significant than they are, and erases them. This one fits the covariance of signal plus noise, judges
every nonlinear term under it, and keeps those that the evidence supports. The linear terms are then fitted as
linear regression fits them, so the corrected map has no linear trend with any template.
"""

from itertools import chain
from typing import Annotated

import numpy as np
from annotated_types import Ge

from darksignal_cli.core.corrector import corrector
from darksignal_cli.core.span import weighted_gram
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.evidence import Posterior, Regression
from darksignal_cli.methods.whitened.model import Model
from darksignal_cli.methods.whitened.prepared import prepare
from darksignal_cli.methods.whitened.projection import Projection, subtract_product
from darksignal_cli.methods.whitened.screening import bends_besides, nominate, rivals, significance
from darksignal_cli.methods.whitened.terms import Axis, Term

EVIDENCE = 4.5
MAX_ROUNDS = 8
# The share of `evidence` that a term needs once another has shown that the response bends.
ONCE_BENT = 1 / 3
OUTLIER_SIGMAS = 7.0
INDEX_SIGMAS = 4.0
# Pixels where the fit falls below this would otherwise outweigh the rest.
LOWEST_TRUSTED_SELECTION = 0.5


def fit_model(train: Survey, evidence: float = EVIDENCE) -> Model:
    return Fit(train, evidence).model()


@corrector(ladder=[{"evidence": value} for value in (100.0, 20.0, EVIDENCE, 2.0, 0.0)], fit_model=fit_model)
def whitened(train: Survey, target: Footprint, *, seed: int, evidence: Annotated[float, Ge(0)] = EVIDENCE) -> Array:
    """Linear regression plus the nonlinear terms that the evidence supports under the signal's covariance."""
    fit = Fit(train, evidence)
    return fit.fitted if target is train.footprint else fit.model().predict(target.templates)


class Fit:
    """Rounds of: fit the covariance to the residual, shortlist terms, and let the evidence choose among them."""

    def __init__(self, train: Survey, evidence: float = EVIDENCE) -> None:
        self.train, self.evidence, self.shared = train, evidence, prepare(train.footprint)
        self.axes, self.features = dict(self.shared.axes), dict(self.shared.features)
        self.fitted = train.footprint.span.predict(train.values, train.templates)
        self.kept: dict[Term, float] = {}
        for _ in range(MAX_ROUNDS):
            if self._round():
                break

    def model(self) -> Model:
        span, count = self.train.footprint.span, len(self.slopes)
        # The slopes answer to the nonlinear coefficients, and to the signal and noise that overlap the templates.
        coupling = np.hstack(
            [np.empty((count, 0)), *(self._linear_fit(term.columns(self.features)) for term in self.kept)]
        )
        response = np.vstack([-coupling, np.eye(coupling.shape[1])])
        covariance = response @ self.posterior.covariance @ response.T
        scale = self.projection.scale
        whitener = self.shared.pyramid.whitener((self.values - self.fitted) * scale)
        sums = np.hstack([np.ones((len(scale), 1)), span.basis])
        sums *= (self.linear_weights / scale)[:, None]
        subtract_product(sums, (span.coverage / scale)[:, None], scale[None] @ sums)
        inverse = np.linalg.inv(self.linear_gram)
        covariance[:count, :count] += inverse @ whitener.covariance(sums) @ inverse
        return Model(
            self.train.template_names,
            span.mean,
            span.rotation,
            self.direction,
            {feature: self.axes[feature] for term in self.kept for feature in term.features},
            tuple(self.kept),
            np.r_[self.slopes, self.posterior.mean],
            covariance,
            np.array([self.posterior.gains[term] for term in self.kept]),
            np.r_[np.ones(count), 1 - self.posterior.prior_precision * np.diag(self.posterior.covariance)],
        )

    def with_linear_terms(self, coefficients: dict[Term, Array]) -> tuple[Array, Array]:
        """The prediction of these nonlinear terms plus a linear fit to what they leave, and that fit's slopes."""
        nonlinear = np.zeros(len(self.train))
        for term, own in coefficients.items():
            nonlinear += term.columns(self.features) @ own
        slopes = self._linear_fit((self.values - nonlinear)[:, None])[:, 0]
        return nonlinear + slopes[0] + self.train.footprint.span.basis @ slopes[1:], slopes

    def _round(self) -> bool:
        """Whether the fit has settled."""
        train, basis = self.train, self.train.footprint.span.basis
        selection = (
            np.maximum(1 + self.fitted, LOWEST_TRUSTED_SELECTION) if train.multiplicative else np.ones(len(train))
        )
        # Scatter grows as √F for shot noise, and as F for the signal.
        scale = selection**-0.75
        self.values, had_outliers = _pull_in_outliers(train, self.fitted, scale)
        whitener = self.shared.pyramid.whitener((self.values - self.fitted) * scale, self._flexibility())
        # Let go first: with many templates it is among the largest arrays.
        vars(self).pop("projection", None)
        self.projection = Projection(whitener, scale, train.footprint.span)
        if len(self.features) == len(self.shared.features):
            self._add_index()

        self.posterior = self._select()
        grew = any(term not in self.kept for term in self.posterior.variances)
        self.kept, previous = self.posterior.variances, self.fitted
        # With these weights it is the divided map, (1 + δ)/F, that has no trend.
        self.linear_weights = train.coverage / selection
        totals = (self.linear_weights @ basis)[None]
        self.linear_gram = np.block(
            [[self.linear_weights.sum(), totals], [totals.T, weighted_gram(basis, self.linear_weights)]]
        )
        pieces = np.split(self.posterior.mean, np.cumsum([term.width for term in self.kept], dtype=int))
        self.fitted, self.slopes = self.with_linear_terms(dict(zip(self.kept, pieces, strict=False)))
        # Outliers were judged against the previous fit, so a large move calls for another look at them.
        moved = np.abs(self.fitted - previous) * scale * np.sqrt(train.footprint.precision / whitener.variances[0])
        return not grew and not (had_outliers and moved.max() > 1)

    def _linear_fit(self, columns: Array) -> Array:
        """Each column's coefficients on a constant and the templates' basis."""
        weighted = columns * self.linear_weights[:, None]
        sums = np.vstack([self.linear_weights @ columns, self.train.footprint.span.basis.T @ weighted])
        return np.linalg.solve(self.linear_gram, sums)

    def whitened(self, terms: list[Term], *before: Array) -> Array:
        """The maps `before`, and then each term's columns, which are built only as they are needed."""
        blocks = chain((each[:, None] for each in before), (term.columns(self.features) for term in terms))
        return self.projection.whiten(blocks, len(before) + sum(term.width for term in terms))

    def _add_index(self) -> None:
        """Offer the linear fit itself as a feature, for responses that bend along no single template."""
        rotation = self.train.footprint.span.rotation
        slopes, covariance = self.projection.slopes(self.values)
        slopes, covariance = rotation @ slopes, rotation @ covariance @ rotation.T
        self.strength = slopes**2 / (np.diag(covariance) + 1e-300)
        self.direction = _clear_slopes(slopes, covariance)
        index = self.train.templates @ self.direction
        self.axes[len(self.direction)] = axis = Axis.of(index)
        self.features[len(self.direction)] = axis.feature(index)

    def _select(self) -> Posterior:
        white = self.whitened(list(self.kept), self.values)
        gram = white.T @ white
        posterior = self._choose(gram, list(self.kept), self.kept)
        self.significance = significance(self.features, self._scores(white, posterior), self.strength)
        nominees = self._nominees()
        if not nominees:
            return posterior
        extra = self.whitened(nominees)
        across = white.T @ extra
        gram = np.block([[gram, across], [across.T, extra.T @ extra]])
        return self._choose(gram, [*self.kept, *nominees], posterior.variances)

    def _scores(self, white: Array, posterior: Posterior) -> Array:
        """Lᵀ times the data and the probes, each less what the present model would fit of it."""
        targets = self.projection.remove_linear(self.shared.probes.copy())
        targets[:, 0] = white[:, 0]
        if self.kept:
            fits = np.zeros((white.shape[1], targets.shape[1]))
            fits[posterior.columns + 1] = posterior.covariance @ (white.T @ targets)[posterior.columns + 1]
            subtract_product(targets, white, fits)
        return self.projection.adjoint(targets)

    def _choose(self, gram: Array, terms: list[Term], start: dict[Term, float]) -> Posterior:
        variance = self.train.footprint.span.variance(self.values) + 1e-300
        return Regression.of(gram, terms, variance).select(start, {term: self._threshold(term) for term in terms})

    def _threshold(self, term: Term) -> float:
        """A term must add `evidence` to the log evidence, plus the log of how many like it were on offer."""
        share = ONCE_BENT if bends_besides(term, self.kept) else 1.0
        return share * self.evidence + np.log(rivals(term, self.kept, len(self.features)))

    def _nominees(self) -> list[Term]:
        return nominate(self.significance, list(self.kept))

    def _flexibility(self) -> int:
        return sum(term.width for term in self.kept)


def _clear_slopes(slopes: Array, covariance: Array) -> Array:
    """The slopes refitted without those that may be noise, which would blur a sharp response along the rest."""
    kept, first_variances = np.ones(len(slopes), bool), np.diag(covariance)
    while kept.sum() > 1:
        variances = np.maximum(np.diag(covariance), 1e-12 * first_variances) + 1e-300
        weakest = np.argmin(np.where(kept, slopes**2 / variances, np.inf))
        if slopes[weakest] ** 2 > INDEX_SIGMAS**2 * variances[weakest]:
            return slopes * kept
        pull = covariance[weakest] / variances[weakest]
        slopes, covariance = slopes - pull * slopes[weakest], covariance - np.outer(pull, covariance[weakest])
        kept[weakest] = False
    # One template alone is a feature already.
    return np.zeros_like(slopes)


def _pull_in_outliers(train: Survey, fitted: Array, scale: Array) -> tuple[Array, bool]:
    """The values, kept within OUTLIER_SIGMAS of the fit, and whether any had to move."""
    unit = 1 / (scale * np.sqrt(train.footprint.precision))
    residual = train.values - fitted
    squares = (residual / unit) ** 2
    limit = OUTLIER_SIGMAS * unit * np.sqrt(np.mean(np.minimum(squares, np.quantile(squares, 0.995))))
    if train.density is not None:
        # Poisson tails reach this many galaxies beyond the Gaussian limit, however sparse the sample.
        limit += OUTLIER_SIGMAS**2 / 6 / (train.density * train.coverage)
    return fitted + np.clip(residual, -limit, limit), bool(np.any(np.abs(residual) > limit))
