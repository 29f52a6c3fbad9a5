"""From a suite to calibrated estimators: the network, and the baseline that it has to beat."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from darksignal_cli import CorrectorError, InputError
from darksignal_cli.plugin import Array, Index, child_seed, stream
from darksignal_tau.model import Card, Model
from darksignal_tau.samples import Sample, Split, k_folds
from darksignal_tau.search import Trial, search
from darksignal_tau.settings import Design, Mode
from darksignal_tau.suite import Suite
from darksignal_tau.summaries import SPREAD, Familiar, summarise
from darksignal_tau.training import Fit, Fitted, Trainer, predict_each

TREES = 200


@dataclass(frozen=True, eq=False)
class Baseline:
    """Extra trees on the standard deviation of each slice."""

    trees: ExtraTreesRegressor
    residuals: Array

    def predict(self, summaries: Array) -> Array:
        return self.trees.predict(summaries[:, SPREAD])


@dataclass(frozen=True, eq=False)
class Learner:
    """Everything that is learned from one mode of a suite. Nothing here reads a test cube or its label."""

    suite: Suite
    mode: Mode
    split: Split
    trainer: Trainer
    seed: int
    noise: float = 0.0

    @cached_property
    def scale(self) -> float:
        if not (rms := Sample(self.suite, self.mode, self.split.training).rms()) > 1e-15:
            raise InputError(f"{self.suite.folder}: the {self.mode} cubes are blank.")
        return rms

    def search(self) -> list[Trial]:
        return search(self._sample(self.split.training), self.scale, self.trainer, self.seed)

    def model(self, design: Design) -> Model:
        return self.calibrated(design, self.trainer.fit(self.fits(design), f"Training {self.mode.title()}"))

    def fits(self, design: Design) -> list[Fit]:
        """One for each fold."""
        settings, training = self.trainer.settings, self._sample(self.split.training)
        return [
            Fit(design, *fold, self.scale, settings.epochs, child_seed(self.seed, "fold", number))
            for number, fold in enumerate(k_folds(training, settings.folds, self.seed))
        ]

    def calibrated(self, design: Design, fitted: Sequence[Fitted]) -> Model:
        weights = [each.weights for each in fitted]
        training, calibration = self._sample(self.split.training), self._sample(self.split.calibration)
        predicted = predict_each(design, weights, self.scale, calibration, self.trainer.device).mean(axis=0)
        if not np.isfinite(predicted).all():
            raise CorrectorError(f"Training diverged with {design}. Try another --seed or --loss.")
        card = Card(
            mode=self.mode,
            layout=self.suite.manifest.layout,
            design=design,
            folds=len(weights),
            scale=self.scale,
            noise=self.noise,
            tau_range=(training.tau.min(), training.tau.max()),
            reach=Familiar.learn(*self._summaries).reach,
            seed=self.seed,
        )
        seen = self.suite.fingerprints(self.mode, self._seen_rows)
        return Model(card, weights, predicted - calibration.tau, self._summaries[0], seen)

    def baseline(self) -> Baseline:
        training, calibration = (summaries[:, SPREAD] for summaries in self._summaries)
        trees = ExtraTreesRegressor(TREES, random_state=child_seed(self.seed, "baseline"))
        trees.fit(training, self.suite.tau[self.split.training])
        return Baseline(trees, trees.predict(calibration) - self.suite.tau[self.split.calibration])

    def shuffled(self) -> "Learner":
        """The same, with the training labels dealt out at random."""
        tau, rows = self.suite.tau.copy(), self.split.training
        tau[rows] = stream(self.seed, "shuffle").permutation(tau[rows])
        return replace(self, suite=replace(self.suite, tau=tau))

    def _sample(self, rows: Index) -> Sample:
        return Sample(self.suite, self.mode, rows, self.scale * self.noise**0.5, self.seed)

    @cached_property
    def _summaries(self) -> tuple[Array, Array]:
        return summarise(self._sample(self.split.training)), summarise(self._sample(self.split.calibration))

    @property
    def _seen_rows(self) -> Index:
        used = np.concatenate([self.split.training, self.split.calibration])
        return np.flatnonzero(np.isin(self.suite.box, self.suite.box[used]))
