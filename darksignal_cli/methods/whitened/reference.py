"""The default corrector as the reference model."""

from collections.abc import Iterator

import numpy as np

from darksignal_cli.core.survey import Survey
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.fit import Fit
from darksignal_cli.methods.whitened.plausible import plausible_terms


class WhitenedReference:
    def __init__(self, survey: Survey) -> None:
        self._fit = Fit(survey)

    @property
    def response(self) -> Array:
        return self._fit.fitted

    def draws(self, count: int, rng: np.random.Generator) -> Iterator[Array]:
        return (self._fit.with_linear_terms(terms)[0] for terms in plausible_terms(self._fit, count, rng))
