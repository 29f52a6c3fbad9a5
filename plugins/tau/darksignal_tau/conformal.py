"""Split conformal prediction intervals."""

import math

import numpy as np

from darksignal_cli import InputError
from darksignal_cli.plugin import Array


def half_width(residuals: Array, level: float) -> float:
    """The ⌈(n + 1) · level⌉-th smallest of n absolute residuals on cubes that were never trained on.

    A new cube drawn as those were has a smaller residual with probability `level` or more.
    """
    if not 0 < level < 1:
        raise InputError(f"--level is a fraction between 0 and 1, such as 0.9, not {level:g}.")
    rank = max(math.ceil((len(residuals) + 1) * level - 1e-9), 1)
    if rank > len(residuals):
        raise InputError(
            f"{len(residuals)} calibration boxes cannot support --level {level:g}. Lower it, or train on more boxes."
        )
    return float(np.sort(np.abs(residuals))[rank - 1])
