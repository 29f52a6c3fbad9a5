"""The ends of a template's range where the corrected map is still wrong: too high, too low, or too patchy."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import Self

import numpy as np
from scipy.special import chdtrc, ndtri

from darksignal_cli.core.results import NOT_IN_JSON
from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.base import Array, Flags, Index
from darksignal_cli.grading.diagnosis.chance import Chance

# The shares of the pixels at which a tail may be cut. A fault in more than the last is no tail.
CUTS = np.array([0.0025, 0.005, 0.01, 0.02, 0.03, 0.04, 0.06, 0.08, 0.11])
MIN_PIXELS = 20
# The cuts need not be exact quantiles, so they come from this many pixels.
CUT_SAMPLE = 200_000
# Ten templates give some hundreds of independent tests, which chance then passes in under 1% of skies.
SIGMAS = 4.5
# Once a tail is bad, the cut moves inwards while the next shell looks bad too.
SHELL_SIGMAS = 2.0
# Less than this is not worth area, however sure: a mean offset, and a ratio of variances.
MIN_OFFSET = 0.01
MIN_SCATTER = 1.5
MAX_TAILS = 4


@dataclass(frozen=True)
class Tail:
    template: str
    side: str
    """"above" or "below" the `cut`."""
    cut: float
    offset: float
    """The contrast in its worst shells, less the rest's."""
    scatter: float
    """The variance there, over the rest's, each in units of what is expected."""
    sigmas: float
    rows: Flags = field(metadata=NOT_IN_JSON, repr=False)

    def phrase(self) -> str:
        fault = "patchy" if self.scatter > MIN_SCATTER else f"off by up to {self.offset:+.1%}"
        return f"{self.template} {self.side} {self.cut:.4g}, where the corrected density is {fault}"


def find_tails(footprint: Footprint, contrast: Array, chance: Chance, kept: Flags) -> tuple[Tail, ...]:
    """The worst tail among the `kept` pixels, then the worst of the rest: templates share their extremes."""
    found: list[Tail] = []
    ends = [(column, sign) for column in range(len(footprint.template_names)) for sign in (1, -1)]
    while ends and len(found) < MAX_TAILS:
        pixels = _Pixels.of(contrast, chance, kept)
        bad = {end: tail for end in ends for tail in _bad_tail(footprint, chance, pixels, *end)}
        if not bad:
            break
        worst = max(bad, key=lambda end: bad[end].sigmas)
        found.append(bad.pop(worst))
        ends, kept = list(bad), kept & ~found[-1].rows
    return tuple(found)


@dataclass(frozen=True, eq=False)
class _Pixels:
    """Some rows of the map. `scale` puts each in units of its own expected scatter, as in `scaled`."""

    rows: Index
    scale: Array
    scaled: Array

    @classmethod
    def of(cls, contrast: Array, chance: Chance, kept: Flags) -> Self:
        scale = (chance.signal_variance + chance.noise[kept]) ** -0.5
        return cls(np.flatnonzero(kept), scale, scale * contrast[kept])


def _bad_tail(footprint: Footprint, chance: Chance, kept: _Pixels, column: int, sign: int) -> Iterator[Tail]:
    values = sign * footprint.templates[:, column][kept.rows]
    shares, sample = CUTS[CUTS * len(values) >= MIN_PIXELS], values[:: len(values) // CUT_SAMPLE + 1]
    cuts = np.unique(np.quantile(sample, 1 - shares, method="lower"))[::-1]
    cuts = cuts[cuts < values.max()]
    if not len(cuts):
        return
    # Shell 0 is the outermost, and the last is the bulk.
    shell, outer = np.full(len(values), len(cuts)), np.flatnonzero(values > cuts[-1])
    shell[outer] = np.searchsorted(-cuts, -values[outer], side="right")
    pixels, levels = np.bincount(shell), np.bincount(shell, kept.scale)
    sums = np.bincount(shell, kept.scaled)
    mean = sums[-1] / levels[-1]
    sums, squares = sums - mean * levels, (kept.scaled - mean * kept.scale) ** 2
    bulk = squares[shell == len(cuts)]
    level, spread = bulk.mean(), bulk.var()
    powers, covariance = np.bincount(shell, squares) / level, chance.covariance_of_parts(kept.rows, shell, kept.scale)
    signal_share = chance.signal_variance * float(kept.scale @ kept.scale) / len(values)

    # Each shell's mean, less the bulk's. Neighbouring shells share their signal, so a jump between them stands out.
    against_bulk = np.column_stack([np.diag(1 / levels[:-1]), np.full(len(cuts), -1 / levels[-1])])
    precision = np.linalg.inv(against_bulk @ covariance @ against_bulk.T * max(level, 1))

    def test(start: int, stop: int) -> tuple[float, float, float]:
        """The offset, scatter and significance of the shells from `start` to before `stop`."""
        inside = 1.0 * (np.arange(len(pixels)) >= start) * (np.arange(len(pixels)) < stop)
        count, pull = inside @ pixels, precision @ inside[:-1]
        offset, scatter = pull @ against_bulk @ sums / (pull @ inside[:-1]), inside @ powers / count
        shifted = abs(offset) * np.sqrt(pull @ inside[:-1])
        # Var Σz² goes as Σρ², and no two pixels' correlation ρ is above the signal's share of the variance.
        alike = count + signal_share * max(float(inside @ covariance @ inside - count), 0)
        freedom = count**2 / alike * min(2 * level**2 / spread, 1)
        patchy = -ndtri(max(chdtrc(freedom, freedom * scatter), 1e-300))
        return offset, scatter, max(shifted * (abs(offset) > MIN_OFFSET), patchy * (scatter > MIN_SCATTER))

    # A smooth fit to a cliff leaves a dip on one side of it and a bump on the other, so any run of shells may be bad.
    start, stop = max(combinations(range(len(pixels)), 2), key=lambda run: test(*run)[2])
    offset, scatter, sigmas = test(start, stop)
    if sigmas < SIGMAS:
        return
    while stop < len(cuts) and test(stop, stop + 1)[2] > SHELL_SIGMAS:
        stop += 1
    name, side = footprint.template_names[column], "above" if sign > 0 else "below"
    beyond = sign * footprint.templates[:, column] > cuts[stop - 1]
    yield Tail(name, side, float(sign * cuts[stop - 1]), offset, scatter, sigmas, beyond)
