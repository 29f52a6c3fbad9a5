"""A user's maps once they are read, with the record of how."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from darksignal_cli.core.survey import Footprint, Survey, World
from darksignal_cli.geometry.base import Array, Index


@dataclass(frozen=True)
class InputFile:
    role: str
    path: Path
    sha256: str


@dataclass(frozen=True)
class TemplateRecord:
    """Where a template came from, and what it is."""

    source: str
    """The file, or the name of the array."""
    column: str
    unit: str | None = None
    role: Literal["foreground", "observing", "signal", "unknown"] = "unknown"
    """Galactic dust or stars; a condition of the survey, such as depth; or a tracer of the density field itself."""
    smoothing: float = 0.0
    """The FWHM in arcminutes of any smoothing applied after it was read."""


@dataclass(frozen=True, eq=False)
class WeightMap:
    """Fixed weights on a footprint's pixels, and what their file says of them."""

    name: str
    values: Array
    """Corrected counts = counts × values. Pixels whose weight is invalid hold 1."""
    invalid: str | None = None
    """Why these cannot be weights, if so."""
    least_squares: bool = False
    """The file's header declares an unaltered least-squares fit."""
    fitted_templates: tuple[str, ...] = ()
    lost_variance: float = 0.0
    """Variance of the selection function within the pixels, lost in degrading it."""


@dataclass(frozen=True, eq=False)
class Inputs:
    """A footprint, with whichever of data, truth and weights came with it."""

    footprint: Footprint
    survey: Survey | None = None
    world: World | None = None
    weight_map: WeightMap | None = None
    corrected: Array | None = None
    noise: float | None = None
    """The noise variance in a fully covered pixel, where a file records it."""
    notes: tuple[str, ...] = ()
    files: tuple[InputFile, ...] = field(default=())
    read_options: Mapping[str, Any] = field(default_factory=dict)
    regions: Mapping[str, Index] = field(default_factory=dict)
    """The footprint's rows in each imaging region, where the user named regions."""
    fitted_response: Array | None = None
    """The selection of an export's mocks, which must not change when the default corrector does."""
    template_records: Mapping[str, TemplateRecord] = field(default_factory=dict)
    """By template name. Empty for maps that were not read by `load`."""
    whole: "Inputs | None" = field(default=None, repr=False)
    """For one region's inputs, those that it was cut from."""
