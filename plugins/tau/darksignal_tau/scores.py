"""How well predictions match the true τ of independent boxes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from darksignal_cli import Estimate
from darksignal_cli.plugin import Array, bootstrap_statistic

CMB_LIMIT = 0.002
BINS = 10


@dataclass(frozen=True)
class Bin:
    low: float
    high: float
    boxes: int
    bias: float
    scatter: float
    coverage_90: float


@dataclass(frozen=True)
class Scores:
    """Errors are predicted minus true. Slope and intercept are those of predicted against true."""

    boxes: int
    bias: Estimate
    scatter: Estimate
    scatter_percent: Estimate
    slope: Estimate
    intercept: float
    error_ratio: Estimate
    """The rms error over the spread of the true τ: 1 for an estimator that knows only the mean."""
    coverage_68: Estimate
    coverage_90: Estimate
    coverage_95: Estimate
    half_width_90: float
    """The mean over the boxes."""
    bins: tuple[Bin, ...]

    @property
    def lowest_bin_coverage(self) -> float:
        return min((each.coverage_90 for each in self.bins if each.boxes > 1), default=np.nan)


def score(true: Array, predicted: Array, bounds: Callable[[float], tuple[Array, Array]]) -> Scores:
    """`bounds` gives the lower and upper ends of the intervals at a level."""
    error, each = predicted - true, np.arange(len(true))
    pairs = np.column_stack([true, error])
    varied, unknown = np.ptp(true) > 0, Estimate(np.nan, np.nan, np.nan)
    ends = {level: bounds(level) for level in (0.68, 0.9, 0.95)}
    covered = {level: (low <= true) & (true <= high) for level, (low, high) in ends.items()}
    return Scores(
        len(true),
        bootstrap_statistic(np.mean, error, each),
        bootstrap_statistic(_spread, error, each),
        bootstrap_statistic(_spread, 100 * error / true, each),
        bootstrap_statistic(lambda rows: 1 + straight_line(*rows.T)[0], pairs, each) if varied else unknown,
        straight_line(true, predicted)[1],
        bootstrap_statistic(_error_ratio, pairs, each) if varied else unknown,
        proportion(covered[0.68]),
        proportion(covered[0.9]),
        proportion(covered[0.95]),
        float(np.mean(np.diff(ends[0.9], axis=0)) / 2),
        _bins(true, error, covered[0.9]),
    )


def straight_line(true: Array, predicted: Array) -> tuple[float, float]:
    """The least-squares slope and intercept, which one value of τ does not have."""
    if not np.ptp(true):
        return np.nan, np.nan
    offsets = true - true.mean()
    slope = float(offsets @ predicted / (offsets @ offsets))
    return slope, float(predicted.mean() - slope * true.mean())


def proportion(happened: np.ndarray) -> Estimate:
    """With the exact (Clopper–Pearson) interval."""
    interval = stats.binomtest(int(happened.sum()), len(happened)).proportion_ci()
    return Estimate(float(happened.mean()), float(interval.low), float(interval.high))


def scatter_ratio(true: Array, predicted: Array, reference: Array) -> Estimate:
    """One estimator's relative scatter over another's, resampling the boxes that they share."""
    errors = np.column_stack([predicted / true, reference / true])
    return bootstrap_statistic(lambda rows: _spread(rows[:, 0]) / _spread(rows[:, 1]), errors, np.arange(len(true)))


def _spread(values: Array) -> float:
    return float(values.std(ddof=1))


def _error_ratio(pairs: Array) -> float:
    true, error = pairs.T
    return float(np.sqrt(np.mean(error**2) / true.var())) if np.ptp(true) else np.nan


def _bins(true: Array, error: Array, covered: np.ndarray) -> tuple[Bin, ...]:
    edges = np.linspace(true.min(), true.max(), BINS + 1)
    place, bins = np.digitize(true, edges[1:-1]), []
    for number in range(BINS):
        inside = place == number
        figures = [np.nan] * 3
        if inside.sum() > 1:
            figures = [float(error[inside].mean()), _spread(error[inside]), float(covered[inside].mean())]
        bins.append(Bin(float(edges[number]), float(edges[number + 1]), int(inside.sum()), *figures))
    return tuple(bins)
