"""Choosing terms, and one prior variance for each, by the marginal likelihood (Tipping & Faul 2003)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.methods.whitened.terms import Term

# Prior variances to try, relative to the variance of the data.
RELATIVE_VARIANCES = np.geomspace(1e-9, 1e2, 67)
MAX_MOVES = 60


@dataclass(frozen=True, eq=False)
class Posterior:
    """Coefficients for each kept term in order."""

    variances: dict[Term, float]
    gains: dict[Term, float]
    """The log evidence that each kept term adds to the others."""
    columns: Index
    prior_precision: Array
    mean: Array
    covariance: Array

    @property
    def freedom(self) -> float:
        """Each coefficient counts as 1 where the data fix it, and 0 where the prior does."""
        return float(np.sum(1 - self.prior_precision * np.diag(self.covariance)))


@dataclass(frozen=True, eq=False)
class Regression:
    """A whitened least-squares problem. Each term owns a slice of its columns."""

    gram: Array
    overlap: Array
    slices: Mapping[Term, slice]
    data_variance: float

    @classmethod
    def of(cls, gram: Array, terms: Sequence[Term], data_variance: float) -> Self:
        """From the Gram matrix of [data, each term's columns]."""
        stops = np.cumsum([term.width for term in terms], dtype=int).tolist()
        slices = {term: slice(stop - term.width, stop) for term, stop in zip(terms, stops, strict=True)}
        return cls(gram[1:, 1:], gram[1:, 0], slices, data_variance)

    def select(self, kept: Mapping[Term, float], thresholds: Mapping[Term, float]) -> Posterior:
        """Starting from `kept`, drop or add one term at a time until each is on the right side of its threshold."""
        variances, dropped = dict(kept), set()
        for _ in range(MAX_MOVES):
            best = self._best_variances(self.posterior(variances))
            variances = {term: best[term][0] for term in variances}
            margins = {term: gain - thresholds[term] for term, (_, gain) in best.items() if term not in dropped}
            weakest = min(variances, key=margins.__getitem__, default=None)
            strongest = max((term for term in margins if term not in variances), key=margins.__getitem__, default=None)
            if weakest and margins[weakest] < 0:
                del variances[weakest]
                dropped.add(weakest)
            elif strongest and margins[strongest] > 0:
                variances[strongest] = best[strongest][0]
            else:
                break
        return replace(self.posterior(variances), gains={term: best[term][1] for term in variances})

    def posterior(self, variances: dict[Term, float]) -> Posterior:
        columns = np.r_[:0, *(self.slices[term] for term in variances)]
        precision = np.repeat([1 / value for value in variances.values()], [term.width for term in variances])
        covariance = np.linalg.inv(self.gram[np.ix_(columns, columns)] + np.diag(precision))
        return Posterior(variances, {}, columns, precision, covariance @ self.overlap[columns], covariance)

    def log_evidence(self, variances: dict[Term, float]) -> float:
        """Of these terms together, over that of none: (hᵀ H⁻¹ h − log det H + log det Λ) / 2, for H = gram + Λ."""
        fit = self.posterior(variances)
        occam = np.linalg.slogdet(fit.covariance)[1] + np.log(fit.prior_precision).sum()
        return float(self.overlap[fit.columns] @ fit.mean + occam) / 2

    def _best_variances(self, posterior: Posterior) -> dict[Term, tuple[float, float]]:
        """For every term, given all the others: its best prior variance, and the log evidence that it then adds."""
        across = self.gram[:, posterior.columns]
        explained, scores = across @ posterior.covariance, self.overlap - across @ posterior.mean
        trial = RELATIVE_VARIANCES * self.data_variance
        best = {}
        for term, own in self.slices.items():
            if term in posterior.variances:
                start = int(np.flatnonzero(posterior.columns == own.start)[0])
                at = slice(start, start + term.width)
                total = np.linalg.inv(posterior.covariance[at, at])
                information, score = total - np.diag(posterior.prior_precision[at]), total @ posterior.mean[at]
            else:
                information, score = self.gram[own, own] - explained[own] @ across[own].T, scores[own]
            strengths, directions = np.linalg.eigh(information)
            strengths = np.maximum(strengths, 1e-9 * np.trace(self.gram[own, own]))
            gains = log_evidence(trial, strengths, score @ directions)
            best[term] = float(trial[gains.argmax()]), float(gains.max())
        return best


def log_evidence(variances: Array, strengths: Array, scores: Array) -> Array:
    """What a term adds at each prior variance, from its information and its score along orthogonal directions."""
    spread = 1 + variances[:, None] * strengths
    return np.sum(variances[:, None] * scores**2 / spread - np.log(spread), axis=1) / 2


def marginalised(gram: Array, precisions: Array) -> Array:
    """The Gram matrix of [data, rest], from that of [data, nuisance, rest] and the nuisance's prior precisions."""
    gone, kept = np.arange(1, 1 + len(precisions)), np.r_[0, 1 + len(precisions) : len(gram)]
    across = gram[np.ix_(gone, kept)]
    return gram[np.ix_(kept, kept)] - across.T @ np.linalg.solve(gram[np.ix_(gone, gone)] + np.diag(precisions), across)
