"""A response in fitted directions and in several templates at once: one hidden layer of tanh units,

    f(x) = Σₕ vₕ tanh(Σᵢ Wᵢₕ uᵢ + bₕ),    uᵢ = R asinh(zᵢ / R),

where z are the standardised templates. Each unit is a soft step across one direction.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.terms import Features

# R: an input follows its template to about this many standard deviations, and its logarithm beyond.
REACH = 3.0


def network_inputs(features: Features, numbers: tuple[int, ...]) -> Array:
    """The u of these features, and last a column of ones, as (pixel, input)."""
    rows = [REACH * np.arcsinh(features[number].standard / REACH) for number in numbers]
    return np.array([*rows, np.ones_like(rows[0])]).T


@dataclass(frozen=True, eq=False)
class Network:
    """`parameters` is (row, unit): a row of W for each input, then b, then v. `precisions` are their priors'."""

    inputs: tuple[int, ...]
    parameters: Array
    precisions: Array

    kind = "network"

    def hidden(self, inputs: Array) -> Array:
        """(pixel, unit)."""
        sums = inputs @ self.parameters[:-1].astype(np.float32)
        return np.tanh(sums, out=sums)

    def output(self, hidden: Array) -> Array:
        return hidden @ self.parameters[-1].astype(np.float32)

    def values(self, features: Features) -> Array:
        return self.output(self.hidden(network_inputs(features, self.inputs)))

    def columns(self, features: Features) -> Array:
        return self.jacobian(network_inputs(features, self.inputs))

    def scaled(self, share: float) -> Self:
        """share × f, with a prior to match."""
        factors = np.r_[np.ones(len(self.parameters) - 1), share][:, None]
        return replace(self, parameters=self.parameters * factors, precisions=self.precisions / factors)

    def jacobian(self, inputs: Array) -> Array:
        """∂f/∂parameter, as (pixel, parameter), in the order of `parameters.ravel()`."""
        hidden, (rows, units) = self.hidden(inputs), self.parameters.shape
        # Products with these sparse patterns repeat the columns far faster than broadcasting does.
        by_unit = np.kron(np.eye(2)[:, [0] * (rows - 1) + [1]], np.eye(units))
        by_unit[:units] *= self.parameters[-1][:, None]
        by_input = np.repeat(np.eye(rows - 1)[:, [*range(rows - 1), -1]], units, axis=1)
        jacobian = np.hstack([1 - hidden * hidden, hidden]) @ by_unit.astype(np.float32)
        jacobian *= inputs @ by_input.astype(np.float32)
        return jacobian

    def gradient(self, inputs: Array, hidden: Array, pulls: Array) -> Array:
        """jacobianᵀ·pulls, without the Jacobian."""
        weighted = inputs.T * pulls
        inner = weighted.sum(axis=1)[:, None] - weighted @ (hidden * hidden)
        return np.vstack([inner * self.parameters[-1], pulls @ hidden]).ravel()

    def moved(self, step: Array) -> Self:
        return replace(self, parameters=self.parameters + step.reshape(self.parameters.shape))

    @property
    def penalty(self) -> float:
        """−2 log prior, less its constant."""
        return float(np.sum(self.precisions * self.parameters**2))
