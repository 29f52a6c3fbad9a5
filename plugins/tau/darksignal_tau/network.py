"""The convolutional network, its losses and the device it runs on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from darksignal_cli import InputError
from darksignal_cli.plugin import Array
from darksignal_tau.settings import Design, Loss

LABEL_SCALE = 1000
LAST_NEURONS = 20

Weights = Mapping[str, np.ndarray]
Built = TypeVar("Built", bound=nn.Module)

LOSSES: dict[Loss, Callable[[Tensor, Tensor], Tensor]] = {
    Loss.RSR: lambda predicted, true: ((predicted - true) / true).square().mean(),
    Loss.MSE: lambda predicted, true: (predicted - true).square().mean(),
    Loss.MAE: lambda predicted, true: (predicted - true).abs().mean(),
    Loss.MAPE: lambda predicted, true: 100 * ((predicted - true) / true).abs().mean(),
    Loss.MSLE: lambda predicted, true: (predicted.clamp(min=0).log1p() - true.log1p()).square().mean(),
}


class Network(nn.Module):
    """From cubes of unit variance, with redshift as the channel, to 1,000 τ."""

    def __init__(self, design: Design, slices: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        size = slices
        for block in range(design.blocks):
            filters = design.filters << block
            layers += [nn.Conv2d(size, filters, 3, padding=1), nn.ReLU(), nn.BatchNorm2d(filters), nn.MaxPool2d(2)]
            size = filters
        layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        for width in [design.width] * design.dense_layers:
            layers += [nn.Dropout(design.dropout), nn.Linear(size, width), nn.ReLU()]
            size = width
        self.neurons = nn.Sequential(*layers, nn.Dropout(design.dropout), nn.Linear(size, LAST_NEURONS))
        """The last 20 neurons, before their ReLU."""
        self.output = nn.Linear(LAST_NEURONS, 1)

    def forward(self, cubes: Tensor) -> Tensor:
        return self.output(self.neurons(cubes.contiguous(memory_format=torch.channels_last)).relu())[:, 0]


@dataclass(frozen=True, eq=False)
class Convolutions:
    """Trained networks of one design. Every input is divided by `scale`."""

    design: Design
    scale: float
    folds: Sequence[Weights]

    def predictor(self, device: str) -> Callable[[np.ndarray], Array]:
        """From a chunk of cubes to τ, with axes (fold, cube)."""
        restored = cache(lambda slices: [restore(self.design, slices, weights, device) for weights in self.folds])

        def predict(chunk: np.ndarray) -> Array:
            if not self.folds:
                return np.empty((0, len(chunk)))
            with repeatable(device=device):
                cubes = torch.from_numpy(chunk).to(device).contiguous(memory_format=torch.channels_last) / self.scale
                outputs = torch.stack([network(cubes) for network in restored(chunk.shape[1])])
            return outputs.cpu().numpy().astype(float) / LABEL_SCALE

        return predict


def weights_of(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: value.cpu().contiguous().numpy().copy() for name, value in network.state_dict().items()}


def loaded(build: Callable[[], Built], weights: Weights, device: str = "cpu") -> Built:
    # Building draws first weights, which must not move the caller's random state.
    with torch.random.fork_rng([]):
        network = build()
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    return network.to(device).eval().requires_grad_(False)


def restore(design: Design, slices: int, weights: Weights, device: str) -> Network:
    return loaded(lambda: Network(design, slices), weights, device)


def stretches(count: int, reach: float) -> Tensor:
    """Factors for cubes and their labels alike, with logarithms uniform within ±`reach`."""
    return (reach * (2 * torch.rand(count) - 1)).exp()


def count_parameters(design: Design, slices: int) -> int:
    with torch.device("meta"):
        return sum(each.numel() for each in Network(design, slices).parameters())


def check_device(device: str) -> None:
    try:
        torch.ones(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"torch cannot use --device {device}: {str(error).splitlines()[0]}") from None


@contextmanager
def repeatable(seed: int = 0, device: str = "cpu") -> Iterator[None]:
    """One thread and a fixed seed, so that no number depends on the core count. The caller's state is restored."""
    threads, place = torch.get_num_threads(), torch.device(device)
    torch.set_num_threads(1)
    try:
        # By default cuDNN sums in any order, and rounds a convolution's inputs to three digits.
        exact = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
        with torch.random.fork_rng([place] if place.type == "cuda" else []), exact:
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)
