"""Whether the mocks resemble the corrected data. Every gate and every bias is only as good as they are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import nan
from typing import Self

import numpy as np
from scipy.special import fdtri, ndtr, pdtrc

from darksignal_cli.core.corrector import apply_prediction
from darksignal_cli.core.results import HIDDEN, Estimate, Verdict
from darksignal_cli.core.seeds import stream
from darksignal_cli.core.survey import Survey
from darksignal_cli.geometry.bands import Band, band_means, weighted_modes
from darksignal_cli.geometry.base import Array, Flags
from darksignal_cli.grading.gates import GateResult
from darksignal_cli.mocks.recipe import MockRecipe
from darksignal_cli.statistics.outliers import Outliers

# Large maps have so many modes that a few mocks fix their power. These are the fewest, the most, and their pixels.
MOCKS, MOCK_PIXELS = (3, 16), 1_000_000
# The one-sided chance that mocks which are right are called unlike the data, in each test.
MISMATCH_ERROR = 0.001
# The data's signal power over the mocks'. Gates are shares of the signal, so mocks with too much loosen them, and
# these may by half. Too little only tightens them; but at twice the mocks' power, as much is unexplained as explained.
LEAST_SIGNAL, MOST_SIGNAL = 2 / 3, 2.0
# Outliers stay in the user's map, so they may add what `Gates.max_unproved_added_power` allows.
MAX_OUTLIER_POWER = 0.25
# Pixels from here to OUTLIER_SIGMAS are fitted as signal, so they may inflate it as far as LEAST_SIGNAL allows.
TAIL_SIGMAS, MAX_TAIL_POWER = 4.0, 1 - LEAST_SIGNAL
POWER, OUTLIERS, TAILS = "mocks.power", "mocks.outliers", "mocks.tails"


@dataclass(frozen=True)
class BandResemblance:
    band: Band
    signal_ratio: Estimate
    """The signal power that the corrected data imply, over the mocks'. The interval is the test's own, 99.8%."""
    outlier_power: float
    tail_power: float
    """What the outliers, and the pixels far out in the tails, add to the corrected data, over the mocks' signal."""


@dataclass(frozen=True)
class Resemblance:
    """`problem` says why no PASS and no bias can rest on these mocks. It is None if they resemble the data."""

    bands: tuple[BandResemblance, ...]
    gates: tuple[GateResult, ...]
    """One, undecided, for each way in which they differ."""
    problem: str | None


@dataclass(frozen=True, eq=False)
class ModePowers:
    """The squared `weighted_modes` of the corrected data and of mocks, with outliers and tails apart."""

    recipe: MockRecipe
    data: Array
    mocks: Array
    """The mean of `count` mocks, each less its linear fit."""
    count: int
    tails: Array
    """Of the other pixels beyond TAIL_SIGMAS. Zero if chance would give as many."""
    outlying: Array
    outliers: Outliers

    @classmethod
    def of(cls, recipe: MockRecipe, raw: Survey, clean: Survey, fitted: Array, outliers: Outliers, seed: int) -> Self:
        footprint, span = clean.footprint, clean.footprint.span

        def power(values: Array) -> Array:
            return weighted_modes(footprint.geometry, footprint.coverage, [values])[0] ** 2

        def mock(index: int) -> Array:
            rng = stream(seed, "resemblance", index)
            world = recipe.observe(recipe.draw_signal(rng), fitted, rng)
            return power(world.signal + world.noise - span.project(world.signal + world.noise))

        def power_of(chosen: Flags) -> Array:
            if not chosen.any():
                return np.zeros_like(data)
            corrected = apply_prediction(raw, fitted).corrected
            level = np.average(corrected, weights=raw.coverage * ~far)
            return power(chosen * (corrected - level) / (1 + level if raw.multiplicative else 1))

        count = int(np.clip(MOCK_PIXELS // len(clean), *MOCKS))
        data, far = power(apply_prediction(clean, fitted).corrected), np.abs(outliers.sigmas) > TAIL_SIGMAS
        outlying = np.isin(np.arange(len(raw)), outliers.rows)
        tails = far & ~outlying
        heavy = tails.any() and pdtrc(tails.sum() - 1, 2 * ndtr(-TAIL_SIGMAS) * len(raw)) < MISMATCH_ERROR
        mocks = sum(map(mock, range(count)), np.zeros_like(data)) / count
        return cls(recipe, data, mocks, count, power_of(tails & heavy), power_of(outlying), outliers)

    def by_band(self, bands: Sequence[Band]) -> tuple[BandResemblance, ...]:
        """ratio = 1 + (P_data − P_mocks)/S, where P_data/P_mocks has an F distribution.

        Its degrees of freedom are the band's modes, reduced for uneven coverage by ⟨W²⟩²/⟨W⁴⟩ (Hivon et al. 2002)
        and in the same way for uneven power within the band.
        """
        footprint = self.recipe.footprint
        geometry, coverage = footprint.geometry, footprint.coverage
        signal = self.recipe.spectrum.at(geometry.mode_scales)
        total = signal + self.recipe.noise * footprint.noise_power
        per_mode = (self.data, self.mocks, self.outlying, self.tails, signal, total, total**2)
        data, mocks, outlying, tails, signal, mean, square = (band_means(geometry, bands, each) for each in per_mode)
        evenness = np.mean(coverage**2) ** 2 / np.mean(coverage**4) * mean**2 / square
        modes, signal = evenness * [band.modes for band in bands], signal + 1e-300
        factors = (1, *(fdtri(modes, self.count * modes, tail) for tail in (1 - MISMATCH_ERROR, MISMATCH_ERROR)))
        ratios = np.transpose([1 + (data / factor - mocks) / signal for factor in factors]).tolist()
        estimates = (Estimate(*each) for each in ratios)
        return tuple(map(BandResemblance, bands, estimates, (outlying / signal).tolist(), (tails / signal).tolist()))

    def judge(self, bands: Sequence[Band], blind: bool) -> Resemblance:
        rows, gates = self.by_band(bands), []
        for row in rows:
            ratio = row.signal_ratio
            for name, words, power, limit in (
                (OUTLIERS, "the false power of outlying pixels", row.outlier_power, MAX_OUTLIER_POWER),
                (TAILS, f"the power of pixels beyond {TAIL_SIGMAS:g}σ", row.tail_power, MAX_TAIL_POWER),
            ):
                if power > limit:
                    gates.append(_gate(name, words, row.band, Estimate(power, power, power), limit))
            if ratio.high < LEAST_SIGNAL or ratio.low > MOST_SIGNAL:
                limit = LEAST_SIGNAL if ratio.value < 1 else MOST_SIGNAL
                gates.append(_gate(POWER, "the signal power over the mocks'", row.band, ratio, limit))
        if blind:
            gates = [replace(gate, estimate=HIDDEN) for gate in gates]
            rows = tuple(BandResemblance(row.band, HIDDEN, nan, nan) for row in rows)
        return Resemblance(rows, tuple(gates), self._problem(gates))

    def _problem(self, gates: Sequence[GateResult]) -> str | None:
        if in_tails := [gate for gate in gates if gate.id in (OUTLIERS, TAILS)]:
            listed = f" {self.outliers.sentence()}" if self.outliers.count else ""
            return f"the data have heavier tails than any mock; {in_tails[-1].sentence()}.{listed} Mask them."
        if not gates:
            return None
        cause = (
            "Look for structure that no template traces, or if it is real, give its `spectrum`."
            if gates[0].side == "max"
            else "Check the signal and noise that were assumed, or give the `spectrum`."
        )
        return f"the mocks do not resemble the corrected data; {gates[0].sentence()}. {cause}"


def _gate(name: str, words: str, band: Band, estimate: Estimate, limit: float) -> GateResult:
    above = estimate.value > limit
    return GateResult(
        "the data", words, band, estimate, "max" if above else "min", round(limit, 2), Verdict.INCONCLUSIVE, id=name
    )
