"""A Poisson network with the published settings of SYSNet (Rezaie et al. 2020, 2021). It is not that package."""

from typing import Annotated

import numpy as np
from annotated_types import Ge, Interval

from darksignal_cli import Footprint, Survey, corrector
from darksignal_cli.plugin import Array, Standardised, assign_folds
from darksignal_neural.training import Count, Depth, Rate, Width, seeded_torch


@corrector(ladder=[{"width": w, "layers": n} for w, n in [(2, 1), (8, 2), (20, 4), (40, 4)]])
def sysnet(
    train: Survey,
    target: Footprint,
    *,
    seed: int,
    layers: Depth = 4,
    width: Width = 20,
    epochs: Count = 100,
    folds: Annotated[int, Interval(ge=3, le=20)] = 5,
    chains: Annotated[int, Interval(ge=1, le=50)] = 5,
    batch: Count = 1024,
    learning_rate: Rate = 0.01,
    weight_decay: Annotated[float, Ge(0)] = 0.01,
    device: str = "cpu",
) -> Array:
    """SYSNet-style Poisson network: random-pixel folds, chains averaged."""
    from darksignal_neural.poisson_networks import PoissonNetworks

    data = Standardised.of(train, target)
    # An additive map is no density, so it is shifted and scaled to be one: never negative, with a mean of 1.
    unit = 1.0 if train.multiplicative else (data.mean - train.values.min()) or 1.0
    zero = 0.0 if train.multiplicative else data.mean
    fold = assign_folds(train.footprint, "pixels", folds, seed)
    # Each network has a fold that it will predict, and picks its best epoch on the next one.
    turns = (fold - np.repeat(np.arange(folds), chains)[:, None]) % folds
    with seeded_torch(device, seed) as tensor:
        networks = PoissonNetworks(len(turns), [data.train.shape[1], *[width] * layers, 1]).to(device)
        networks.fit(
            tensor(data.train),
            tensor(1 + (train.values - zero) / unit),
            tensor(data.coverage),
            training=turns > 1,
            validation=tensor(turns == 1),
            epochs=epochs,
            batch=batch,
            learning_rate=learning_rate,
            weight_decay=weight_decay,
        )
        rates = networks.predict(tensor(data.target)).cpu().numpy().reshape(folds, chains, -1).mean(axis=1)
    # A pixel of the training map takes the networks that held it out. Any other takes them all.
    rows = np.minimum(np.searchsorted(train.geometry.pixels, target.geometry.pixels), len(train) - 1)
    seen = (train.geometry.pixels[rows] == target.geometry.pixels) & (train.templates[rows] == target.templates).all(1)
    rate = np.where(seen, rates[fold[rows], np.arange(len(target))], rates.mean(axis=0))
    return zero + unit * (rate.astype(float) - 1)
