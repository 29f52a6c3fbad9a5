"""Simple statistics of each slice: the baseline's input, and the yardstick for unfamiliar cubes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from darksignal_cli.plugin import Array

# How far beyond the most unusual calibration cube another may lie and still count as familiar.
REACH_MARGIN = 1.25
SPREAD = 0


def summarise(chunks: Iterable[np.ndarray]) -> Array:
    """Axes (cube, statistic, slice): the standard deviation, then that of the step between neighbouring pixels."""
    parts = [
        np.stack([each.std(axis=(2, 3)) for each in (chunk, np.diff(chunk, axis=2), np.diff(chunk, axis=3))], axis=1)
        for chunk in chunks
    ]
    return np.concatenate(parts).astype(float)


@dataclass(frozen=True, eq=False)
class Familiar:
    """The summaries of the training cubes, and how far from the nearest of them a like cube can lie."""

    summaries: Array
    reach: float

    @classmethod
    def learn(cls, training: Array, calibration: Array) -> Self:
        return cls(training, REACH_MARGIN * float(cls(training, 1.0).novelty(calibration).max()))

    def novelty(self, summaries: Array) -> Array:
        """Above 1 for a cube unlike any that the network learned from."""
        tree = KDTree(self.summaries.reshape(len(self.summaries), -1))
        return tree.query(summaries.reshape(len(summaries), -1))[0] / self.reach
