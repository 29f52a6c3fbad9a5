"""A convolutional regression of the observed map on the template images."""

import numpy as np

from darksignal_cli import Footprint, Survey, corrector
from darksignal_cli.plugin import Array, Flat, Standardised
from darksignal_neural.training import Count, Depth, Rate, Width, minimise, seeded_torch


@corrector(planar=True, ladder=[{"channels": c, "layers": n} for c, n in [(1, 1), (4, 1), (8, 2), (16, 2), (16, 3)]])
def cnn(
    train: Survey,
    target: Footprint,
    *,
    seed: int,
    channels: Width = 16,
    layers: Depth = 2,
    steps: Count = 150,
    learning_rate: Rate = 0.01,
    device: str = "cpu",
) -> Array:
    """CNN from the template images to the observed map, which is never its input."""
    from torch import nn

    grid, target_grid = train.geometry, target.geometry
    assert isinstance(grid, Flat) and isinstance(target_grid, Flat)
    data = Standardised.of(train, target)
    seen, wanted = (grid, data.train), (target_grid, data.target)
    with seeded_torch(device, seed) as tensor:
        stages: list[nn.Module] = []
        for inputs in [data.train.shape[1], *[channels] * (layers - 1)]:
            convolution = nn.Conv2d(
                inputs, channels, 3, padding=1, padding_mode="circular" if grid.periodic else "zeros"
            )
            stages += [convolution, nn.LeakyReLU(0.1)]
        network = nn.Sequential(*stages, nn.Conv2d(channels, 1, 1)).to(device)
        images, values = tensor(_images(seen, wanted)), tensor(grid.image(data.values, 0.0))
        weights = tensor(grid.image(data.coverage / len(train), 0.0))
        minimise(
            lambda: (weights * (network(images)[0, 0] - values) ** 2).sum(), network.parameters(), steps, learning_rate
        )
        prediction = network(tensor(_images(wanted, seen))).detach().cpu().numpy()
    return data.restore(prediction.ravel()[target_grid.pixels])


def _images(own: tuple[Flat, Array], other: tuple[Flat, Array]) -> Array:
    """Template images. The other footprint fills the gaps, so that a held-out fold leaves no hole in them."""
    rows, columns = own[0].shape
    cells = np.zeros((rows * columns, own[1].shape[1]))
    for grid, templates in (other, own):
        if grid.shape == own[0].shape:
            cells[grid.pixels] = templates
    return cells.reshape(1, rows, columns, -1).transpose(0, 3, 1, 2)
