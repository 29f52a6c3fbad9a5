"""Fitting the network to the whitened map, with its priors set by the evidence (MacKay 1992).

The cost is χ² + Σ λ θ², over the parameters θ with prior precisions λ. With H = JᵀJ + diag(λ) for the whitened
Jacobian J, the log evidence is −(cost + log det H − Σ log λ) / 2, and a parameter's degrees of freedom are
γ = 1 − λ (H⁻¹)ᵢᵢ. A group that shares one precision has its best at λ = Σγ / Σθ².
"""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy.linalg import cholesky, solve_triangular

from darksignal_cli.core.seeds import stream
from darksignal_cli.geometry.base import Array, Flags
from darksignal_cli.methods.whitened.network import Network, network_inputs
from darksignal_cli.methods.whitened.projection import Projection, gram_of, side_by_side
from darksignal_cli.methods.whitened.terms import Features

UNITS = 10
# The first units are picked from this many random ones.
POOL = 64
STEPS_PER_HESSIAN = 10
MAX_HESSIANS = 8
# Training ends once the log evidence moves by less than this.
SETTLED = 1.5
BIAS_PRECISION = 0.25
DAMPING = 1e-3
# A unit is dropped once it holds less χ² than this.
IDLE = 0.5
# The χ² that an idle input gains by chance, for each degree of freedom. Its units can move, so it is above one.
CHANCE = 1.3
# The degrees of freedom that hold a group's precision where it was, so that a small group's cannot run away.
WEIGHT_INERTIA, OUTPUT_INERTIA = 0.05, 1.0


@dataclass(frozen=True, eq=False)
class Target:
    """The whitened `data`, and the directions `free` (row, column) in which other terms can follow them.

    For whitened terms T with prior precisions Λ, free = T (TᵀT + Λ)^−½, and a residual r has χ² = r² − (freeᵀr)².
    """

    projection: Projection
    data: Array
    free: Array

    def residual(self, values: Array) -> tuple[float, Array]:
        """χ² for this map, and the whitened residual once the other terms have followed."""
        residual = self.data - self.projection.whiten(values[:, None])[:, 0]
        left = residual - self.free @ (residual @ self.free) if self.free.size else residual
        return float(left.astype(float) @ residual), left

    def gram(self, white: Array) -> Array:
        across = (self.free.T @ white).astype(float)
        return gram_of(white) - across.T @ across


@dataclass(frozen=True, eq=False)
class Trained:
    network: Network
    log_evidence: float
    """Over that of no network."""
    freedom: float


def seed_network(target: Target, features: Features, numbers: tuple[int, ...], relevance: Array) -> Network:
    """The few units, of a pool of random ones, that together follow the data best."""
    rng, inputs = stream(0, "units"), network_inputs(features, numbers)
    weights = rng.standard_normal((len(numbers), POOL)) * np.sqrt(relevance)[:, None]
    weights *= rng.uniform(1, 2.5, POOL) / ((inputs[::16, :-1] @ weights).std(axis=0) + 1e-9)
    # Each unit steps at one of the points.
    biases = -np.einsum("hi,ih->h", inputs[rng.integers(len(inputs), size=POOL), :-1], weights)
    pool = Network(numbers, np.vstack([weights, biases, np.zeros(POOL)]), np.empty(0))
    gram = target.gram(side_by_side([target.data[:, None], target.projection.whiten(pool.hidden(inputs))]))
    ridge = 1e-2 * np.median(np.diag(gram)[1:]) + 1e-30
    gram[1:, 1:] += ridge * np.eye(POOL)
    left, chosen = gram.copy(), []
    for _ in range(UNITS):
        best = 1 + int(np.argmax(left[1:, 0] ** 2 / np.maximum(np.diag(left)[1:], ridge)))
        left -= np.outer(left[best], left[best]) / left[best, best]
        chosen.append(best)
    parameters = pool.parameters[:, np.array(chosen) - 1]
    parameters[-1] = np.linalg.solve(gram[np.ix_(chosen, chosen)], gram[chosen, 0])
    precisions = np.ones_like(parameters)
    precisions[-2], precisions[-1] = BIAS_PRECISION, 1 / (np.mean(parameters[-1] ** 2) + 1e-30)
    return Network(numbers, parameters, precisions)


def train(
    target: Target, features: Features, network: Network, hessians: int = MAX_HESSIANS, to_beat: float = -np.inf
) -> Trained | None:
    """Alternately set the priors and descend, until the evidence settles or cannot reach `to_beat`.

    None if no unit is left.
    """
    baseline, previous = target.residual(np.zeros(len(target.projection.coverage), np.float32))[0], -np.inf
    inputs = network_inputs(features, network.inputs)
    for number in range(hessians):
        gram = target.gram(target.projection.whiten(network.jacobian(inputs)))
        if number:
            network, gram = _with_best_priors(network, gram)
            if not network.inputs or not network.parameters.size:
                return None
            if len(network.inputs) < inputs.shape[1] - 1:
                inputs = network_inputs(features, network.inputs)
        prior = np.diag(network.precisions.ravel())
        network, cost = _descend(target, inputs, network, gram + prior + DAMPING * np.diag(np.diag(gram)))
        occam = np.linalg.slogdet(gram + prior)[1] - np.log(network.precisions).sum()
        evidence = (baseline - cost - occam) / 2
        rise = evidence - previous
        if abs(rise) < SETTLED or evidence + (hessians - number) * max(rise, 0) < to_beat:
            break
        previous = evidence
    return Trained(network, evidence, float(_freedom(network, gram).sum()))


def _freedom(network: Network, gram: Array) -> Array:
    spread = network.precisions.ravel() ** -0.5
    covariance = np.linalg.inv(gram * np.outer(spread, spread) + np.eye(len(gram)))
    return np.clip(1 - np.diag(covariance), 1e-9, 1).reshape(network.parameters.shape)


def _with_best_priors(network: Network, gram: Array) -> tuple[Network, Array]:
    """New priors, and the network and Gram matrix without the inputs and units that the data do not use.

    A weight's precision is a factor for its input times one for its unit, so one unit can be sharp and the rest gentle.
    """
    freedom, squares = _freedom(network, gram), network.parameters**2 + 1e-30
    precisions = network.precisions.copy()
    weights = precisions[:-2]
    for axis in (1, 0):
        ratio = (freedom[:-2].sum(axis) + WEIGHT_INERTIA) / ((weights * squares[:-2]).sum(axis) + WEIGHT_INERTIA)
        weights *= np.expand_dims(ratio, axis)
    precisions[-2] = (freedom[-2] + 1) / (squares[-2] + 1 / BIAS_PRECISION)
    shared = freedom[-1].sum() / squares[-1].sum()
    precisions[-1] = (freedom[-1] + OUTPUT_INERTIA) / (squares[-1] + OUTPUT_INERTIA / shared)
    places = np.arange(len(gram)).reshape(precisions.shape)
    parameters, used = _without_idle_inputs(network, gram, freedom)
    units = parameters[-1] ** 2 * np.diag(gram)[places[-1]] > IDLE
    kept = np.ix_(np.r_[used, True, True], units)
    inputs = tuple(np.array(network.inputs)[used].tolist())
    return Network(inputs, parameters[kept], precisions[kept]), gram[np.ix_(*[places[kept].ravel()] * 2)]


def _without_idle_inputs(network: Network, gram: Array, freedom: Array) -> tuple[Array, Flags]:
    """Drops, one at a time, each input whose weights gain little more χ² than chance would give them."""
    covariance, flat = np.linalg.inv(gram + np.diag(network.precisions.ravel())), network.parameters.ravel()
    units, used = network.parameters.shape[1], np.ones(len(network.inputs), bool)
    rows = [slice(row * units, (row + 1) * units) for row in range(len(used))]
    while used.any():
        excess = {
            row: flat[own] @ np.linalg.solve(covariance[own, own], flat[own]) - CHANCE * freedom[row].sum() - 1
            for row, own in enumerate(rows)
            if used[row]
        }
        weakest = min(excess, key=excess.__getitem__)
        if excess[weakest] > 0:
            break
        own, used[weakest] = rows[weakest], False
        pull = np.linalg.solve(covariance[own, own], covariance[own])
        flat, covariance = flat - flat[own] @ pull, covariance - covariance[:, own] @ pull
    return flat.reshape(network.parameters.shape), used


def _descend(target: Target, inputs: Array, start: Network, hessian: Array) -> tuple[Network, float]:
    """A few quasi-Newton steps, in coordinates where `hessian` is the identity. Also the cost reached."""
    unwhiten = solve_triangular(cholesky(hessian, check_finite=False), np.eye(len(hessian)), check_finite=False)

    def half_cost(step: Array) -> tuple[float, Array]:
        network = start.moved(unwhiten @ step)
        hidden = network.hidden(inputs)
        misfit, residual = target.residual(network.output(hidden))
        pull = network.gradient(inputs, hidden, target.projection.adjoint(residual[:, None])[:, 0])
        return (misfit + network.penalty) / 2, ((network.precisions * network.parameters).ravel() - pull) @ unwhiten

    # L-BFGS starts with a step of length one, which this scale makes the Gauss–Newton step.
    origin = np.zeros(len(hessian))
    first = half_cost(origin)
    size = float(np.linalg.norm(first[1])) + 1e-9

    def scaled(step: Array) -> tuple[float, Array]:
        value, gradient = half_cost(size * step) if step.any() else first
        return (value - first[0]) / size**2, gradient / size

    options = {"maxfun": STEPS_PER_HESSIAN, "ftol": 0.05 / size**2}
    found = scipy.optimize.minimize(scaled, origin, jac=True, method="L-BFGS-B", options=options)
    return start.moved(unwhiten @ (size * found.x)), 2 * (first[0] + found.fun * size**2)
