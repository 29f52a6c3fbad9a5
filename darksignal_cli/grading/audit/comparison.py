"""Band by band, how a weighted map differs from what sound weights would have made of the same data.

A *baseline* x is the map that linear regression would leave if the selection had no nonlinear part. The selection is
not known, so there is one baseline for each response that the data allow. With d the weighted map less x, a
corrector that erases a share e of a band has ⟨d, x⟩ = −e·⟨x, x⟩. It cannot tell signal from shot noise of the same
scale, so dividing by the total power, and not the signal's, gives the share of the signal too.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from darksignal_cli.geometry.bands import band_means, cross_power, weighted_modes
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.audit.null_mocks import NullMocks

TINY = 1e-300


@dataclass(frozen=True, eq=False)
class PatternSlope:
    """How much of a pattern the weighted map holds. A clean sky holds none, give or take the errors."""

    power: Array
    """Of the pattern."""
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

    @classmethod
    def of(cls, null: NullMocks, weights: Array) -> Self:
        survey, signal = null.survey, null.signal_power[:, None, None]
        geometry, corrected = survey.geometry, (1 + survey.values) * weights - 1

        def means(products: Array) -> Array:
            return band_means(geometry, null.bands, products) / null.signal_power

        maps = [corrected, null.mean_baseline, survey.footprint.span.project(corrected), np.log(weights)]
        weighted, centre, linear, selection = weighted_modes(geometry, survey.coverage, maps)
        power = np.array(
            [
                cross_power(geometry, null.bands, np.array([x, weighted - x, x - centre])) / signal
                for x in null.baselines
            ]
        )
        total, shares = power[..., 0, 0], -power[..., 0, 1] / power[..., 0, 0]

        patterns = np.array([weighted - centre, selection])
        probes = np.array([patterns, patterns / null.mode_power])
        chance = [(means(probes * clean), means(patterns[0] * baseline)) for clean, baseline in null.clean_skies]
        # Where the map has more power than the mocks, so has the scatter.
        excess = np.sqrt(np.maximum(total.mean(axis=0) / means(null.mode_power), 1))
        overlaps, erasures = (excess * np.array(each) for each in zip(*chance, strict=True))
        sums = null.signal_power * [band.modes for band in null.bands]
        own, held = means(probes * patterns) + TINY, means(probes * weighted)
        change, of_weights = (
            PatternSlope(
                own[0, i],
                held[0, i] / own[0, i],
                _rms(overlaps[:, 0, i]) / own[0, i],
                held[1, i] @ sums / (own[1, i] @ sums),
                float(_rms(overlaps[:, 1, i] @ sums) / (own[1, i] @ sums)),
            )
            for i in range(2)
        )
        return cls(
            total.mean(axis=0),
            shares,
            _rms(erasures) / total.mean(axis=0),
            power[..., 1, 1] - shares**2 * total,
            power[..., 2, 2],
            change,
            means((patterns[0] - linear) ** 2),
            of_weights,
        )


def _rms(samples: Array) -> Array:
    return np.sqrt(np.mean(samples**2, axis=0))
