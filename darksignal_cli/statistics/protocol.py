"""What every statistic offers, and its bias and covariance over mocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from darksignal_cli.geometry.base import Array
from darksignal_cli.statistics.jackknife import Jackknife, leave_one_out


class Statistic(Protocol):
    """Maps in, a labelled vector out."""

    @property
    def labels(self) -> Sequence[str]:
        """One for each element of the vector."""

    def __call__(self, maps: Sequence[Array]) -> Array:
        """The vector, from one map of each field that the statistic covers."""


@dataclass(frozen=True, eq=False)
class PairedMocks:
    """A statistic of each mock without any contamination or correction, and of the same mock corrected.

    Both have axes (mock, element). Pairing cancels most of the sample variance in their difference.
    """

    clean: Array
    corrected: Array

    @classmethod
    def of(cls, pairs: Sequence[Array]) -> Self:
        """From one (clean, corrected) pair of vectors for each mock."""
        return cls(*np.moveaxis(np.asarray(pairs), 1, 0))

    @property
    def bias(self) -> Jackknife:
        """b = ⟨corrected − clean⟩, with its Monte Carlo error."""
        return Jackknife(leave_one_out(self.corrected - self.clean))

    @property
    def covariance(self) -> Array:
        """Of one clean measurement, with axes (element, element)."""
        return np.atleast_2d(np.cov(self.clean, rowvar=False))

    @property
    def sigma(self) -> Array:
        """The statistical error of one clean measurement."""
        return self.clean.std(axis=0, ddof=1)
