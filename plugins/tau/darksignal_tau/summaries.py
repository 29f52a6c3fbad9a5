"""Simple statistics of each slice: the input of the summary network and the baseline, and the yardstick of novelty."""

from collections.abc import Iterable
from functools import cache

import numpy as np
from scipy import fft

from darksignal_cli.plugin import Array

SPREAD = 0
# In cycles a pixel. The first four bands lie below about a third of the Nyquist frequency, where the cut leaves signal.
BAND_EDGES = np.array([2.5, 4.5, 6.5, 9.5, 16, 24]) / 64
STATISTICS = 5 + len(BAND_EDGES) + 1


def summarise(chunks: Iterable[np.ndarray]) -> Array:
    """Axes (cube, statistic, slice). Each statistic has the cubes' units, and so scales with their brightness.

    They are the standard deviation of T, those of its steps along y and x, ⟨T³⟩^⅓ and ⟨T⁴⟩^¼ about the mean, and
    √⟨|T(k)|²⟩ in each band of k⊥, with white noise of unit variance giving 1.
    """
    return np.array([_statistics(cube) for chunk in chunks for cube in chunk], dtype=float)


def _statistics(cube: np.ndarray) -> np.ndarray:
    # Fourth powers would leave the range of single precision, in some users' units.
    unit = max(cube.max(), -cube.min()) or np.float32(1)
    cube = (cube - cube.mean(axis=(1, 2), keepdims=True)) / unit
    spreads = [
        np.sqrt(np.maximum(_mean_product(each, each) - each.mean(axis=(1, 2)) ** 2, 0))
        for each in (cube, np.diff(cube, axis=1), np.diff(cube, axis=2))
    ]
    squares = cube * cube
    moments = np.cbrt(_mean_product(squares, cube)), _mean_product(squares, squares) ** 0.25
    power = np.abs(fft.rfft2(cube, norm="ortho")).reshape(len(cube), -1) ** 2
    return unit * np.vstack([*spreads, *moments, np.sqrt(power @ _band_means(cube.shape[-1])).T])


def _mean_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.vecdot(first.reshape(len(first), -1), second.reshape(len(first), -1)) / first[0].size


@cache
def _band_means(grid: int) -> np.ndarray:
    """Axes (mode, band). A band that a small grid leaves empty reads zero."""
    k = np.hypot(fft.fftfreq(grid)[:, None], fft.rfftfreq(grid)).reshape(-1, 1)
    inside = (np.digitize(k, BAND_EDGES) == np.arange(len(BAND_EDGES) + 1)) & (k > 0)
    return (inside / np.maximum(inside.sum(axis=0), 1)).astype(np.float32)
