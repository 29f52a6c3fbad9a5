"""The model that supplies the mocks' selection and the audit's posterior. It is never the method being graded."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from darksignal_cli.core.survey import Survey
from darksignal_cli.geometry.base import Array


class ReferenceFit(Protocol):
    """A response is F − 1 for counts, and the contamination itself for an additive map."""

    @property
    def response(self) -> Array:
        """The best fit."""

    def draws(self, count: int, rng: np.random.Generator) -> Iterator[Array]:
        """Responses that the data allow, made one at a time, since together they could outgrow the memory.

        Each is a posterior draw of all that linear regression on the templates cannot follow, plus linear
        regression's fit to what that leaves of the data. So they differ by what one sky cannot tell, and all
        share linear regression's chance overlap with the signal.
        """


Reference = Callable[[Survey], ReferenceFit]
