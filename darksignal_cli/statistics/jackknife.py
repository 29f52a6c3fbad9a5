"""Statistics of sums over mocks, with leave-one-out errors.

Pixels are correlated, so the mock is the unit of replication: quantities are summed over mocks before any
ratio or regression, and the error comes from leaving each mock out in turn.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit

from darksignal_cli.core.results import Estimate
from darksignal_cli.geometry.base import Array

Sums = Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class Jackknife:
    """A statistic of all the mocks (row 0), then of all but each one. Arithmetic keeps the pairing."""

    rows: Array

    @property
    def count(self) -> int:
        return len(self.rows) - 1

    @property
    def value(self) -> Any:
        return self.rows[0]

    @property
    def error(self) -> Any:
        """σ² = (n − 1)/n · Σ (θᵢ − θ̄)² over the n leave-one-out values θᵢ (Efron 1982)."""
        if self.count < 2:
            return np.full_like(self.value, np.inf)
        return np.sqrt((self.count - 1) * self.rows[1:].var(axis=0))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.rows[(slice(None), *np.index_exp[index])])

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.rows - other.rows)

    def map(self, function: Callable[[Array], Array]) -> Self:
        return type(self)(function(self.rows))

    def margin(self, tail: float) -> Any:
        """The distance from the value that is exceeded on one side with probability `tail`."""
        return self.error * -stdtrit(max(self.count - 1, 1), tail)

    def estimate(self) -> Estimate:
        margin = self.margin(0.025)
        return Estimate(float(self.value), float(self.value - margin), float(self.value + margin))

    def estimates(self) -> tuple[Estimate, ...]:
        return tuple(self[index].estimate() for index in range(len(self.value)))


def leave_one_out(samples: Sequence[Array] | Array) -> Array:
    """The mean of all the samples, then of all but each one."""
    stack = np.asarray(samples)
    total = stack.sum(axis=0)
    others = (total - stack) / (len(stack) - 1) if len(stack) > 1 else stack
    return np.concatenate([total[None] / len(stack), others])


def pooled(trials: Sequence[Sums]) -> dict[str, Array]:
    """`leave_one_out` of each quantity that the trials measured."""
    return {key: leave_one_out([trial[key] for trial in trials]) for key in trials[0]}
