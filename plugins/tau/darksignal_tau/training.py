"""Training one network on one fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from darksignal_cli.plugin import Array, Index, stream
from darksignal_tau.network import (
    LABEL_SCALE,
    LOSSES,
    Convolutions,
    Network,
    Weights,
    repeatable,
    stretches,
    weights_of,
)
from darksignal_tau.reading import Reader
from darksignal_tau.samples import Sample
from darksignal_tau.settings import Design, Training

# The last epochs see whole maps, since the network will be used on those.
WHOLE_MAP_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Fit:
    """One network to train. `scale` is the rms of the training cubes, by which every input is divided."""

    design: Design
    training: Sample
    validation: Sample
    scale: float
    epochs: int
    seed: int
    stretch: float = 0.0


@dataclass(frozen=True, eq=False)
class Fitted:
    weights: Weights
    predicted: Array
    """τ of the validation cubes."""
    validation_loss: float
    """The mean relative squared residual, whatever loss trained it, so that designs compare. NaN if it diverged."""


@dataclass(frozen=True)
class Trainer:
    settings: Training
    reader: Reader

    def changed(self, **settings: float) -> "Trainer":
        return replace(self, settings=self.settings.changed(settings))

    def fit(self, fits: Sequence[Fit], label: str) -> list[Fitted]:
        pool = self.reader.network_runner.share((self.settings, self.reader.device), "tau network")
        return pool.map(_train, fits, label)


def _train(shared: tuple[Training, str], fit: Fit) -> Fitted:
    settings, device = shared
    sample, rng = fit.training, stream(fit.seed, "batches")
    cubes, labels = sample.suite.cubes(sample.mode), LABEL_SCALE * sample.suite.tau
    batches, grid = max(len(sample.rows) // settings.batch, 1), cubes.shape[-1]
    with repeatable(fit.seed, device):
        network = Network(fit.design, cubes.shape[1]).to(device)
        torch.nn.init.constant_(network.output.bias, labels[sample.rows].mean())
        optimiser = torch.optim.Adam(network.parameters(), foreach=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, fit.design.learning_rate, fit.epochs * batches + 1)
        # Drawing new noise for each batch would double the cost of training, so each takes a window of this.
        white = torch.randn((-(-len(sample.rows) // batches) + 8) * cubes[0].size if sample.noise else 0, device=device)
        for epoch in range(fit.epochs):
            side = min(settings.patch, grid) if epoch + 1 <= (1 - WHOLE_MAP_SHARE) * fit.epochs else grid
            for rows in np.array_split(rng.permutation(sample.rows), batches):
                batch = _augmented(cubes, rows, side, rng).to(device, torch.float32, memory_format=torch.channels_last)
                if sample.noise:
                    levels = torch.tensor(sample.draw_levels(len(rows), rng), dtype=torch.float32, device=device)
                    start = int(rng.integers(len(white) - batch.numel()))
                    batch.addcmul_(levels.view(-1, 1, 1, 1), white.as_strided(batch.shape, batch.stride(), start))
                gain = stretches(len(rows), fit.stretch).to(device)
                true = gain * torch.tensor(labels[rows], dtype=torch.float32, device=device)
                optimiser.zero_grad()
                LOSSES[fit.design.loss](network(batch.mul_(gain.view(-1, 1, 1, 1) / fit.scale)), true).backward()
                optimiser.step()
                schedule.step()
        weights = weights_of(network)
    return _rescaled(fit, weights, device)


def _augmented(cubes: np.ndarray, rows: Index, side: int, rng: np.random.Generator) -> torch.Tensor:
    """A random patch of each cube, under one of the square's eight symmetries."""
    corners = rng.integers(cubes.shape[-1] - side + 1, size=(len(rows), 2))
    patches = [cubes[row, :, y : y + side, x : x + side] for row, (y, x) in zip(rows, corners, strict=True)]
    batch = torch.from_numpy(np.stack(patches)).flip([axis for axis in (2, 3) if rng.integers(2)])
    return batch.transpose(2, 3) if rng.integers(2) else batch


def _rescaled(fit: Fit, weights: dict[str, np.ndarray], device: str) -> Fitted:
    """Dropout distorts the output's scale. A straight line fitted on the validation fold puts it back."""
    predict = Convolutions(fit.design, fit.scale, [weights]).predictor(device)
    predicted, true = np.concatenate([predict(chunk)[0] for chunk in fit.validation]), fit.validation.tau
    if not np.isfinite(predicted).all():
        return Fitted(weights, predicted, np.nan)
    line = np.column_stack([predicted - predicted.mean(), np.ones_like(true)])
    gain, centre = np.linalg.lstsq(line, true, rcond=1e-8)[0].tolist()
    weights["output.weight"] *= gain
    weights["output.bias"] = gain * weights["output.bias"] + LABEL_SCALE * (centre - gain * float(predicted.mean()))
    predicted = line @ [gain, centre]
    return Fitted(weights, predicted, float(np.mean((predicted / true - 1) ** 2)))
