"""The user's data under their correction, and under every selection that the data allow."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from darksignal_cli.core.inputs import Inputs
from darksignal_cli.experiments.impact.dipole_figures import DipoleData, JointFit
from darksignal_cli.experiments.impact.spectrum_figures import SpectrumData
from darksignal_cli.experiments.transfer.bins import Contrast
from darksignal_cli.experiments.transfer.collection import Collection
from darksignal_cli.experiments.transfer.trials import Powers
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.regions import split
from darksignal_cli.methods.method import Method
from darksignal_cli.statistics.dipole import Dipole
from darksignal_cli.statistics.windows import Windows


@dataclass(frozen=True, eq=False)
class CorrectedData:
    """Each sequence has one element for each bin."""

    collection: Collection
    raw: Sequence[Array]
    corrected: Sequence[Contrast]
    responses: Sequence[Array | None]
    """The selection for the mocks: the method's own fit, or none for fixed weights."""
    _vectors: list[tuple[Array, Array]] = field(default_factory=list, repr=False)

    @classmethod
    def of(cls, collection: Collection, sources: Sequence[Inputs], method: Method | None) -> Self | None:
        """None without data. Without a `method`, the weights that came with them are applied."""
        if not collection.has_data:
            return None
        corrected, responses = [], []
        for each, inputs in zip(collection.bins, sources, strict=True):
            surveys = [part.survey for part in split(inputs).values() if part.survey]
            responses.append(None if method is None else each.fit(method, surveys))
            corrected.append(each.weighted(surveys) if responses[-1] is None else each.apply(surveys, responses[-1]))
        return cls(collection, [inputs.survey.values for inputs in sources if inputs.survey], corrected, responses)

    def vectors(self, windows: Windows) -> tuple[Array, Array]:
        """The band powers of the corrected data, and of each baseline."""
        if not self._vectors:
            corrected = Powers.of_data(self.collection, windows.spectra, [self.corrected])
            baselines = Powers.of_baselines(self.collection, windows.spectra)
            self._vectors.append((corrected.signal(windows)[0], baselines.signal(windows)))
        return self._vectors[0]

    def for_spectra(self, windows: Windows, chance_fit: float) -> SpectrumData:
        return SpectrumData(*self.vectors(windows), self._chance_left(chance_fit))

    def for_dipole(self, field: int, joint: JointFit, chance_fit: float) -> DipoleData:
        dipole = Dipole(self.collection.footprints[field])
        baselines = [
            joint.vector + joint.inverse @ dipole([each.values]) for each in self.collection.bins[field].baselines()
        ]
        before, after = dipole([self.raw[field]]), dipole([self.corrected[field].values])
        return DipoleData(before, after, np.array(baselines), self._chance_left(chance_fit))

    def _chance_left(self, chance_fit: float) -> float | None:
        """For fixed weights, the rms of what a linear fit would still take from the map, over what it takes by chance.

        It is 0 for least-squares weights and 1 for perfect ones, which one sky cannot tell from leftover contamination.
        """
        if self.responses[0] is not None:
            return None
        pairs = zip(self.collection.bins, self.corrected, strict=True)
        left = sum(
            each.footprint.span.variance(data.values - each.linear_residual(data.values)) for each, data in pairs
        )
        return min(float(np.sqrt(left / chance_fit)), 1.0)
