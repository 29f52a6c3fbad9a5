"""A small network on the summaries of each slice, which the convolutional one is stacked with."""

import numpy as np
import torch
from torch import Tensor, nn

from darksignal_cli.plugin import Array
from darksignal_tau.network import Weights, loaded, repeatable, stretches, weights_of
from darksignal_tau.summaries import STATISTICS

WIDTH = 32
BATCH = 64
MAX_STEPS, MAX_EPOCHS = 2500, 200
LEARNING_RATE = WEIGHT_DECAY = 0.02
# λ in the loss ⟨e²⟩ + λ Σ_k ⟨e θ_k⟩², for the errors e and the standardised cosmological parameters θ (anchor
# regression; Rothenhäusler et al. 2021). Every user has one cosmology, so an error that follows it never averages out.
# On Cut cubes, 3 halves that part of the error and adds a tenth to the scatter.
ANCHOR = 3.0
# One batch measures ⟨e θ⟩ poorly, so it is averaged over about this many.
ANCHOR_BATCHES = 33


class SummaryNetwork(nn.Module):
    """τ = g(Σ_z f(s_z, z)), for the statistics s_z of each slice.

    τ is an integral over redshift, and a sum of this form learns it from far fewer boxes than a dense network does.
    """

    def __init__(self, slices: int) -> None:
        super().__init__()
        self.statistics = nn.Linear(STATISTICS, WIDTH)
        self.redshift = nn.Parameter(torch.linspace(-0.5, 0.5, slices)[:, None] * torch.randn(WIDTH))
        self.each_slice = nn.Sequential(nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU())
        self.whole = nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.SiLU(), nn.Linear(2 * WIDTH, 1))
        # The training set's mean and standard deviation, of each statistic and of τ.
        self.inputs = nn.Parameter(torch.ones(2, STATISTICS), requires_grad=False)
        self.labels = nn.Parameter(torch.ones(2), requires_grad=False)

    def forward(self, summaries: Tensor) -> Tensor:
        """`summaries` has axes (cube, slice, statistic)."""
        slices = self.each_slice(self.statistics((summaries - self.inputs[0]) / self.inputs[1]) + self.redshift)
        return self.labels[0] + self.labels[1] * self.whole(3 * slices.mean(dim=1))[:, 0]


def train_summary_network(statistics: Array, labels: Array, cosmology: Array, stretch: float, seed: int) -> Weights:
    """`cosmology` is θ, with axes (cube, parameter). It may have no columns."""
    anchors, leaning = torch.tensor(cosmology, dtype=torch.float32), torch.zeros(cosmology.shape[1])
    summaries, tau = _as_input(statistics), torch.tensor(labels, dtype=torch.float32)
    steps = min(MAX_STEPS, MAX_EPOCHS * len(tau) // BATCH)
    with repeatable(seed):
        network = SummaryNetwork(summaries.shape[1])
        spread = summaries.std(dim=(0, 1))
        # A statistic that holds only rounding error, as a band inside the wedge does, must not be magnified.
        network.inputs[:] = torch.stack([summaries.mean(dim=(0, 1)), spread.clamp(min=0.01 * spread.max())])
        network.labels[:] = torch.stack([tau.mean(), tau.std().clamp(min=1e-9)])
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, foreach=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, steps + 1)
        for _step in range(steps):
            rows, gain = torch.randint(len(tau), (BATCH,)), stretches(BATCH, stretch)
            errors = (network(summaries[rows] * gain[:, None, None]) - tau[rows] * gain) / network.labels[1]
            size, along = errors.norm(), errors @ anchors[rows]
            optimiser.zero_grad()
            # The gradient of the loss, over the size of the errors.
            (size + ANCHOR * (leaning @ along) / size.detach().clamp(min=1e-9)).backward()
            leaning = leaning + (along.detach() / BATCH - leaning) / ANCHOR_BATCHES
            optimiser.step()
            schedule.step()
    return weights_of(network)


def predict_from_summaries(weights: Weights, summaries: Array) -> Array:
    with repeatable():
        network = loaded(lambda: SummaryNetwork(summaries.shape[2]), weights)
        return torch.cat([network(part) for part in _as_input(summaries).split(1024)]).numpy().astype(float)


def _as_input(summaries: Array) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(summaries.transpose(0, 2, 1), np.float32))
