"""The default corrector as the reference model."""

from collections.abc import Iterator

import numpy as np

from darksignal_cli.core.survey import Survey
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.estimate import linear_terms
from darksignal_cli.methods.whitened.fit import fit_response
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
        plausible = Plausible.draw(fit.problem, fit.estimate, count, rng)
        unresolved = Unresolved.of(fit) if smoothed.blends else None
        linear = linear_terms(fit.footprint.span, fit.weighted, smoothed, fit.whole.bends.tails)
        batch = max(int(BATCH_VALUES / len(smoothed)), 1)
        for start in range(0, count, batch):
            for bent in plausible.values(smoothed, slice(start, start + batch)):
                own = bent + unresolved.draw(rng) if unresolved else bent
                yield fit.unit * np.clip(own + linear.values(linear.fit(fit.weighted.values - own)), *fit.bounds)
