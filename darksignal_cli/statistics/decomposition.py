"""The split decomposition: a corrected map regressed on [s⊥, s∥, c, n].

s∥ is the signal's part inside the span of the corrector's templates, and s⊥ the rest. Losing s∥ is forced;
losing s⊥ is the corrector's choice.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from darksignal_cli.core.results import Estimate
from darksignal_cli.core.span import Span
from darksignal_cli.core.survey import World
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.statistics.jackknife import Jackknife

CLEAN, DEGENERATE, CONTAMINATION, NOISE, CORRECTED = range(5)
# A column with less than this share of the signal's variance is rounding error.
NULL_VARIANCE = 1e-16


def split_maps(span: Span, signal: Array, contamination: Array, noise: Array, corrected: Array) -> Array:
    """The centred rows s⊥, s∥, c, n and the corrected map."""
    degenerate = span.project(signal)
    maps = np.array([signal - degenerate, degenerate, contamination, noise, corrected])
    return maps - (maps @ span.coverage)[:, None]


def split_gram(world: World, corrected: Array) -> Array:
    """The coverage-weighted inner products of `split_maps`. These add over mocks."""
    span = world.survey.footprint.span
    maps = split_maps(span, world.signal, world.contamination, world.noise, corrected)
    return (maps * span.coverage) @ maps.T


def block_grams(world: World, corrected: Array, blocks: Index) -> Array:
    """`split_gram` by spatial block, for intervals on a single world."""
    span = world.survey.footprint.span
    maps = split_maps(span, world.signal, world.contamination, world.noise, corrected)
    sums = [[np.bincount(blocks, span.coverage * a * b) for a in maps] for b in maps]
    return np.moveaxis(np.array(sums), -1, 0)


def regress_last(gram: Array) -> tuple[Array, Array]:
    """Coefficients and residual power of the last row on the others, for a stack of Gram matrices.

    β = G⁻¹g and r = γ − βᵀg, for the Gram matrix [[G, g], [gᵀ, γ]] on the last two axes.
    """
    predictors, overlap = gram[..., :-1, :-1], gram[..., :-1, -1]
    power = np.einsum("...ii->...i", predictors)
    scale = np.divide(1.0, np.sqrt(np.abs(power)), out=np.zeros_like(power), where=power > 0)
    inverse = np.linalg.pinv(predictors * scale[..., :, None] * scale[..., None, :], 1e-12, hermitian=True)
    coefficients = scale * np.einsum("...ij,...j->...i", inverse, scale * overlap)
    return coefficients, np.maximum(gram[..., -1, -1] - np.sum(coefficients * overlap, axis=-1), 0.0)


@dataclass(frozen=True)
class Transfer:
    """The surviving share of the signal. A part that the signal does not have is None."""

    total: Estimate
    clean: Estimate | None
    degenerate: Estimate | None


@dataclass(frozen=True, eq=False)
class Decomposition:
    """The terms of the regression. Those of a null column are None."""

    total: Jackknife
    clean: Jackknife | None
    degenerate: Jackknife | None
    leakage: Jackknife | None
    noise: Jackknife | None
    unexplained: Jackknife

    @classmethod
    def of(cls, grams: Array) -> Self:
        """From `leave_one_out` of split Gram matrices.

        `grams` has axes (leave-one-out row, map, map), with the maps in the order of `split_maps`. The fit is
        corrected = T⊥·s⊥ + T∥·s∥ + leakage·c + β·n + remainder, and the total transfer is (T⊥P⊥ + T∥P∥)/(P⊥ + P∥),
        for the powers P of the signal's two parts. This is the DarkSignal paper's split decomposition.
        """
        power = np.einsum("...ii->...i", grams)
        signal = power[:, CLEAN] + power[:, DEGENERATE]
        present = power[0] > NULL_VARIANCE * signal[0]
        coefficients, residual = regress_last(grams * np.outer(present, present))
        total = np.sum(coefficients[:, :CONTAMINATION] * power[:, :CONTAMINATION], axis=1) / signal
        clean, degenerate, leakage, noise = (
            Jackknife(coefficients[:, column]) if present[column] else None for column in range(CORRECTED)
        )
        return cls(Jackknife(total), clean, degenerate, leakage, noise, Jackknife(residual / signal))

    @property
    def removal(self) -> Jackknife | None:
        return self.leakage and self.leakage.map(lambda leakage: 1 - leakage)

    @property
    def transfer(self) -> Transfer:
        return Transfer(self.total.estimate(), estimate(self.clean), estimate(self.degenerate))


def estimate(term: Jackknife | None) -> Estimate | None:
    return None if term is None else term.estimate()
