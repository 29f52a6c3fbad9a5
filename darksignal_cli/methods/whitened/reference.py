"""The default corrector as the reference model."""

from collections.abc import Iterator

import numpy as np

from darksignal_cli.core.survey import Survey
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.covariance import chance_covariance
from darksignal_cli.methods.whitened.estimate import Problem, linear_terms
from darksignal_cli.methods.whitened.fit import Fit, fit_response
from darksignal_cli.methods.whitened.linear import LinearTerms
from darksignal_cli.methods.whitened.plausible import Plausible
from darksignal_cli.methods.whitened.unresolved import Unresolved

# Draws are worked out together, in batches of about this many values.
BATCH_VALUES = 5e7


class WhitenedReference:
    def __init__(self, survey: Survey) -> None:
        self._fit = fit_response(survey)

    @property
    def response(self) -> Array:
        return self._fit.fitted

    def draws(self, count: int, rng: np.random.Generator) -> Iterator[Array]:
        """Plausible bends, plus what noisy templates cannot show, plus the linear fit to what those leave."""
        fit, smoothed = self._fit, self._fit.whole.smoothed
        problem = Problem.of(fit.problem.sample, fit.problem.weighted, fit.estimate, caution=1)
        plausible = Plausible.draw(problem, fit.estimate, count, rng)
        unresolved = Unresolved.of(fit) if smoothed.blends else None
        linear = linear_terms(fit.footprint.span, fit.weighted, smoothed, fit.whole.bends.tails)
        chances = _chance_slopes(fit, linear, count, rng)
        batch = max(int(BATCH_VALUES / len(smoothed)), 1)
        for start in range(0, count, batch):
            for number, bent in enumerate(plausible.values(smoothed, slice(start, start + batch)), start):
                own = bent + unresolved.draw(rng) if unresolved else bent
                slopes = linear.fit(fit.weighted.values - own) + chances[:, number]
                yield fit.unit * np.clip(own + linear.values(slopes), *fit.bounds)


def _chance_slopes(fit: Fit, linear: LinearTerms, count: int, rng: np.random.Generator) -> Array:
    """Errors (slope, draw) that regression on the raw templates would not make.

    A smoothed template's second slope overlaps the signal by chance. The other slopes follow it as least squares would.
    """
    noise = 1 + fit.footprint.span.rank + np.arange(len(fit.whole.smoothed.blends))
    if not len(noise):
        return np.zeros((len(linear.inverse), count))
    covariance = chance_covariance(fit.problem, fit.estimate)[np.ix_(noise, noise)]
    errors = rng.multivariate_normal(np.zeros(len(noise)), covariance, count, check_valid="ignore", method="eigh")
    return linear.inverse[:, noise] @ np.linalg.lstsq(linear.inverse[np.ix_(noise, noise)], errors.T)[0]
