"""What the search passes from step to step: the data, the estimate so far, and the whitened problem about it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from darksignal_cli.core.span import Span
from darksignal_cli.geometry.base import Array, Flags
from darksignal_cli.methods.whitened.linear import LinearTerms
from darksignal_cli.methods.whitened.projection import Projection, side_by_side
from darksignal_cli.methods.whitened.response import Bends
from darksignal_cli.methods.whitened.sample import Sample
from darksignal_cli.methods.whitened.screening import MIN_STEP_PIXELS
from darksignal_cli.methods.whitened.templates import Smoothed
from darksignal_cli.methods.whitened.terms import Term

OUTLIER_SIGMAS = 7.0
# A pixel this many times beyond that limit is wild, unless an extreme template value could explain it.
WILD = 2.0
# Pixels where the fit falls below this would otherwise outweigh the rest.
LOWEST_TRUSTED_SELECTION = 0.5
# How much less say coarse levels get in the fit, for each nonlinear column. More erases less at ℓ < 10 and leaves more
# there. This is a choice between two errors and no belief about the sky, so the posterior does without it.
CAUTION = 4


@dataclass(frozen=True, eq=False)
class Data:
    """A map on some points. `expected` is each point's mean count, where the map is of Poisson counts."""

    values: Array
    precision: Array
    multiplicative: bool
    expected: Array | None = None
    extreme: Flags | None = None
    """The points far out in some template's tail. None where the outliers are already pulled in."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """fitted = linear terms · slopes + bends(smoothed), on the points of `smoothed`."""

    smoothed: Smoothed
    fitted: Array
    slopes: Array
    bends: Bends = field(default_factory=Bends)
    variances: dict[Term, float] = field(default_factory=dict)
    """The prior variance of each kept term's coefficients."""
    gains: dict[Term, float] = field(default_factory=dict)
    """The log evidence that each kept term adds to the others."""
    general_gains: dict[str, float] = field(default_factory=dict)
    """The log evidence of the "network" and the "polynomial", each alone."""
    shares: dict[str, float] = field(default_factory=dict)
    """Their shares of the average."""
    blend_gains: dict[int, float] = field(default_factory=dict)
    steepening: tuple[int, ...] = ()
    """The templates that seem to hold signal, for which the fit did without smoothing and general terms."""
    term_freedom: float = 0.0
    general_freedom: float = 0.0
    """The degrees of freedom of the network or the polynomial."""
    significance: dict[Term, float] = field(default_factory=dict)
    """About the z² of every term on offer."""


@dataclass(frozen=True, eq=False)
class Weighted:
    """The data as one round sees them, given the fit so far."""

    values: Array
    """Within OUTLIER_SIGMAS of the fit."""
    selection: Array
    scale: Array
    """What evens out the scatter, which grows as √F for shot noise and as F for the signal."""
    had_outliers: bool

    @classmethod
    def of(cls, data: Data, fitted: Array) -> Self:
        selection = np.maximum(1 + fitted, LOWEST_TRUSTED_SELECTION) if data.multiplicative else np.ones(len(fitted))
        scale = selection**-0.75
        if data.extreme is None:
            return cls(data.values, selection, scale, False)
        unit, residual = 1 / (scale * np.sqrt(data.precision)), data.values - fitted
        squares = (residual / unit) ** 2
        limit = OUTLIER_SIGMAS * unit * np.sqrt(np.mean(np.minimum(squares, np.quantile(squares, 0.995))))
        if data.expected is not None:
            # Poisson tails reach this many galaxies beyond the Gaussian limit, however sparse the sample.
            limit += OUTLIER_SIGMAS**2 / 6 / data.expected
        pulled, excess = np.clip(residual, -limit, limit), np.abs(residual) / (limit + 1e-300)
        # Even at the limit, a few wild pixels would draw a curve after them, further in each round.
        wild = np.flatnonzero((excess > WILD) & ~data.extreme)
        if len(wild) < MIN_STEP_PIXELS:
            pulled[wild] = 0
        return cls(fitted + pulled, selection, scale, bool(excess.max() > 1))


@dataclass(frozen=True, eq=False)
class Problem:
    """One round's least-squares problem, under the covariance fitted to an estimate's residual."""

    sample: Sample
    weighted: Weighted
    projection: Projection
    centred: Array
    """The values less the estimate's linear terms, which single precision would not take out cleanly."""
    white: Array
    template_slopes: tuple[Array, Array]
    """The generalised least-squares slope on each template, and their covariance."""
    variance: float

    @classmethod
    def of(cls, sample: Sample, weighted: Weighted, estimate: Estimate, caution: float = CAUTION) -> Self:
        span, smoothed, points = sample.span, estimate.smoothed, sample.points
        # Smoothed templates have little left on fine levels, so the coarse ones must keep their whole say.
        flexibility = 0 if smoothed.blends else sum(t.width for t in estimate.variances) + estimate.general_freedom
        residuals = points.runs((weighted.values - estimate.fitted) * weighted.scale)
        whiteners = [
            pyramid.whitener(residual, caution * flexibility).after_scaling(scale)
            for pyramid, residual, scale in zip(points.pyramids, residuals, points.runs(weighted.scale), strict=True)
        ]
        basis = span.basis
        if smoothed.blends:
            shift = smoothed.noise.T @ span.rotation[list(smoothed.blends)].astype(np.float32)
            basis = basis - (shift - span.coverage @ shift)
        projection, known = Projection(whiteners, span.coverage, basis), estimate.slopes[1 : 1 + span.rank]
        centred = span.centre(weighted.values - basis @ known)
        white, slopes = projection.whiten_with_slopes(centred[:, None])
        shared, covariance = projection.shared_slopes(slopes)
        by_template = span.rotation @ (known + shared[:, 0]), span.rotation @ covariance @ span.rotation.T
        variance = span.variance(weighted.values) + 1e-30
        return cls(sample, weighted, projection, centred, white[:, 0], by_template, variance)

    @cached_property
    def strengths(self) -> Array:
        """The z² of each template's slope."""
        slopes, covariance = self.template_slopes
        return slopes**2 / (np.diag(covariance) + 1e-300)

    def by_template(self, slopes: Array) -> Array:
        """An estimate's linear slopes on large scales, per unit of each template."""
        return self.sample.span.rotation @ slopes[1 : 1 + self.sample.span.rank]

    def linearised(self, smoothed: Smoothed, bends: Bends) -> tuple[Array, Array, Array]:
        """Whitened [data, bends.jacobian], their slopes, and the general terms' prior precisions.

        About its parameters θ₀, the network is f(θ₀) − J θ₀ + J θ. The data lose the first two parts.
        """
        blocks, data = bends.jacobian(smoothed), self.centred
        if network := bends.network:
            data = data - network.values(smoothed) + blocks[0] @ network.parameters.ravel().astype(np.float32)
        return *self.projection.whiten_with_slopes(side_by_side([data[:, None], *blocks])), bends.precisions

    def outliers_moved(self, before: Array, after: Array) -> bool:
        """Outliers were judged against the earlier fit, so a large move calls for another look at them."""
        if not self.weighted.had_outliers:
            return False
        sigmas = np.sqrt(self.sample.points.precision / self.projection.whiteners[0].variances[0])
        return bool(np.max(np.abs(after - before) * self.weighted.scale * sigmas) > 1)


def linear_terms(span: Span, weighted: Weighted, smoothed: Smoothed, tails: Sequence[Term] = ()) -> LinearTerms:
    others = np.vstack([smoothed.noise, *(term.columns(smoothed).T for term in tails)]) if tails else smoothed.noise
    # With these weights it is the divided map, (1 + δ)/F, that has no trend.
    return LinearTerms.of(span, others, span.coverage / weighted.selection)


def with_linear_fit(span: Span, weighted: Weighted, estimate: Estimate, bent: Array) -> Estimate:
    """With the linear terms fitted to what the bends, whose values are `bent`, leave.

    A tail is fitted again with them. It must cancel their slope over many standard deviations, so the least change
    in that slope would otherwise throw out the extreme pixels.
    """
    bends = estimate.bends
    linear = linear_terms(span, weighted, estimate.smoothed, bends.tails)
    every = linear.fit(weighted.values - bent)
    slopes, changes = np.split(every, [len(every) - len(bends.tails)])
    tails = {term: bends.terms[term] + change for term, change in zip(bends.tails, changes, strict=True)}
    bends = replace(bends, terms={**bends.terms, **tails})
    return replace(estimate, bends=bends, slopes=slopes, fitted=bent + linear.values(every))


def refitted(problem: Problem, estimate: Estimate) -> Estimate:
    return with_linear_fit(problem.sample.span, problem.weighted, estimate, estimate.bends.values(estimate.smoothed))
