"""Many small Poisson networks, trained side by side as one batched product."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

# A contrast below −1 is a negative count, whose likelihood would grow without limit as the rate fell to zero.
MIN_RATE = 0.02
UNIT_RATE = math.log(math.expm1(1 - MIN_RATE))
PREDICTION_ROWS = 1024


class PoissonNetworks(nn.Module):
    """`count` independent ReLU networks with the layer `sizes`, each giving a rate near 1 at the start."""

    def __init__(self, count: int, sizes: Sequence[int]) -> None:
        super().__init__()
        self.count = count
        gains = [*[2.0] * (len(sizes) - 2), 1e-4]
        self.slopes = nn.ParameterList(
            torch.randn(count, inputs, outputs) * math.sqrt(gain / inputs)
            for (inputs, outputs), gain in zip(pairwise(sizes), gains, strict=True)
        )
        self.offsets = nn.ParameterList(torch.zeros(count, 1, outputs) for outputs in sizes[1:])

    def forward(self, inputs: Tensor) -> Tensor:
        for depth, (slope, offset) in enumerate(zip(self.slopes, self.offsets, strict=True)):
            inputs = torch.baddbmm(offset, inputs.relu_() if depth else inputs, slope)
        return MIN_RATE + nn.functional.softplus(inputs[..., 0] + UNIT_RATE)

    @torch.no_grad()
    def predict(self, templates: Tensor) -> Tensor:
        """Every network's rate in every pixel."""
        return torch.cat([self(rows.expand(self.count, -1, -1)) for rows in templates.split(PREDICTION_ROWS)], dim=1)

    def fit(
        self,
        templates: Tensor,
        density: Tensor,
        weights: Tensor,
        *,
        training: np.ndarray,
        validation: Tensor,
        epochs: int,
        batch: int,
        learning_rate: float,
        weight_decay: float,
    ) -> None:
        """AdamW with cosine annealing. Each network ends with the parameters of its best validation epoch."""
        optimiser = torch.optim.AdamW(self.parameters(), learning_rate, weight_decay=weight_decay)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs)
        own_rows = [torch.from_numpy(flags.nonzero()[0]) for flags in training]
        length = min(map(len, own_rows))
        best = [parameter.detach().clone() for parameter in self.parameters()]
        lowest = torch.full((self.count,), torch.inf, device=density.device)
        for _ in range(epochs):
            order = torch.stack([rows[torch.randperm(len(rows))[:length]] for rows in own_rows]).to(density.device)
            for rows in order.tensor_split(math.ceil(length / batch), dim=1):
                optimiser.zero_grad()
                (weights[rows] * _poisson_loss(self(templates[rows]), density[rows])).mean(dim=1).sum().backward()
                optimiser.step()
            schedule.step()
            loss = (validation * weights * _poisson_loss(self.predict(templates), density)).sum(dim=1)
            improved, lowest = loss < lowest, torch.fmin(loss, lowest)
            for kept, parameter in zip(best, self.parameters(), strict=True):
                kept[improved] = parameter.detach()[improved]
        for kept, parameter in zip(best, self.parameters(), strict=True):
            parameter.data = kept


def _poisson_loss(rate: Tensor, density: Tensor) -> Tensor:
    """The negative log-likelihood per unit coverage, less a constant that would cost float32 its digits."""
    return rate - 1 - density * rate.log()
