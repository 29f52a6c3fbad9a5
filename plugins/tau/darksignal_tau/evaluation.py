"""Testing a model under one condition."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from darksignal_cli import Estimate, Verdict
from darksignal_cli.plugin import NOT_IN_JSON, Array, GateResult, Index, child_seed
from darksignal_tau.conformal import Intervals
from darksignal_tau.fitting import Rivals
from darksignal_tau.grading import grade, worst
from darksignal_tau.model import Model
from darksignal_tau.reading import Reader
from darksignal_tau.samples import Sample
from darksignal_tau.scores import Scores, scatter_ratio, score, straight_line
from darksignal_tau.settings import Limits
from darksignal_tau.suite import Suite
from darksignal_tau.summaries import SPREAD


@dataclass(frozen=True)
class Fold:
    slope: float
    intercept: float
    scatter_percent: float


@dataclass(frozen=True)
class RivalScores(Scores):
    """Its verdict is shown for comparison, and is no part of a run's."""

    verdict: Verdict
    scatter_ratio: Estimate
    """The estimator's scatter over this rival's: below 1, the estimator is the better."""


@dataclass(frozen=True)
class BaselineScores(RivalScores):
    cnn_scatter_ratio: Estimate
    """`scatter_ratio`, under the name that format 1 of the JSON gave it."""


@dataclass(frozen=True)
class Evaluation(Scores):
    name: str
    noise: float
    verdict: Verdict
    unfamiliar: float
    """The share of the cubes that `predict` would flag as unlike the training cubes."""
    folds: tuple[Fold, ...]
    baseline: BaselineScores | None
    cnn: RivalScores | None
    """The convolutional networks alone, where the estimator is a stack."""
    gates: tuple[GateResult, ...] = field(metadata=NOT_IN_JSON)
    true: Array = field(metadata=NOT_IN_JSON)
    by_fold: Array = field(metadata=NOT_IN_JSON)
    bounds_90: tuple[Array, Array] = field(metadata=NOT_IN_JSON)


@dataclass(frozen=True, eq=False)
class Examiner:
    model: Model
    rivals: Rivals | None
    limits: Limits
    seed: int
    reader: Reader

    def evaluate(self, condition: str, suite: Suite, rows: Index, noise: float) -> Evaluation:
        """On these rows, with white noise whose variance is `noise` times that of the training cubes."""
        model, card = self.model, self.model.card
        name = f"{card.mode.title()}, {condition}"
        sample = Sample(suite, card.mode, rows, card.scale * noise**0.5, child_seed(self.seed, "test noise"))
        reading = self.reader.read(model.convolutions, sample, f"Testing {name}")
        true, by_fold, summaries = sample.tau, model.by_fold(reading), reading.summaries
        predicted = by_fold.mean(axis=0)

        def rival(estimates: Array, intervals: Intervals) -> RivalScores:
            own = score(true, estimates, partial(intervals.bounds, estimates, summaries))
            verdict = worst(grade(name, own, self.limits))
            return RivalScores(**vars(own), verdict=verdict, scatter_ratio=scatter_ratio(true, predicted, estimates))

        baseline = cnn = None
        if self.rivals:
            trees = rival(self.rivals.trees.predict(summaries[:, SPREAD]), self.rivals.tree_intervals)
            baseline = BaselineScores(**vars(trees), cnn_scatter_ratio=trees.scatter_ratio)
            cnn = rival(reading.cnn.mean(axis=0), self.rivals.cnn_intervals) if card.stack else None
        bounds = partial(model.intervals.bounds, predicted, summaries)
        scores = score(true, predicted, bounds)
        gates = grade(name, scores, self.limits)
        return Evaluation(
            **vars(scores),
            name=name,
            noise=noise,
            verdict=worst(gates),
            unfamiliar=float(np.mean(model.familiar.novelty(summaries) > 1)),
            folds=tuple(Fold(*straight_line(true, each), 100 * float(np.std(each / true, ddof=1))) for each in by_fold),
            baseline=baseline,
            cnn=cnn,
            gates=gates,
            true=true,
            by_fold=by_fold,
            bounds_90=bounds(0.9),
        )


def noise_name(noise: float) -> str:
    return f"noise {noise:g}" if noise else "no noise"
