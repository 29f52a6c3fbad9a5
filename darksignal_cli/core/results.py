"""The parts that every result shares."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from enum import StrEnum
from importlib import metadata
from pathlib import Path
from platform import python_version
from typing import Any, Self

import numpy as np

from darksignal_cli.core.advice import Advice
from darksignal_cli.core.inputs import InputFile

SCHEMA_VERSION = 1
LIBRARIES = ("darksignal-cli", "numpy", "scipy", "ducc0", "fitsio", "astropy", "healpy", "scikit-learn", "lightgbm")

# Field metadata for what belongs in a FITS file rather than in JSON.
NOT_IN_JSON = {"json": False}


class Verdict(StrEnum):
    PASS = "PASS"
    FAIL = "FAIL"
    INCONCLUSIVE = "INCONCLUSIVE"


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


# In place of a figure that a blind run withholds.
HIDDEN = Estimate(math.nan, math.nan, math.nan)


@dataclass(frozen=True)
class Provenance:
    versions: dict[str, str]
    seed: int
    options: dict[str, Any]
    files: tuple[InputFile, ...]

    @classmethod
    def record(cls, seed: int, options: dict[str, Any], files: tuple[InputFile, ...] = ()) -> Self:
        versions = {"python": python_version()} | {name: metadata.version(name) for name in LIBRARIES}
        return cls(versions, seed, options, files)


@dataclass(frozen=True)
class InputSummary:
    pixels: int
    geometry: dict[str, Any]
    templates: tuple[str, ...]
    simulated: bool
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Result:
    provenance: Provenance
    inputs: InputSummary

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON holds it."""
        return {"schema_version": SCHEMA_VERSION, **plain(self)}


def plain(value: Any) -> Any:
    """`value` in JSON's types. A number that is not finite becomes None."""
    if is_dataclass(value) and not isinstance(value, type):
        return {f.name: plain(getattr(value, f.name)) for f in fields(value) if f.metadata.get("json", True)}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, str | Path):
        return value if isinstance(value, Advice) else str(value)
    return value if value is None or isinstance(value, int) else repr(value)
