"""The multipoles at which a tracer has power, and what pixels do to it."""

import numpy as np
from scipy.special import fdtr, j1

from darksignal_cli.geometry.base import Array
from darksignal_cli.geometry.sphere import Sphere

# No tracer's own spectrum rises by this factor in an octave. Masking a map after it was filtered leaks up to a
# fifth of the power back, so the factor cannot be much smaller.
HIGH_PASS_STEP = 0.3
HIGH_PASS_ERROR = 1e-3
# Nor does any fall by this factor in an octave, which is ℓ^−5.
LOW_PASS_STEP = 0.03


def pixel_window(nside: int, ell: Array) -> Array:
    """2·J₁(x)/x, with x = (ℓ + ½)·θ, for a disc of radius θ and one pixel's area. It needs no downloaded table."""
    phase = (ell + 0.5) / (np.sqrt(3) * nside)
    return 2 * j1(phase) / phase


def scales_with_power(geometry: Sphere, values: Array) -> tuple[int, int]:
    """The lowest and highest ℓ that no filter has emptied, from the map as stored, masked pixels and all."""
    modes = geometry.modes((values - values.mean())[None])[0]
    # Running sums from ℓ = 0, so that the mean power in any range is a difference.
    summed = np.r_[0, np.cumsum(np.bincount(geometry.mode_scales.astype(int), modes**2))]

    def mean_power(low: Array | int, high: Array) -> tuple[Array, Array]:
        count = np.square(high) - np.square(low)
        return np.maximum(summed[high] - summed[low], 1e-30 * summed[-1]) / count, count * geometry.sky_fraction

    edges = np.arange(2, geometry.max_scale // 2 - 1)
    (below, few), (above, many) = mean_power(1, edges), mean_power(edges, 2 * edges + 4)
    ratio = below / above
    # The log-likelihood of two variances against one places the step.
    gain = (few + many) * np.log((few * ratio + many) / (few + many)) - few * np.log(ratio)
    is_step = (ratio < HIGH_PASS_STEP) & (fdtr(few, many, ratio) < HIGH_PASS_ERROR)
    lmin = int(edges[np.argmax(np.where(is_step, gain, -np.inf))]) if is_step.any() else 1

    ell = np.arange(max(2 * lmin, 8), geometry.max_scale - 1)
    emptied = mean_power(ell, ell + 3)[0] < LOW_PASS_STEP * mean_power(ell // 2, ell // 2 + 3)[0]
    return lmin, int(ell[emptied.argmax()]) - 1 if emptied.any() else geometry.max_scale
