"""A signal's power spectrum."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from darksignal_cli.core.inputs import InputFile
from darksignal_cli.core.results import NOT_IN_JSON
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Geometry


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Power tabulated at ascending scales, and where it came from.

    `pixelised` is False for a theory C_ℓ, which the pixels have yet to smooth.
    """

    scales: Array
    power: Array
    origin: str = "given as an array"
    pixelised: bool = False
    file: InputFile | None = field(default=None, metadata=NOT_IN_JSON)

    def __post_init__(self) -> None:
        scales, power = np.asarray(self.scales, dtype=float), np.asarray(self.power, dtype=float)
        if (
            scales.ndim != 1
            or scales.shape != power.shape
            or not (np.all(np.diff(scales) > 0) and np.isfinite(scales).all())
        ):
            raise InputError(f"The spectrum ({self.origin}) needs one value at each of its finite, ascending scales.")
        # Theory codes leave the monopole undefined.
        scales, power = scales[scales > 0], power[scales > 0]
        if not (np.all(np.isfinite(power)) and np.all(power >= 0) and power.any()):
            raise InputError(f"The spectrum ({self.origin}) must be finite, not negative, and not all zero.")
        object.__setattr__(self, "scales", scales)
        object.__setattr__(self, "power", power)

    def at(self, scales: Array) -> Array:
        """Interpolated power. The mean of a density contrast has none."""
        return np.where(scales > 0, np.interp(scales, self.scales, self.power), 0.0)

    def scaled(self, factor: float) -> Self:
        return replace(self, power=self.power * factor)

    def variance(self, geometry: Geometry) -> float:
        return geometry.variance(self.at(geometry.scales))

    def with_sd(self, geometry: Geometry, sd: float) -> Self:
        return self.scaled(sd**2 / self.variance(geometry))

    @classmethod
    def power_law(cls, geometry: Geometry, slope: float, offset: float, cutoff: float = np.inf) -> Self:
        """(scale + offset)^−slope up to `cutoff`."""
        scales = np.unique(geometry.scales)[1:]
        power = np.where(scales <= cutoff, (scales + offset) ** -slope, 0.0)
        return cls(scales, power, f"∝ ({geometry.scale_name} + {offset:g})^−{slope:.2f}", pixelised=True)
