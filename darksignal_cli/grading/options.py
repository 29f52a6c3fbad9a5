"""How a verdict is reached, whatever is graded."""

from dataclasses import dataclass
from typing import Any, Self

from darksignal_cli.execution.runner import Runner
from darksignal_cli.geometry.bands import Band, gate_bands
from darksignal_cli.geometry.base import Geometry
from darksignal_cli.grading.gates import Gates
from darksignal_cli.grading.survey_setup import check_mocks

DEFAULT_MOCKS = 400


@dataclass(frozen=True)
class GradingOptions:
    limits: Gates
    mocks: int
    lmin: int | None
    lmax: int | None
    debiased: bool
    """The analysis corrects its spectra for linear regression's forced loss."""
    runner: Runner
    tests: int
    """The number of runs, this one included, that share the chance of a false FAIL."""
    fail_fast: bool = False
    """Run the zero control first, and no other if it breaks a gate."""

    @classmethod
    def of(
        cls,
        gates: Gates | str = "default",
        mocks: int = DEFAULT_MOCKS,
        lmin: int | None = None,
        lmax: int | None = None,
        debiased: bool = False,
        runner: Runner | None = None,
        tests: int = 1,
    ) -> Self:
        check_mocks(mocks)
        limits = gates if isinstance(gates, Gates) else Gates.named(gates)
        return cls(limits, mocks, lmin, lmax, debiased, runner or Runner(), tests)

    @property
    def cuts_scales(self) -> bool:
        return self.lmin not in (None, 1) or self.lmax is not None

    def bands(self, geometry: Geometry) -> tuple[Band, ...]:
        """On the sphere, ℓ = 1 is in no band: `lmin=1` adds the dipole's own gates."""
        return gate_bands(geometry, None if self.lmin == 1 else self.lmin, self.lmax)

    def describe(self) -> dict[str, Any]:
        """For the provenance."""
        return {"gates": self.limits} | {key: getattr(self, key) for key in ("mocks", "lmin", "lmax", "debiased")}
