"""Statistics over independent worlds."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from darksignal_cli.core.results import Estimate
from darksignal_cli.core.seeds import stream
from darksignal_cli.geometry.base import Array

RESAMPLES = 10_000
SLOW_RESAMPLES = 1000
# Differences below this are rounding error, and count as ties.
TIE = 1e-12


def bootstrap_mean(values: ArrayLike, weights: ArrayLike | None = None) -> Estimate:
    """The mean with its 95% percentile bootstrap interval, which one value does not have."""
    sample = np.asarray(values, dtype=float)
    if len(sample) < 2:
        return Estimate(float(sample[0]) if len(sample) else np.nan, np.nan, np.nan)
    share = np.ones(len(sample)) if weights is None else np.asarray(weights, dtype=float)
    counts = resampling_counts(len(sample))
    low, high = np.percentile(counts @ (share * sample) / (counts @ share), [2.5, 97.5])
    return Estimate(float(np.average(sample, weights=share)), float(low), float(high))


def bootstrap_statistic(statistic: Callable[[Array], float], rows: Array, groups: ArrayLike) -> Estimate:
    """Any statistic of `rows`, with the 95% percentile interval from resampling whole groups of them.

    The first axis of `rows` is the sample, and `groups` labels each row (Efron 1982).
    """
    names, group = np.unique(np.asarray(groups), return_inverse=True)
    if len(names) < 2:
        return Estimate(float(statistic(rows)), np.nan, np.nan)
    counts = resampling_counts(len(names))[:SLOW_RESAMPLES].astype(int)
    low, high = np.percentile([statistic(np.repeat(rows, each[group], axis=0)) for each in counts], [2.5, 97.5])
    return Estimate(float(statistic(rows)), float(low), float(high))


@lru_cache(maxsize=16)
def resampling_counts(size: int) -> Array:
    """How often each value enters each resample. A study's thousands of intervals share these."""
    return stream(0, "bootstrap", size).multinomial(size, np.full(size, 1 / size), RESAMPLES).astype(float)


def wilcoxon_p(differences: ArrayLike) -> float:
    """The two-sided signed-rank p-value of paired differences."""
    sample = np.asarray(differences, dtype=float)
    sample = sample[np.abs(sample) > TIE]
    return float(stats.wilcoxon(sample).pvalue) if len(sample) > 1 else 1.0


def holm(p_values: ArrayLike) -> Array:
    """Holm's step-down adjustment, which bounds the chance of any false rejection in a family of tests.

    p̃₍ᵢ₎ = max over j ≤ i of (m − j + 1)·p₍ⱼ₎, for the m sorted p-values (Holm 1979).
    """
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)
    return adjusted


def kendall_w(scores: ArrayLike) -> float:
    """The agreement, from 0 to 1, between the rows' rankings of the columns, corrected for ties.

    W = Var(mean rank of each column) / mean Var(ranks in each row) (Kendall & Babington Smith 1939).
    """
    ranks = stats.rankdata(scores, axis=1)
    within = ranks.var(axis=1).mean()
    return float(ranks.mean(axis=0).var() / within) if within else np.nan
