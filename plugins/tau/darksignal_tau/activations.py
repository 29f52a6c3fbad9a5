"""Activation maximisation: the inputs that most excite the neurons with most say in τ."""

from dataclasses import dataclass, field

import numpy as np
import torch

from darksignal_cli.plugin import NOT_IN_JSON, child_seed
from darksignal_tau.model import Model
from darksignal_tau.network import repeatable, restore

NEURONS = 5
STEPS = 100
STEP_SIZE = 0.1


@dataclass(frozen=True)
class Activation:
    neuron: int
    weight: float
    """Of its connection to the output, in units of 1,000 τ."""
    start: float
    end: float
    """The neuron's response to the random first input, and to the last."""
    cube: np.ndarray = field(metadata=NOT_IN_JSON)


def maximise_activations(model: Model, seed: int, device: str = "cpu") -> tuple[Activation, ...]:
    """For the first fold's network, by gradient ascent on inputs held at the training cubes' variance.

    The response is taken before the ReLU, which would give a silent neuron no gradient.
    """
    shape = model.card.layout.shape
    network = restore(model.card.design, shape[0], model.networks[0], device)
    weights = network.output.weight[0]
    strongest = weights.abs().argsort(descending=True, stable=True)[:NEURONS]
    with repeatable(child_seed(seed, "activations"), device):
        cubes, responses = _standardised(torch.randn(NEURONS, *shape).to(device)), []
        for step in range(STEPS + 1):
            response = network.neurons(cubes.requires_grad_())[:, strongest].diagonal()
            responses.append(response.tolist())
            if step < STEPS:
                (gradient,) = torch.autograd.grad(response.sum(), cubes)
                cubes = _standardised(cubes.detach() + STEP_SIZE * _standardised(gradient))
    pictures = cubes.detach().cpu().numpy()
    return tuple(
        Activation(neuron, float(weights[neuron]), responses[0][rank], responses[-1][rank], pictures[rank])
        for rank, neuron in enumerate(strongest.tolist())
    )


def _standardised(cubes: torch.Tensor) -> torch.Tensor:
    centred = cubes - cubes.mean(dim=(2, 3), keepdim=True)
    return centred / centred.std(dim=(1, 2, 3), keepdim=True).clamp(min=1e-30)
