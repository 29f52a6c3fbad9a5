"""What a correction does to each band of scales."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from darksignal_cli.core.results import Estimate
from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.bands import Band, cross_power, weighted_modes
from darksignal_cli.geometry.base import Array
from darksignal_cli.statistics.decomposition import regress_last
from darksignal_cli.statistics.jackknife import Jackknife


def band_power(footprint: Footprint, bands: Sequence[Band], maps: Sequence[Array] | Array) -> Array:
    """Coverage-weighted cross-power of every pair of maps, with shape (bands, maps, maps)."""
    return cross_power(
        footprint.geometry, bands, weighted_modes(footprint.geometry, footprint.coverage, maps, bands[-1].high)
    )


@dataclass(frozen=True)
class BandResult:
    band: Band
    transfer: Estimate
    added_power: Estimate
    power_bias: Estimate


@dataclass(frozen=True, eq=False)
class BandResponse:
    """By band: corrected = transfer·s + β·n + remainder.

    `added_power` is the remainder's power, and `power_bias` the power of the corrected map less that of
    s + n. Both are relative to the signal's power.
    """

    transfer: Jackknife
    added_power: Jackknife
    power_bias: Jackknife

    @classmethod
    def of(cls, power: Array, corrected: int = 2) -> Self:
        """From `leave_one_out` of the `band_power` of [signal, noise, …], for the map at index `corrected`.

        `power` has axes (leave-one-out row, band, map, map).
        """
        rows = [0, 1, corrected]
        gram = power[..., rows, :][..., rows]
        coefficients, remainder = regress_last(gram)
        signal = gram[..., 0, 0]
        bias = gram[..., 2, 2] - np.sum(gram[..., :2, :2], axis=(-2, -1))
        return cls(Jackknife(coefficients[..., 0]), Jackknife(remainder / signal), Jackknife(bias / signal))

    def results(self, bands: Sequence[Band]) -> tuple[BandResult, ...]:
        columns = (self.transfer.estimates(), self.added_power.estimates(), self.power_bias.estimates())
        return tuple(BandResult(*row) for row in zip(bands, *columns, strict=True))
