"""Training one network on one fold."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from darksignal_cli import Runner
from darksignal_cli.plugin import Array, Index, stream
from darksignal_tau.network import LABEL_SCALE, LOSSES, Network, Weights, check_device, repeatable, restore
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


@dataclass(frozen=True, eq=False)
class Fitted:
    weights: Weights
    validation_loss: float
    """The mean relative squared residual, whatever loss trained it, so that designs compare. NaN if it diverged."""


@dataclass(frozen=True)
class Trainer:
    settings: Training
    runner: Runner
    device: str = "cpu"

    def __post_init__(self) -> None:
        check_device(self.device)

    def fit(self, fits: Sequence[Fit], label: str) -> list[Fitted]:
        # Workers would compete for one accelerator's memory.
        runner = self.runner if self.device == "cpu" else replace(self.runner, jobs=1)
        return runner.share((self.settings, self.device), "tau network").map(_train, fits, label)


def predict_each(
    design: Design, networks: Sequence[Weights], scale: float, chunks: Iterable[np.ndarray], device: str
) -> Array:
    """τ, with a row for each network and a column for each cube."""
    restored: list[Network] = []
    outputs = []
    with repeatable(device=device), torch.no_grad():
        for chunk in chunks:
            restored = restored or [restore(design, chunk.shape[1], weights, device) for weights in networks]
            cubes = (torch.from_numpy(chunk).to(device) / scale).contiguous(memory_format=torch.channels_last)
            outputs.append(torch.stack([network(cubes) for network in restored]).cpu().numpy())
    return np.concatenate(outputs, axis=1).astype(float) / LABEL_SCALE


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
        for epoch in range(fit.epochs):
            side = min(settings.patch, grid) if epoch + 1 <= (1 - WHOLE_MAP_SHARE) * fit.epochs else grid
            for rows in np.array_split(rng.permutation(sample.rows), batches):
                batch = _augmented(cubes, rows, side, rng).to(device).float()
                if sample.noise:
                    batch += sample.noise * torch.randn_like(batch)
                true = torch.tensor(labels[rows], dtype=torch.float32, device=device)
                optimiser.zero_grad()
                LOSSES[fit.design.loss](network(batch.div_(fit.scale)), true).backward()
                optimiser.step()
                schedule.step()
        weights = network.weights()
    return _rescaled(fit, weights, device)


def _augmented(cubes: np.ndarray, rows: Index, side: int, rng: np.random.Generator) -> torch.Tensor:
    """A random patch of each cube, under one of the square's eight symmetries."""
    corners = rng.integers(cubes.shape[-1] - side + 1, size=(len(rows), 2))
    patches = [cubes[row, :, y : y + side, x : x + side] for row, (y, x) in zip(rows, corners, strict=True)]
    batch = torch.from_numpy(np.stack(patches)).flip([axis for axis in (2, 3) if rng.integers(2)])
    return batch.transpose(2, 3) if rng.integers(2) else batch


def _rescaled(fit: Fit, weights: dict[str, np.ndarray], device: str) -> Fitted:
    """Dropout distorts the output's scale. A straight line fitted on the validation fold puts it back."""
    predicted, true = predict_each(fit.design, [weights], fit.scale, fit.validation, device)[0], fit.validation.tau
    if not np.isfinite(predicted).all():
        return Fitted(weights, np.nan)
    line = np.column_stack([predicted - predicted.mean(), np.ones_like(true)])
    gain, centre = np.linalg.lstsq(line, true, rcond=1e-8)[0].tolist()
    weights["output.weight"] *= gain
    weights["output.bias"] = gain * weights["output.bias"] + LABEL_SCALE * (centre - gain * float(predicted.mean()))
    return Fitted(weights, float(np.mean((line @ [gain, centre] / true - 1) ** 2)))
