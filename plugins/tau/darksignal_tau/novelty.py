"""How unlike the training cubes a cube is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from scipy.spatial import KDTree

from darksignal_cli.plugin import Array
from darksignal_tau.conformal import half_width

# One familiar cube in this many is flagged. A looser limit misses most cubes from a distant cosmology.
FALSE_ALARM_ONE_IN = 200
# Too few calibration cubes cannot set that limit, which is then this far beyond the most unusual of them.
REACH_MARGIN = 1.25
SPREADS = 3


@dataclass(frozen=True, eq=False)
class Familiar:
    """The summaries of the training cubes, and how far from the nearest of them a like cube can lie."""

    summaries: Array
    reach: float

    @classmethod
    def learn(cls, training: Array, calibration: Array) -> Self:
        distances = cls(training, 1.0).novelty(calibration)
        if len(distances) < FALSE_ALARM_ONE_IN:
            return cls(training, REACH_MARGIN * float(distances.max()))
        return cls(training, half_width(distances, 1 - 1 / FALSE_ALARM_ONE_IN))

    def novelty(self, summaries: Array) -> Array:
        """Above 1 for a cube unlike any that the network learned from."""
        return self._tree.query(summaries[:, :SPREADS].reshape(len(summaries), -1))[0] / self.reach

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.summaries[:, :SPREADS].reshape(len(self.summaries), -1))
