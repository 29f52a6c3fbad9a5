"""The mean density in deciles of each template, and how surprising it is."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.special import fdtrc, gammainc, gammaincc, gammaincinv

from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.base import Array

DECILES = np.linspace(0.1, 0.9, 9)
# A thinner bin has no Gaussian mean, and joins its neighbour.
MIN_BIN_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class TrendBins:
    """`average` maps a map to its coverage-weighted mean in each bin. Each template owns a slice of the bins."""

    average: Any
    slices: tuple[slice, ...]
    centres: Array
    weights: Array

    @classmethod
    def of(cls, footprint: Footprint) -> Self:
        blocks, centres, weights = [], [], footprint.span.coverage
        for template in footprint.templates.T:
            # An edge on a value that many pixels share must be free to fall on either side of it.
            quantiles = np.quantile(template, DECILES)
            fine = np.searchsorted(np.unique([quantiles, np.nextafter(quantiles, -np.inf)]), template)
            bins = _merged(np.bincount(fine, weights))[fine]
            blocks.append(csr_array((weights / np.bincount(bins, weights)[bins], (bins, np.arange(len(bins))))))
            centres.append(blocks[-1] @ template)
        stops = np.cumsum([len(each) for each in centres]).tolist()
        slices = tuple(slice(stop - len(each), stop) for stop, each in zip(stops, centres, strict=True))
        return cls(vstack(blocks).tocsr(), slices, np.concatenate(centres), weights)

    def means(self, contrast: Array) -> Array:
        return self.average @ (contrast - self.weights @ contrast)


@dataclass(frozen=True)
class Gamma:
    """A gamma distribution matched to mocks, to reach further into the tails than their number allows."""

    shape: float
    scale: float

    @classmethod
    def of(cls, samples: Array) -> Self:
        return cls.with_moments(float(np.mean(samples)), float(np.var(samples, ddof=1)))

    @classmethod
    def with_moments(cls, mean: float, variance: float) -> Self:
        mean, variance = mean + 1e-30, variance + 1e-60
        return cls(mean**2 / variance, variance / mean)

    def above(self, value: float) -> float:
        return float(gammaincc(self.shape, value / self.scale))

    def below(self, value: float) -> float:
        return float(gammainc(self.shape, value / self.scale))

    def quantile(self, share: float) -> float:
        return float(gammaincinv(self.shape, share) * self.scale)


@dataclass(frozen=True, eq=False)
class TrendNull:
    """The scatter of the bins' means in mocks with perfect weights."""

    bins: TrendBins
    mocks: int
    whiteners: tuple[Array, ...]
    errors: Array
    total: Gamma

    @classmethod
    def of(cls, bins: TrendBins, means: Array) -> Self:
        count, whiteners, totals = len(means), [], np.zeros(len(means))
        for own in bins.slices:
            # The means expect zero. They add up to zero too, which leaves one direction without variance.
            variances, directions = np.linalg.eigh(means[:, own].T @ means[:, own] / count)
            whiteners.append(directions[:, 1:] / np.sqrt(variances[1:]))
            inside = np.sum((means[:, own] @ whiteners[-1]) ** 2, axis=1)
            # Each mock's χ² as if it had been left out of the covariance, as the data are.
            totals += inside * (count - 1) / (count - inside)
        return cls(bins, count, tuple(whiteners), np.sqrt(np.mean(means**2, axis=0)), Gamma.of(totals))

    def chi_squared(self, means: Array) -> Array:
        return np.array(
            [np.sum((means[own] @ w) ** 2) for own, w in zip(self.bins.slices, self.whiteners, strict=True)]
        )

    def p_values(self, means: Array) -> Array:
        """For each template, by Hotelling's T², which allows for the covariance being estimated."""
        freedom = np.array([whitener.shape[1] for whitener in self.whiteners])
        rest = self.mocks - freedom + 1
        ratio = self.chi_squared(means) * rest / (np.maximum(freedom, 1) * self.mocks)
        return np.where(freedom > 0, fdtrc(np.maximum(freedom, 1), rest, ratio), 1.0)

    def joint_p_value(self, means: Array) -> float:
        """For trends too strong, whether spread over the templates or in one of them."""
        single = self.p_values(means)
        return min(2 * self.total.above(self.chi_squared(means).sum()), 2 * len(single) * float(single.min()), 1.0)


def _merged(shares: Any) -> Any:
    """The bin of each finer one, so that every bin holds MIN_BIN_SHARE."""
    labels, label, held = np.zeros(len(shares), int), 0, 0.0
    for index, share in enumerate(shares):
        if held >= MIN_BIN_SHARE and shares[index:].sum() >= MIN_BIN_SHARE and share > 1e-3:
            label, held = label + 1, 0.0
        labels[index], held = label, held + share
    return labels
