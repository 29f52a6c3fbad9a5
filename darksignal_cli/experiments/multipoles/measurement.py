"""The grids on which a survey's multipoles are measured, and the memory that they take."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from darksignal_cli.core.memory import available_memory
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.volume.fields import VolumeEstimator
from darksignal_cli.volume.grid import PASSBAND, Grid
from darksignal_cli.volume.selection import Objects, Volume
from darksignal_cli.volume.window import Window

LARGEST_DEFAULT_CELL = 60.0
# Periodic images stay this far apart, where galaxies no longer correlate.
GAP = 200.0
# A box's side is at least 2π/Δk, so that each bin has modes in every direction. Small grids can afford more.
PADDINGS = (4.0, 3.0, 2.0, 1.5, 1.0)
SMALL_GRID = 600_000
# The peak memory of one process, measured on grids of 0.5 to 4 million cells.
BYTES_AT_REST = 4e8
BYTES_PER_CELL = 190
BYTES_PER_OBJECT = 150


class FieldsOnly:
    """A dataclass whose cached grids are rebuilt by each worker, and not sent to it."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


@dataclass(frozen=True, eq=False)
class Measurement(FieldsOnly):
    volumes: Sequence[Volume]
    grids: Sequence[Grid]
    edges: Array
    ells: Sequence[int]

    @classmethod
    def of(cls, volumes: Sequence[Volume], edges: Array, ells: Sequence[int], cell: float | None) -> Self:
        """Refuses a grid that is too coarse or too large, before any is made."""
        coarsest = _coarsest_cell(volumes[0], edges[-1])
        if cell is not None and cell > coarsest:
            raise InputError(
                f"A `cell` of {cell:g} Mpc/h is too coarse for k up to {edges[-1]:g} h/Mpc. "
                f"Use {np.floor(10 * coarsest) / 10:g} or less, or lower `kmax`."
            )
        cell, side = cell or min(coarsest, LARGEST_DEFAULT_CELL), 2 * np.pi / np.median(np.diff(edges))
        # The padding does not follow `cell`, so that a finer grid measures nearly the same modes.
        scale = (cell / min(coarsest, LARGEST_DEFAULT_CELL)) ** 3
        for padding in PADDINGS:
            least = float(max(padding * side, 2 * np.pi / np.diff(edges).min()))
            grids = [Grid.around(volume.outline, cell, GAP, least) for volume in volumes]
            if sum(grid.size for grid in grids) * scale <= SMALL_GRID:
                break
        measurement = cls(volumes, grids, edges, ells)
        if measurement.bytes > (free := available_memory()):
            raise InputError(
                f"A grid of {measurement.shapes} cells of {cell:.3g} Mpc/h is too large: it needs about "
                f"{measurement.bytes / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free. "
                "Lower `kmax`, raise `cell` or `dk`, or take fewer redshifts with `zbins`."
            )
        return measurement

    @property
    def shapes(self) -> str:
        return " and ".join(" × ".join(map(str, grid.shape)) for grid in self.grids)

    @property
    def mock_grids(self) -> list[Grid]:
        """Mocks need no padding."""
        return [Grid.around(volume.outline, self.grids[0].cell, GAP, 0) for volume in self.volumes]

    @property
    def bytes(self) -> float:
        objects = sum(volume.integral(1, 0) for volume in self.volumes)
        return BYTES_AT_REST + BYTES_PER_CELL * sum(grid.size for grid in self.grids) + BYTES_PER_OBJECT * objects

    @cached_property
    def window(self) -> Window:
        return Window(self.volumes, self.edges, self.ells)

    def __call__(self, samples: Sequence[Objects], corrections: Sequence[Sequence[Array]], shuffled: bool) -> Array:
        """As `VolumeEstimator`, averaged over the volumes by their normalisations. Each correction covers them all."""
        each = [
            estimator(objects, [correction[number] for correction in corrections], shuffled)
            for number, (estimator, objects) in enumerate(zip(self._estimators, samples, strict=True))
        ]
        return np.average(each, axis=0, weights=[volume.normalisation for volume in self.volumes])

    @cached_property
    def _estimators(self) -> list[VolumeEstimator]:
        pairs = zip(self.volumes, self.grids, strict=True)
        return [VolumeEstimator(volume, grid, self.edges, self.ells) for volume, grid in pairs]


def _coarsest_cell(volume: Volume, kmax: float) -> float:
    """The ℓ = 4 harmonics of the line of sight spread a mode by about 4/r, and twice that must stay on the grid."""
    share = np.cumsum((volume.weighted_density(volume.distances) * volume.distances) ** 2)
    near = np.interp(0.1 * share[-1], share, volume.distances)
    return float(np.pi / max(kmax / PASSBAND, kmax + 8 / near))
