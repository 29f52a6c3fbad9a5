"""From the mocks' sums to the rows of a transfer function."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from darksignal_cli.experiments.transfer.result import BandBias, CrossBias, Measurements, RingBias, ScaleBias
from darksignal_cli.geometry.bands import Band
from darksignal_cli.geometry.base import Array
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.statistics.band_response import BandResponse
from darksignal_cli.statistics.jackknife import Jackknife, Sums, leave_one_out
from darksignal_cli.statistics.protocol import PairedMocks
from darksignal_cli.statistics.separation import Separations


@dataclass(frozen=True, eq=False)
class Tables:
    made: Measurements
    sums: Sequence[Sequence[Sums]]
    """By mock, then by bin."""
    shifts: Sequence[Jackknife]
    """The change in the bias under each other spectrum."""
    withhold: bool

    def bands(self) -> Iterator[BandBias]:
        spectra = self.made.spectra
        for field in range(spectra.bins):
            power, response = self._power(field), self._responses[field]
            signal = power[..., 0, 0]
            columns = [*self._edges, signal[0], *_with_error(response.transfer)]
            columns += [*_with_error(Jackknife(response.added_power.rows * signal)), *self._bias(field)]
            shifts = [self._shown(each) for shift in self.shifts for each in _with_error(self._of_pair(shift, field))]
            columns += [*(shifts or [self._unknown] * 4), *self._data(field), [spectra.names[field]] * len(signal[0])]
            yield from (BandBias(*row) for row in zip(*columns, strict=True))

    def cross(self) -> Iterator[CrossBias]:
        spectra = self.made.spectra
        for pair, (i, j) in list(enumerate(spectra.published))[spectra.bins :]:
            signal = self._of_pair(Jackknife(leave_one_out(self._paired.clean)), pair)
            kept = self._responses[i].transfer.rows * (self._responses[j].transfer.rows if j < spectra.bins else 1)
            added = Jackknife(self._of_pair(self._paired.bias, pair).rows - (kept - 1) * signal.rows)
            columns = [*self._edges, signal.value, *_with_error(Jackknife(kept)), *_with_error(added)]
            columns += [*self._bias(pair), *self._data(pair)]
            yield from (CrossBias(spectra.names[i], spectra.names[j], *row) for row in zip(*columns, strict=True))

    def separations(self, rings: Sequence[Separations]) -> Iterator[RingBias]:
        units = np.degrees(1.0) if isinstance(self.made.spectra.geometry, Sphere) else 1.0
        for field, each in enumerate(rings):
            paired = PairedMocks.of([mock[field]["w"] for mock in self.sums])
            columns = (each.low * units, each.high * units, *self._bias_columns(paired.bias, paired.sigma))
            names = [self.made.spectra.names[field]] * len(each.low)
            yield from (RingBias(*row) for row in zip(*columns, names, strict=True))

    def scales(self, scales: Sequence[Band]) -> Iterator[ScaleBias]:
        for field in range(self.made.spectra.bins):
            bias = PairedMocks.of([mock[field]["by_scale"] for mock in self.sums]).bias
            for band, value, error in zip(scales, *map(self._shown, _with_error(bias)), strict=True):
                yield ScaleBias(band.low, value, error, self.made.spectra.names[field])

    @cached_property
    def _paired(self) -> PairedMocks:
        return PairedMocks.of(list(self.made.mocks.total[:, :2]))

    @cached_property
    def _responses(self) -> list[BandResponse]:
        return [BandResponse.of(self._power(field)) for field in range(self.made.spectra.bins)]

    @property
    def _edges(self) -> list[Array]:
        return list(np.transpose([(band.low, band.high - 1) for band in self.made.spectra.bands]))

    @property
    def _unknown(self) -> Array:
        return np.full(len(self.made.spectra.bands), np.nan)

    def _power(self, field: int) -> Array:
        return leave_one_out([mock[field]["power"] for mock in self.sums])

    def _of_pair(self, vector: Jackknife, pair: int) -> Jackknife:
        return vector.map(self.made.spectra.by_pair)[pair]

    def _bias(self, pair: int) -> list[Array]:
        return self._bias_columns(
            self._of_pair(self._paired.bias, pair), self.made.spectra.by_pair(self._paired.sigma)[pair]
        )

    def _bias_columns(self, bias: Jackknife, sigma: Array) -> list[Array]:
        return [self._shown(bias.value), self._shown(bias.error), sigma, self._shown(bias.value / sigma)]

    def _data(self, pair: int) -> list[Array]:
        measured = self._unknown if self.made.data is None else self.made.spectra.by_pair(self.made.data.total[0])[pair]
        return [measured, measured - self._bias(pair)[0]]

    def _shown(self, bias: Array) -> Array:
        return bias * np.nan if self.withhold else bias


def _with_error(figure: Jackknife) -> list[Array]:
    return [figure.value, figure.error]
