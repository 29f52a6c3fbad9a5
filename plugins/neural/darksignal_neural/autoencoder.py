"""An autoencoder of patches of the observed map. It uses no templates."""

from typing import Annotated

import numpy as np
from annotated_types import Interval

from darksignal_cli import Footprint, InputError, Survey, corrector
from darksignal_cli.plugin import Array, Flat, Index, Standardised
from darksignal_neural.training import Count, Rate, Width, minimise, seeded_torch


@corrector(planar=True, ladder=[{"bottleneck": size} for size in (1, 2, 4, 16, 32)])
def autoencoder(
    train: Survey,
    target: Footprint,
    *,
    seed: int,
    bottleneck: Width = 16,
    patch: Annotated[int, Interval(ge=2, le=64)] = 8,
    width: Width = 64,
    steps: Count = 150,
    learning_rate: Rate = 0.005,
    device: str = "cpu",
) -> Array:
    """Patch autoencoder of the observed map, whose reconstruction is taken for the contamination."""
    from torch import nn

    grid = train.geometry
    assert isinstance(grid, Flat) and isinstance(target.geometry, Flat)
    if target.geometry.shape != grid.shape or patch > min(grid.shape):
        raise InputError(f"The autoencoder needs one grid to fit and predict on, at least {patch} pixels a side.")
    data, cells = Standardised.of(train, target), _patch_cells(grid, patch)
    with seeded_torch(device, seed) as tensor:
        # Pixels outside the training set are zero in the input, and have no weight in the loss.
        patches, weights = (tensor(grid.image(each, 0.0).ravel()[cells]) for each in (data.values, data.coverage))
        encoder = [nn.Linear(patch**2, width), nn.ReLU(), nn.Linear(width, bottleneck)]
        network = nn.Sequential(*encoder, nn.Linear(bottleneck, width), nn.ReLU(), nn.Linear(width, patch**2)).to(
            device
        )
        minimise(
            lambda: (weights * (network(patches) - patches) ** 2).mean(), network.parameters(), steps, learning_rate
        )
        rebuilt = network(patches).detach().cpu().numpy()
    image = np.bincount(cells.ravel(), rebuilt.ravel()) / np.bincount(cells.ravel())
    return data.restore(image[target.geometry.pixels])


def _patch_cells(grid: Flat, patch: int) -> Index:
    """The pixel numbers of half-overlapping patches, one row each. They wrap only on a periodic grid."""

    def along(length: int) -> Index:
        starts = np.arange(0, length, patch // 2)
        starts = starts if grid.periodic else np.unique(np.minimum(starts, length - patch))
        return (starts[:, None] + np.arange(patch)) % length

    rows, columns = map(along, grid.shape)
    return (rows[:, None, :, None] * grid.shape[1] + columns[None, :, None, :]).reshape(-1, patch**2)
