"""The members that are stacked with the convolutional network, and their weights."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from darksignal_cli.plugin import Array
from darksignal_tau.forest import grow_forest, predict_from_forest
from darksignal_tau.network import Weights, repeatable, stretches
from darksignal_tau.scores import straight_line
from darksignal_tau.summaries import SPREAD
from darksignal_tau.summary_network import ANCHOR, predict_from_summaries, train_summary_network

# An estimator that needs more than this knows little of τ, and scaling it up would only magnify its noise.
MAX_GAIN = 1.25


@dataclass(frozen=True, eq=False)
class SummaryFit:
    """One fold's training cubes."""

    summaries: Array
    tau: Array
    cosmology: Array
    stretch: float
    trees: int
    seed: int


@dataclass(frozen=True, eq=False)
class Partners:
    """One fold's estimators from summaries."""

    network: Weights
    forest: Weights

    def members(self, cnn: Array, summaries: Array) -> Array:
        """τ from the CNN, the summary network and the trees, with axes (member, cube)."""
        trees = predict_from_forest(self.forest, summaries[:, SPREAD])
        return np.stack([cnn, predict_from_summaries(self.network, summaries), trees])


def train_partners(_: None, fit: SummaryFit) -> Partners:
    with repeatable(fit.seed):
        gain = stretches(len(fit.tau), fit.stretch).numpy()
    forest = grow_forest(gain[:, None] * fit.summaries[:, SPREAD], gain * fit.tau, fit.trees, fit.seed)
    return Partners(train_summary_network(fit.summaries, fit.tau, fit.cosmology, fit.stretch, fit.seed), forest)


def stack(members: Array, true: Array, cosmology: Array) -> Array:
    """The weights w and then the offset c of τ̂ = w · members + c. `members` has axes (member, cube), out of fold.

    The weights are non-negative least squares (Breiman 1996, Stacked regressions), under the summary network's
    penalty on errors that follow the `cosmology`. Least squares pulls estimates towards the mean, so they are then
    scaled to give τ̂ unit slope against the truth.
    """
    means = members.mean(axis=1)
    rows = np.column_stack([members.T - means, true - true.mean()]) / true.std()
    rows = np.vstack([rows, np.sqrt(ANCHOR / len(true)) * cosmology.T @ rows])
    weights = optimize.nnls(rows[:, :-1], rows[:, -1])[0]
    weights /= max(straight_line(true, weights @ members)[0], 1 / MAX_GAIN)
    return np.append(weights, true.mean() - weights @ means)
