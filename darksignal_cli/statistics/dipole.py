"""The dipole of a map on part of the sky."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from darksignal_cli.core.joint_fit import inverse_kept
from darksignal_cli.core.span import Span
from darksignal_cli.core.survey import Footprint
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.geometry.sphere import Sphere

AXES = ("x", "y", "z")
# A dipole of this size is planted to measure a response. It is about that of quasar counts.
STEP = 0.01


@dataclass(frozen=True)
class DipoleVector:
    """A dipole in the frame of the data. x points to longitude 0 and z to the north pole; angles are in degrees."""

    x: float
    y: float
    z: float
    amplitude: float
    longitude: float
    latitude: float

    @classmethod
    def of(cls, vector: Array) -> Self:
        x, y, z = map(float, vector)
        longitude, latitude = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
        return cls(x, y, z, float(np.linalg.norm(vector)), float(longitude % 360), float(latitude))

    def __str__(self) -> str:
        return f"{self.amplitude:.4f} towards ({self.longitude:.0f}°, {self.latitude:.0f}°)"


@dataclass(frozen=True, eq=False)
class Dipole:
    """The vector D that minimises Σ W·(δ − m − D·n)² over the pixels, for the coverage W and unit vectors n.

    The monopole m is fitted too, so a cut sky does not bias D. D is linear in the map, and so is relative to the mean
    density of the footprint. On a fully covered footprint this is healpy's `fit_dipole`.
    """

    footprint: Footprint

    def __post_init__(self) -> None:
        if not has_dipole(self.footprint):
            raise InputError("A dipole needs maps on the sphere, with pixels that do not all lie on one circle.")

    @property
    def labels(self) -> Sequence[str]:
        return AXES

    @cached_property
    def span(self) -> Span:
        """Of the three maps x, y and z."""
        return Span.of(self.footprint.geometry.positions, self.footprint.coverage)

    def __call__(self, maps: Sequence[Array]) -> Array:
        return self.span.rotation @ self.span.coefficients(maps[0])

    def vector(self, contrast: Array) -> DipoleVector:
        return DipoleVector.of(self([contrast]))

    def pattern(self, vector: Array) -> Array:
        """The map D·n, less its mean on the footprint."""
        return self.span.centre(self.footprint.geometry.positions @ vector)

    def linear_response(self) -> Array:
        """R, with axes (measured, true): subtracting a least-squares fit of the templates turns a dipole D into R·D.

        R = 1 − (NᵀWN)⁻¹NᵀW·P·N, for the centred unit vectors N and the projection P onto the templates.
        """
        patterns = map(self.pattern, np.eye(3))
        return np.eye(3) - np.column_stack([self([self.footprint.span.project(each)]) for each in patterns])

    def inverse_response(self, residual: Callable[[Array], Array]) -> Array:
        """R⁻¹ for a least-squares fit, given as what it leaves of a map. It drops a direction that is fitted whole."""
        return self.span.rotation @ inverse_kept(self.span, residual) @ np.linalg.inv(self.span.rotation)

    def steps(self, index: int) -> Array:
        """Three dipoles to plant in a mock. Mocks alternate in sign, so a curved response averages to its slope."""
        return STEP * (-1) ** index * np.eye(3)

    def response(self, corrected: Array, moved: Sequence[Array], steps: Array) -> Array:
        """R, from a corrected map, and the same map corrected with each of the `steps` planted in it."""
        return np.column_stack([self([each - corrected]) for each in moved]) @ np.linalg.inv(steps.T)


def has_dipole(footprint: Footprint) -> bool:
    """Whether the three components and the monopole can be told apart."""
    geometry = footprint.geometry
    return isinstance(geometry, Sphere) and np.linalg.eigvalsh(np.cov(geometry.positions.T, ddof=0))[0] > 1e-14


@dataclass(frozen=True)
class DipoleChange:
    """What a correction did to a map's dipole."""

    before: DipoleVector
    after: DipoleVector

    @classmethod
    def of(cls, footprint: Footprint, before: Array, after: Array) -> Self | None:
        """None where the footprint has no dipole, as on a flat grid."""
        return cls(*map(Dipole(footprint).vector, (before, after))) if has_dipole(footprint) else None

    def __str__(self) -> str:
        return f"The dipole was {self.before} before the correction, and is {self.after} after it."
