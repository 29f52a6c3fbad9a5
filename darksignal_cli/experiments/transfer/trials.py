"""Paired mocks of a collection, and the data measured in the same way."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from darksignal_cli.core.seeds import child_seed, stream
from darksignal_cli.experiments.transfer.bins import Contrast, MockBin
from darksignal_cli.experiments.transfer.collection import Collection, Sky
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.method import Method
from darksignal_cli.statistics.spectra import Spectra
from darksignal_cli.statistics.windows import Windows

MIN_MOCKS, DEFAULT_MOCKS = 8, 200


@dataclass(frozen=True, eq=False)
class MockPlan:
    collection: Collection
    method: Method
    responses: Sequence[Array | None] | None
    """Each bin's selection, which every mock shares. None draws the assumed kind afresh for each mock."""
    skies: Sequence[Sky]
    spectra: Spectra

    def observe(self, sky: int, index: int) -> tuple[list[MockBin], list[Array]]:
        """Each bin's mock, and the tracer's map if there is one. An index has the same phases in every sky."""
        rng = stream(self.collection.seed, "transfer", index)
        signals, bins = self.skies[sky](rng), self.collection.bins
        mocks = [each.observe(signals[field], self.response(field, index), rng) for field, each in enumerate(bins)]
        return mocks, signals[len(bins) :]

    def response(self, field: int, index: int) -> Array:
        setup = self.collection.bins[field].whole
        response = setup.response(index) if self.responses is None else self.responses[field]
        return np.zeros(len(setup.footprint)) if response is None else response

    def correct(self, field: int, mock: MockBin, index: int, pattern: Array | None = None) -> Contrast:
        return self.collection.bins[field].correct(self.method, mock, child_seed(self.collection.seed, index), pattern)

    def versions(self, field: int, mock: MockBin, corrected: Contrast) -> list[Contrast]:
        """The mock clean, corrected, and clean less its linear fit, which stands for the data's baselines."""
        linear = self.collection.bins[field].linear_residual(mock.clean.values)
        return [mock.clean, corrected, Contrast(linear, mock.clean.shot_noise)]


@dataclass(frozen=True, eq=False)
class Powers:
    """Vectors of `Spectra` with axes (…, element), and each bin's shot noise with axes (…, bin)."""

    total: Array
    shot_noise: Array

    @classmethod
    def of(cls, spectra: Spectra, versions: Iterable[Sequence[Contrast]], tracer: Sequence[Array]) -> Self:
        """One row for each version of the bins' maps. All share the tracer."""
        shared = [spectra.modes(spectra.bins, tracer)[0]] if len(tracer) else []
        rows = [
            (
                spectra.from_modes([spectra.modes(i, [each.values])[0] for i, each in enumerate(maps)] + shared),
                [spectra.white_power(i, each.shot_noise) for i, each in enumerate(maps)],
            )
            for maps in versions
        ]
        return cls(*map(np.array, zip(*rows, strict=True)))

    @classmethod
    def of_data(cls, collection: Collection, spectra: Spectra, versions: Iterable[Sequence[Contrast]]) -> Self:
        return cls.of(spectra, versions, [collection.tracer.values] if collection.tracer else [])

    @classmethod
    def of_baselines(cls, collection: Collection, spectra: Spectra) -> Self:
        """Of the data, corrected for each selection that they allow."""
        return cls.of_data(collection, spectra, zip(*(each.baselines() for each in collection.bins), strict=True))

    @classmethod
    def stacked(cls, each: Sequence[Self]) -> Self:
        return cls(np.array([one.total for one in each]), np.array([one.shot_noise for one in each]))

    def noise(self, windows: Windows) -> Array:
        """The shot noise as vectors. Bins share no objects, so cross-spectra have none."""
        by_pair = np.zeros_like(windows.spectra.by_pair(self.total))
        by_pair[..., : windows.spectra.bins, :] = self.shot_noise[..., None] * windows.white[: windows.spectra.bins]
        return by_pair.reshape(self.total.shape)

    def signal(self, windows: Windows) -> Array:
        return self.total - self.noise(windows)


def beyond_chance(values: Array, scatter: Array) -> Array:
    """With their squares reduced by what chance adds to them."""
    return np.sign(values) * np.sqrt(np.maximum(values**2 - scatter**2, 0))
