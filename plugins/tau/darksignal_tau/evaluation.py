"""Testing a model under one condition."""

from dataclasses import dataclass, field

import numpy as np

from darksignal_cli import Estimate, Verdict
from darksignal_cli.plugin import NOT_IN_JSON, Array, GateResult, Index, child_seed
from darksignal_tau.fitting import Baseline
from darksignal_tau.grading import grade, worst
from darksignal_tau.model import Model
from darksignal_tau.samples import Sample
from darksignal_tau.scores import Scores, scatter_ratio, score, straight_line
from darksignal_tau.settings import Limits
from darksignal_tau.suite import Suite
from darksignal_tau.summaries import summarise


@dataclass(frozen=True)
class Fold:
    slope: float
    intercept: float
    scatter_percent: float


@dataclass(frozen=True)
class BaselineScores(Scores):
    """Its verdict is shown for comparison, and is no part of a run's."""

    verdict: Verdict
    cnn_scatter_ratio: Estimate
    """The network's scatter over the baseline's: below 1, the network earns its cost."""


@dataclass(frozen=True)
class Evaluation(Scores):
    name: str
    noise: float
    verdict: Verdict
    unfamiliar: float
    """The share of the cubes that `predict` would flag as unlike the training cubes."""
    folds: tuple[Fold, ...]
    baseline: BaselineScores | None
    gates: tuple[GateResult, ...] = field(metadata=NOT_IN_JSON)
    true: Array = field(metadata=NOT_IN_JSON)
    by_fold: Array = field(metadata=NOT_IN_JSON)


@dataclass(frozen=True, eq=False)
class Examiner:
    model: Model
    baseline: Baseline | None
    limits: Limits
    seed: int
    device: str = "cpu"

    def evaluate(self, condition: str, suite: Suite, rows: Index, noise: float) -> Evaluation:
        """On these rows, with white noise whose variance is `noise` times that of the training cubes."""
        card = self.model.card
        sample = Sample(suite, card.mode, rows, card.scale * noise**0.5, child_seed(self.seed, "test noise"))
        true, by_fold, summaries = sample.tau, self.model.by_fold(sample, self.device), summarise(sample)
        name, predicted = f"{card.mode.title()}, {condition}", by_fold.mean(axis=0)
        scores = score(true, predicted, self.model.residuals)
        gates, baseline = grade(name, scores, self.limits), None
        if self.baseline:
            rival = self.baseline.predict(summaries)
            own = score(true, rival, self.baseline.residuals)
            verdict, ratio = worst(grade(name, own, self.limits)), scatter_ratio(true, predicted, rival)
            baseline = BaselineScores(**vars(own), verdict=verdict, cnn_scatter_ratio=ratio)
        return Evaluation(
            **vars(scores),
            name=name,
            noise=noise,
            verdict=worst(gates),
            unfamiliar=float(np.mean(self.model.familiar.novelty(summaries) > 1)),
            folds=tuple(Fold(*straight_line(true, each), 100 * float(np.std(each / true, ddof=1))) for each in by_fold),
            baseline=baseline,
            gates=gates,
            true=true,
            by_fold=by_fold,
        )


def noise_name(noise: float) -> str:
    return f"noise {noise:g}" if noise else "no noise"
