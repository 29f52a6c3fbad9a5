"""Standardising what a learner sees, so that its settings mean the same in any units."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.geometry.base import Array


@dataclass(frozen=True, eq=False)
class Standardised:
    """Templates and values with zero mean and unit variance on the training pixels, and coverage of mean one."""

    train: Array
    target: Array
    values: Array
    coverage: Array
    mean: float
    sd: float

    @classmethod
    def of(cls, train: Survey, target: Footprint) -> Self:
        centre, spread = _moments(train.templates, train.coverage)
        mean, sd = map(float, _moments(train.values, train.coverage))
        columns = ((each.templates - centre) / spread for each in (train, target))
        return cls(
            next(columns), next(columns), (train.values - mean) / sd, train.coverage / train.coverage.mean(), mean, sd
        )

    def restore(self, prediction: Array) -> Array:
        return self.mean + self.sd * np.asarray(prediction, dtype=float)


def _moments(maps: Array, coverage: Array) -> tuple[Array, Array]:
    mean = np.average(maps, axis=0, weights=coverage)
    sd = np.sqrt(np.average((maps - mean) ** 2, axis=0, weights=coverage))
    # A template can be constant within one fold, and then its spread is rounding error.
    return mean, np.where(sd > 1e-12 * np.abs(mean), sd, 1.0)
