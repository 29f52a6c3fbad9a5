"""The mean density in deciles of each template, and how surprising it is.

This is the one-dimensional null test of Ross et al. 2011 and Elvin-Poole et al. 2018, with the full covariance of
the bins.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag
from scipy.special import chdtrc, gammainc, gammaincc, gammaincinv

from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.base import Array, Index

DECILES = np.linspace(0.1, 0.9, 9)
# A thinner bin has no Gaussian mean, and joins its neighbour.
MIN_BIN_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class TrendBins:
    """`labels` holds each pixel's bin, with axes (template, pixel). Each template owns a slice of all the bins."""

    labels: Index
    slices: tuple[slice, ...]
    centres: Array
    shares: Array
    """Of the footprint's area, in each bin."""
    coverage: Array
    """Normalised to add up to one."""

    @classmethod
    def of(cls, footprint: Footprint) -> Self:
        labels, centres, shares, coverage = [], [], [], footprint.span.coverage
        for template in map(np.ascontiguousarray, footprint.templates.T):
            # An edge on a value that many pixels share must be free to fall on either side of it.
            quantiles = np.quantile(template, DECILES)
            fine = np.searchsorted(np.unique([quantiles, np.nextafter(quantiles, -np.inf)]), template)
            labels.append(_merged(np.bincount(fine, coverage)).astype(np.int8)[fine])
            shares.append(np.bincount(labels[-1], coverage))
            centres.append(np.bincount(labels[-1], coverage * template) / shares[-1])
        stops = np.cumsum([len(each) for each in centres]).tolist()
        slices = tuple(slice(stop - len(each), stop) for stop, each in zip(stops, centres, strict=True))
        return cls(np.array(labels), slices, np.concatenate(centres), np.concatenate(shares), coverage)

    def means(self, contrast: Array) -> Array:
        """m_k = Σ_{p ∈ k} W_p (δ_p − δ̄) / Σ_{p ∈ k} W_p, for the coverage W."""
        weighted = self.coverage * (contrast - self.coverage @ contrast)
        return np.concatenate([np.bincount(each, weighted) for each in self.labels]) / self.shares

    def row(self, template: int, number: int) -> Array:
        """The map u for which u·δ is the mean in that template's bin."""
        return self.coverage * ((self.labels[template] == number) / self.shares[self.slices[template]][number] - 1)


@dataclass(frozen=True)
class Gamma:
    """A gamma distribution with the mean and variance of a sum of squared Gaussians (Satterthwaite 1946)."""

    shape: float
    scale: float

    @classmethod
    def of_squares(cls, covariance: Array) -> Self:
        """Of zᵀz for z ~ N(0, Σ), whose mean is tr Σ and whose variance is 2 tr Σ²."""
        return cls.with_moments(float(np.trace(covariance)), 2 * float(np.sum(covariance * covariance.T)))

    @classmethod
    def with_moments(cls, mean: float, variance: float) -> Self:
        mean, variance = mean + 1e-30, variance + 1e-60
        return cls(mean**2 / variance, variance / mean)

    @property
    def mean(self) -> float:
        return self.shape * self.scale

    def above(self, value: float) -> float:
        return float(gammaincc(self.shape, value / self.scale))

    def below(self, value: float) -> float:
        return float(gammainc(self.shape, value / self.scale))

    def quantile(self, share: float) -> float:
        return float(gammaincinv(self.shape, share) * self.scale)


@dataclass(frozen=True, eq=False)
class TrendNull:
    """The scatter of the bins' means on a sky with perfect weights."""

    bins: TrendBins
    whiteners: tuple[Array, ...]
    """For each template, with axes (bin, independent direction)."""
    errors: Array
    total: Gamma
    """Of the χ² summed over the templates, which are correlated."""

    @classmethod
    def of(cls, bins: TrendBins, covariance: Array) -> Self:
        whiteners = []
        for own in bins.slices:
            # The means add up to zero, which leaves one direction without variance.
            variances, directions = np.linalg.eigh(covariance[own, own])
            whiteners.append(directions[:, 1:] / np.sqrt(variances[1:]))
        every = block_diag(*whiteners)
        errors = np.sqrt(np.maximum(np.diag(covariance), 0))
        return cls(bins, tuple(whiteners), errors, Gamma.of_squares(every.T @ covariance @ every))

    def total_under(self, covariance: Array) -> Gamma:
        """The summed χ² of means that have another covariance, as those of a corrected map do."""
        every = block_diag(*self.whiteners)
        return Gamma.of_squares(every.T @ covariance @ every)

    def chi_squared(self, means: Array) -> Array:
        """mᵀC⁻¹m for each template."""
        return np.array(
            [np.sum((means[own] @ w) ** 2) for own, w in zip(self.bins.slices, self.whiteners, strict=True)]
        )

    def p_values(self, means: Array) -> Array:
        """For each template. One with too few distinct values to fill two bins is not tested, and has NaN."""
        freedom = np.array([whitener.shape[1] for whitener in self.whiteners])
        return np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), self.chi_squared(means)), np.nan)

    def joint_p_value(self, means: Array) -> float:
        """For trends too strong, whether spread over the templates or in one of them, by Bonferroni's bound."""
        single = self.p_values(means)
        single = single[~np.isnan(single)]
        if not len(single):
            return 1.0
        return min(2 * self.total.above(self.chi_squared(means).sum()), 2 * len(single) * float(single.min()), 1.0)


def _merged(shares: Any) -> Any:
    """The bin of each finer one, so that every bin holds MIN_BIN_SHARE."""
    labels, label, held = np.zeros(len(shares), int), 0, 0.0
    for index, share in enumerate(shares):
        if held >= MIN_BIN_SHARE and shares[index:].sum() >= MIN_BIN_SHARE and share > 1e-3:
            label, held = label + 1, 0.0
        labels[index], held = label, held + share
    return labels
