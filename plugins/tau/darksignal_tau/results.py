"""What every result of this package shares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

from pydantic import BaseModel

from darksignal_cli import Verdict
from darksignal_cli.plugin import GateResult, InputFile, InputSummary, Provenance, Result, plain
from darksignal_tau.grading import reason, worst
from darksignal_tau.settings import Layout

LIBRARIES = ("darksignal-tau", "torch", "optuna", "astropy", "tools21cm")
UNMODELLED = (
    "Another model of reionization, foreground residuals and errors of calibration. "
    "Simulate them, then run `darksignal tau import` and `darksignal tau audit`."
)


@dataclass(frozen=True)
class Graded(Result):
    verdict: Verdict
    reason: str
    gates: tuple[GateResult, ...]
    not_tested: tuple[str, ...]


def judgement(gates: Sequence[GateResult], *not_tested: str) -> dict[str, Any]:
    """The fields of `Graded`."""
    untested = (*not_tested, UNMODELLED)
    return {"verdict": worst(gates), "reason": reason(gates), "gates": tuple(gates), "not_tested": untested}


def provenance(seed: int, files: Sequence[InputFile] = (), **options: Any) -> Provenance:
    settings = {name: as_json(value) for name, value in options.items()}
    record = Provenance.record(seed, settings, tuple(files))
    return replace(record, versions=record.versions | {name: metadata.version(name) for name in LIBRARIES})


def describe(layout: Layout, cubes: int, simulated: bool, *notes: str) -> InputSummary:
    pixels = cubes * len(layout.redshifts) * layout.grid**2
    return InputSummary(pixels, {"kind": "cubes", "cubes": cubes} | as_json(layout), (), simulated, notes)


def as_json(value: Any) -> Any:
    return value.model_dump(mode="json") if isinstance(value, BaseModel) else plain(value)
