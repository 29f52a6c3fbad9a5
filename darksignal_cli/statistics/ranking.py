"""One number for ranking methods, and one that shows why the decomposition must split the signal."""

from itertools import product
from typing import Any

import numpy as np

from darksignal_cli.geometry.base import Array
from darksignal_cli.statistics.decomposition import regress_last

Weights = tuple[float, float, float]
# Only ratios matter, so each sweep point has 1 as its smallest weight.
LOSS_WEIGHTS: tuple[Weights, ...] = tuple((a, b, c) for a, b, c in product((1, 4, 16), repeat=3) if min(a, b, c) == 1)


def aggregate_loss(leakage: Any, transfer: Any, unexplained: Any, weights: Weights = (1, 1, 1)) -> Any:
    """The weighted sum of leakage², (1 − transfer)² and unexplained structure."""
    return weights[0] * leakage**2 + weights[1] * (1 - transfer) ** 2 + weights[2] * unexplained


def naive_transfer(split_gram: Array) -> float:
    """The coefficient of s in a regression on (s, c, n), which credits forced loss to the contamination."""
    merge = np.eye(5)[1:]
    merge[0, 0] = 1
    return float(regress_last(merge @ split_gram @ merge.T)[0][0])
