"""The advised mask and regions, over all the bins: their file, and what they cost the dipole."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli.core.inputs import Inputs
from darksignal_cli.geometry.base import Array, Flags, Geometry, Index
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.coverage import mask_coverage
from darksignal_cli.io.layouts.read import read_maps
from darksignal_cli.io.options import ReadOptions
from darksignal_cli.io.write.fits import write_fits


@dataclass(frozen=True, eq=False)
class Layout:
    """On the pixels that any bin has. `labels` count from 1, in the order of `regions`."""

    geometry: Any
    kept: Flags
    labels: Index
    regions: tuple[str, ...]

    def rows(self, geometry: Geometry) -> Index:
        return np.searchsorted(self.geometry.pixels, geometry.pixels)

    def write(self, path: Path, inputs: Inputs, cards: Mapping[str, Any]) -> None:
        """The user's own mask, at its own resolution if that is finer, less the pixels cut. So it replaces theirs."""
        grid, rows = self.geometry, np.arange(len(self.kept))
        fraction: Array = np.ones(len(rows))
        own = [file.path for file in inputs.files if file.role == "mask"]
        if own:
            mask = mask_coverage(read_maps(own[0], "mask", ReadOptions(**inputs.read_options)))
            if isinstance(grid, Sphere) and isinstance(mask.geometry, Sphere) and mask.geometry.nside > grid.nside:
                parents = mask.geometry.quadtree // (mask.geometry.nside // grid.nside) ** 2
                order = np.argsort(grid.quadtree)
                rows = order[np.searchsorted(grid.quadtree, parents, sorter=order).clip(max=len(order) - 1)]
                inside = np.flatnonzero(grid.quadtree[rows] == parents)
                grid, rows = replace(mask.geometry.subset(inside), frame=grid.frame), rows[inside]
                fraction = mask.fraction[inside]
            else:
                fraction = mask.on(grid)
        cards = {"DSKIND": "mask", "DSSELECT": not own, **cards}
        cards |= {f"DSREG{number}": name for number, name in enumerate(self.regions, 1)}
        write_fits(path, grid, {"MASK": fraction * self.kept[rows], "REGION": 1.0 * self.labels[rows]}, cards)
