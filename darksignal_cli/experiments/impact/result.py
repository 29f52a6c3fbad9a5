"""What `impact` returns, and what it withholds."""

from dataclasses import dataclass, field, replace
from math import nan
from typing import Any, Self

from darksignal_cli.core.results import HIDDEN, NOT_IN_JSON, Verdict
from darksignal_cli.experiments.impact.dipole_figures import DipoleImpact
from darksignal_cli.experiments.impact.mocks import Mocked
from darksignal_cli.experiments.impact.model import DIPOLE
from darksignal_cli.experiments.impact.spectrum_figures import BandShift
from darksignal_cli.experiments.impact.verdict import ParameterImpact, verdict_of
from darksignal_cli.grading.controls.verdict import Graded
from darksignal_cli.mocks.recipe import SkySummary


@dataclass(frozen=True)
class Impact(Graded):
    method: str
    mocks: int
    parameters: dict[str, ParameterImpact]
    dipole: DipoleImpact | None
    """With several bins this is None, and `dipoles` has one for each."""
    dipoles: dict[str, DipoleImpact]
    spectra: tuple[BandShift, ...]
    skies: dict[str, SkySummary]
    withheld: str | None
    """Why there is no bias and no debiased value, if the mocks do not resemble the data."""
    mocked: Mocked | None = field(metadata=NOT_IN_JSON, repr=False, compare=False)
    """With this, other skies on the same footprint can be debiased. A blind run has none."""

    def withholding(self, why: str) -> Self:
        """With no bias, no debiased value and no verdict."""
        undecided, result = Verdict.INCONCLUSIVE, self._without_bias()._with_dipoles(debiased=None, covariance=None)
        gates = tuple(replace(gate, verdict=undecided) for gate in result.gates)
        reason = f"no bias can be given, because {why}"
        return replace(result, verdict=undecided, reason=reason, gates=gates, withheld=why, mocked=None)

    def without_clustering(self, fixed_weights: bool) -> Self:
        """For a blind run on a spectrum fitted to the data.

        The dipole's errors are the clustering itself, and so is a shift that the known power of fixed weights causes.
        """
        result = self._without_bias() if fixed_weights else self
        errors = {"sigma": nan, "monte_carlo_error": nan, "selection_error": nan, "error": None}
        hidden: dict[str, Any] = errors | {"bias": HIDDEN, "missed": HIDDEN}
        parameters = {
            name: replace(each, **hidden) if name.startswith(DIPOLE) else each
            for name, each in result.parameters.items()
        }
        gates = tuple(
            replace(gate, estimate=HIDDEN) if gate.source.startswith(DIPOLE) else gate for gate in result.gates
        )
        reason = verdict_of(self.method, gates)[1]
        return replace(result._with_dipoles(covariance=None), parameters=parameters, gates=gates, reason=reason)

    def _without_bias(self) -> Self:
        parameters = {
            name: replace(each, bias=HIDDEN, missed=each.missed and HIDDEN, debiased=None)
            for name, each in self.parameters.items()
        }
        return replace(
            self, parameters=parameters, gates=tuple(replace(g, estimate=HIDDEN) for g in self.gates), spectra=()
        )

    def _with_dipoles(self, **changes: Any) -> Self:
        dipoles = {name: replace(each, **changes) for name, each in self.dipoles.items()}
        return replace(self, dipole=self.dipole and replace(self.dipole, **changes), dipoles=dipoles)
