"""A smooth function of k through a multipole's bias, for a likelihood to subtract."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from darksignal_cli.geometry.base import Array
from darksignal_cli.statistics.jackknife import Jackknife, leave_one_out
from darksignal_cli.statistics.projection import least_squares

# Removing a few modes gives a steep bias, which the first three follow. An overfit needs the shallower ones.
POWERS = (-5, -3, -2, -1, 0, -4, 1)
FEWEST_POWERS = 3
MIN_CHANCE = 0.01
# A misfit of this many σ in a bin is harmless, however many mocks would show it.
TOLERATED_MISFIT = 0.02


@dataclass(frozen=True)
class SmoothTemplate:
    """T(k) = Σ c_n kⁿ, at the mean k of a bin's modes in h/Mpc. It holds only between the first and the last bin."""

    source: str
    """weights, or radial for the randoms' redshifts."""
    ell: int
    powers: tuple[int, ...]
    coefficients: tuple[float, ...]
    follows_bias: bool
    """False if no template fits within the Monte Carlo errors. The table is then the thing to subtract."""

    def __call__(self, k: Array) -> Array:
        return np.asarray(k, float)[..., None] ** np.array(self.powers) @ np.array(self.coefficients)


def fit_template(source: str, ell: int, k: Array, differences: Array, sigma: Array) -> SmoothTemplate:
    """With the fewest powers whose residuals the mocks allow. `differences` has axes (mock, bin)."""
    tolerated = TOLERATED_MISFIT * sigma
    errors = np.hypot(Jackknife(leave_one_out(differences)).error, tolerated)
    for count in range(min(FEWEST_POWERS, len(k)), min(len(POWERS), len(k)) + 1):
        design = k[:, None] ** np.array(POWERS[:count])
        coefficients = differences / errors @ least_squares(design / errors[:, None]).T
        residual = Jackknife(leave_one_out(differences - coefficients @ design.T))
        misfit = np.sum((residual.value / np.hypot(residual.error, tolerated)) ** 2)
        if follows := bool(chdtrc(len(k), misfit) > MIN_CHANCE):
            break
    return SmoothTemplate(source, ell, POWERS[:count], tuple(coefficients.mean(axis=0)), follows)
