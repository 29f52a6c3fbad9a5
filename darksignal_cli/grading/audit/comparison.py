"""Band by band, how a weighted map differs from what sound weights would have made of the same data.

A *baseline* x is the map that linear regression would leave if the selection had no nonlinear part. The selection is
not known, so there is one baseline for each response that the data allow. With d the weighted map less x, a
corrector that erases a share e of a band has ⟨d, x⟩ = −e·⟨x, x⟩. It cannot tell signal from shot noise of the same
scale, so dividing by the total power, and not the signal's, gives the share of the signal too.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from darksignal_cli.geometry.bands import band_slices, modes_adjoint, weighted_modes
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.grading.audit.expectations import Baselines, Expectations

TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Differences:
    """Of a map from each baseline. The axes are (draw, band), and the powers are not yet relative to the signal's."""

    total: Array
    """⟨x, x⟩."""
    erased: Array
    """e = −⟨d, x⟩/⟨x, x⟩."""
    added: Array
    """⟨d, d⟩ − e²⟨x, x⟩: the part of d that is no multiple of x."""
    spread: Array
    """The power by which each baseline differs from their mean."""

    @classmethod
    def of(cls, modes: Array, baselines: Baselines, slices: Index) -> Self:
        """From the map's modes, and the (start, stop) of each band among them."""
        by_band = []
        for start, stop in slices:
            centre, offsets = baselines.centre[start:stop], baselines.offsets[:, start:stop]
            change = modes[start:stop] - centre
            # With x = centre + offset and d = change − offset, no array of every draw's modes is ever formed.
            with_centre, with_change = (offsets @ each.astype(offsets.dtype) for each in (centre, change))
            spread = np.einsum("dm,dm->d", offsets, offsets, dtype=float)
            total = centre @ centre + 2 * with_centre + spread
            erased = -(change @ centre + with_change - with_centre - spread) / total
            added = change @ change - 2 * with_change + spread - erased**2 * total
            by_band.append([total / len(centre), erased, added / len(centre), spread / len(centre)])
        return cls(*np.moveaxis(np.array(by_band), 0, -1))


@dataclass(frozen=True, eq=False)
class PatternSlope:
    """How much of a pattern p the weighted map y holds: ⟨p, y⟩/⟨p, p⟩. A clean sky holds none, give or take."""

    power: Array
    """Of the pattern, by band."""
    slope: Array
    error: Array
    joint_slope: float
    """From every band at once, with each mode weighted by its inverse variance."""
    joint_error: float


@dataclass(frozen=True, eq=False)
class Comparison:
    """Columns are bands, and rows are baselines where there are any. Powers are relative to the signal's."""

    total: Array
    """⟨x, x⟩."""
    shares: Array
    """Erased."""
    share_scatter: Array
    """What chance makes of that share, on a sky that knows nothing of the weights."""
    added: Array
    spread: Array
    """The power by which each baseline differs from their mean."""
    change: PatternSlope
    """Of the weighted map less the mean baseline."""
    nonlinear_change: Array
    """The power of that change, without the part that is linear in the templates."""
    selection: PatternSlope
    """Of the weights themselves."""

    @property
    def power_kept(self) -> Array:
        """The weighted map's power over a baseline's: (1 − e)² + added/⟨x, x⟩."""
        return np.mean((1 - self.shares) ** 2 + self.added / self.total, axis=0)

    @classmethod
    def of(cls, null: Expectations, weights: Array) -> Self:
        survey, signal, corrected = null.survey, null.signal_power, null.weighted(weights)
        maps = [corrected, survey.footprint.span.project(corrected), np.log(weights)]
        weighted, linear, selection = weighted_modes(survey.geometry, survey.coverage, maps, null.bands[-1].high)
        slices, change = band_slices(survey.geometry, null.bands), weighted - null.baselines.centre
        found = Differences.of(weighted, null.baselines, slices)
        total, sizes = found.total.mean(axis=0), np.diff(slices)[:, 0]
        probes = [_probe(null, change, start, stop) for start, stop in slices]
        # A baseline has no linear part, so neither has what it can share with the change by chance.
        span = survey.footprint.span
        chance = np.sqrt([null.sky.variance(u - span.coverage * (span.basis @ (u @ span.basis))) for u in probes])
        scatter = np.sqrt([null.sky.variance(u) for u in probes])
        return cls(
            total / signal,
            found.erased,
            chance / (sizes * total),
            found.added / signal,
            found.spread / signal,
            _slope(null, change, weighted, slices, scatter),
            _sums((change - linear) ** 2, slices) / (sizes * signal),
            _slope(null, selection, weighted, slices, np.full(len(slices), np.nan)),
        )


def _slope(null: Expectations, pattern: Array, weighted: Array, slices: Index, scatter: Array) -> PatternSlope:
    """`scatter` is the s.d. over clean skies of Σ pattern·modes in each band."""
    own, optimal = _sums(pattern**2, slices) + TINY, pattern / null.mode_power[: len(pattern)]
    joint = _sums(optimal * pattern, slices).sum() + TINY
    return PatternSlope(
        own / (np.diff(slices)[:, 0] * null.signal_power),
        _sums(pattern * weighted, slices) / own,
        scatter / own,
        float(_sums(optimal * weighted, slices).sum() / joint),
        float(np.sqrt(null.sky.variance(_probe(null, optimal, slices[0, 0], slices[-1, 1]))) / joint),
    )


def _probe(null: Expectations, pattern: Array, start: int, stop: int) -> Array:
    """The map u for which u·x = Σ pattern·modes(x), over the modes from `start` to `stop`."""
    return modes_adjoint(null.survey.geometry, null.survey.coverage, np.r_[np.zeros(start), pattern[start:stop]])


def _sums(per_mode: Array, slices: Index) -> Array:
    return np.array([per_mode[start:stop].sum() for start, stop in slices])
