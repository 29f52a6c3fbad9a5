"""What a mask, regions and a choice of templates cost at ℓ = 1, which no gate covers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from darksignal_cli.core.span import Span
from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.statistics.dipole import Dipole, has_dipole


@dataclass(frozen=True)
class DipoleCost:
    """The share of a dipole along x, y and z that a mean and a linear fit in each region leave."""

    kept_now: tuple[float, ...]
    kept_as_advised: tuple[float, ...]

    @classmethod
    def of(
        cls, footprint: Footprint, now: Iterable[Index], advised: Iterable[Index], dropped: Sequence[str] = ()
    ) -> Self | None:
        """`now` and `advised` are the rows of each region. None where the footprint has no dipole."""
        if not has_dipole(footprint):
            return None
        return cls(_kept(footprint, list(now), ()), _kept(footprint, list(advised), dropped))

    @property
    def change(self) -> float:
        return float(np.abs(np.subtract(self.kept_now, self.kept_as_advised)).max())

    def sentence(self) -> str:
        now, advised = (", ".join(f"{each:.2f}" for each in kept) for kept in (self.kept_now, self.kept_as_advised))
        return f"At ℓ = 1, a linear fit then keeps {advised} of a dipole along x, y, z, where now it keeps {now}."


def _kept(footprint: Footprint, regions: Sequence[Index], dropped: Sequence[str]) -> tuple[float, ...]:
    left: Array = np.zeros((3, len(footprint)))
    used = ~np.isin(footprint.template_names, dropped)
    for own in regions:
        whole = len(own) == len(footprint) and used.all()
        span = footprint.span if whole else Span.of(footprint.templates[own][:, used], footprint.coverage[own])
        left[:, own] = [span.centre(axis) - span.project(axis) for axis in footprint.geometry.positions[own].T]
    dipole = Dipole(footprint.subset(rows := np.sort(np.concatenate(regions))))
    return tuple(float(dipole([pattern[rows]])[axis]) for axis, pattern in enumerate(left))
