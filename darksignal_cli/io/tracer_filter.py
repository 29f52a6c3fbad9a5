"""What was done to a tracer before it was saved: its pixels, its filter, and the mark that its mask left."""

import numpy as np
from scipy.special import fdtr

from darksignal_cli.geometry.bands import weighted_modes
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.geometry.sphere import Sphere

# No tracer's own spectrum rises by this factor in an octave. Masking a map after it was filtered leaks up to a
# fifth of the power back, so the factor cannot be much smaller.
HIGH_PASS_STEP = 0.3
HIGH_PASS_ERROR = 1e-3
# Nor does any fall by this factor in an octave, which is ℓ^−5.
LOW_PASS_STEP = 0.03
IMPRINT_SIGMAS = 5.0


def scales_with_power(geometry: Sphere, values: Array) -> tuple[int, int]:
    """The lowest and highest ℓ that no filter has emptied, from the map as stored, masked pixels and all."""
    modes = geometry.modes((values - values.mean())[None])[0]
    # Running sums from ℓ = 0, so that the mean power in any range is a difference.
    summed = np.r_[0, np.cumsum(np.bincount(geometry.mode_scales.astype(int), modes**2))]

    def mean_power(low: Index | int, high: Index) -> tuple[Array, Array]:
        count = np.square(high) - np.square(low)
        return np.maximum(
            summed[high] - summed[low], 1e-30 * summed[-1] + 1e-200
        ) / count, count * geometry.sky_fraction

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


def mask_imprint(sky: Sphere, values: Array, weight: Array, mask: Array, lmin: int) -> Array | None:
    """The part of a whole-sky map that is its own `mask`, filtered as the map was. None unless it is plainly there.

    A map with an offset that is masked and then filtered rings along the mask's edges. Those follow the Galaxy, as most
    selection functions do, so the two correlate far beyond chance. The amplitude is fitted where `weight` is above 0,
    over the first two octaves, where the ringing is strongest.
    """
    pattern = mask - sky.maps_from(sky.modes(mask[None], lmin))[0]
    if np.ptp(pattern[weight > 0]) < 1e-6:
        return None
    own, seen = weighted_modes(sky, weight, [pattern, np.where(weight > 0, values, 0)], 4 * lmin + 8)[:, lmin**2 :]
    amplitude = own @ seen / (own @ own)
    independent = len(own) * np.mean(weight > 0)
    error = np.linalg.norm(seen - amplitude * own) / np.linalg.norm(own) / np.sqrt(independent)
    return amplitude * pattern if abs(amplitude) > IMPRINT_SIGMAS * error else None
