"""From a suite to calibrated estimators: the stack, and the rivals that it has to match."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from darksignal_cli import CorrectorError, InputError
from darksignal_cli.plugin import Array, Index, child_seed, stream
from darksignal_tau.conformal import ErrorModel, Intervals
from darksignal_tau.cosmology import brightness_range
from darksignal_tau.model import Card, Model
from darksignal_tau.network import Convolutions
from darksignal_tau.novelty import Familiar
from darksignal_tau.reading import Reading
from darksignal_tau.samples import Sample, Split, k_folds
from darksignal_tau.search import Trial, search
from darksignal_tau.settings import NOISE_RANGE, Design, Mode
from darksignal_tau.stacking import SummaryFit, stack, train_partners
from darksignal_tau.suite import Suite
from darksignal_tau.summaries import SPREAD
from darksignal_tau.training import Fit, Fitted, Trainer

TREES = 200


@dataclass(frozen=True, eq=False)
class Rivals:
    """Extra trees on the standard deviation of each slice, and the convolutional networks alone."""

    trees: ExtraTreesRegressor
    tree_intervals: Intervals
    cnn_intervals: Intervals


@dataclass(frozen=True, eq=False)
class Learner:
    """Everything that is learned from one mode of a suite. Nothing here reads a test cube or its label."""

    suite: Suite
    mode: Mode
    split: Split
    trainer: Trainer
    seed: int

    @cached_property
    def scale(self) -> float:
        if not (rms := Sample(self.suite, self.mode, self.split.training).rms()) > 1e-15:
            raise InputError(f"{self.suite.folder}: the {self.mode} cubes are blank.")
        return rms

    @property
    def stretch(self) -> float:
        """τ and the brightness both scale as Ω_b h² / √(Ω_m h²), so a cube and its τ may be scaled together.

        Training stretches each by as much again as the suite's cosmologies do. Otherwise the networks lean on the
        narrow range of that factor, and pull the τ of every cosmology towards the central one's.
        """
        simulation = self.suite.manifest.simulation
        return brightness_range(simulation.cosmology) if simulation else 0.0

    def search(self) -> list[Trial]:
        return search(self._sample(self.split.training), self.scale, self.trainer, self.seed)

    def learn(self, design: Design, label: str, stacked: bool = True, count: int | None = None) -> tuple[Model, Rivals]:
        """With the first `count` folds, or all. Not `stacked`, it is the paper's CNN, with intervals of one width."""
        settings, reader = self.trainer.settings, self.trainer.reader
        training, calibration = self._sample(self.split.training), self._sample(self.split.calibration)
        fits = [
            Fit(design, *fold, self.scale, settings.epochs, child_seed(self.seed, "fold", number), self.stretch)
            for number, fold in enumerate(k_folds(training, settings.folds, self.seed)[:count])
        ]
        fitted = self.trainer.fit(fits, f"Training {label}")
        networks = Convolutions(design, self.scale, [each.weights for each in fitted])
        known = reader.read(replace(networks, folds=[]), training, f"Summarising {label}").summaries
        held = reader.read(networks, calibration, f"Calibrating {label}")
        if not all(np.isfinite(each).all() for each in (held.cnn, *(each.predicted for each in fitted))):
            raise CorrectorError(f"Training diverged with {design}. Try another --seed or --loss.")

        familiar = Familiar.learn(known, held.summaries)
        card = Card(
            mode=self.mode,
            layout=self.suite.manifest.layout,
            design=design,
            folds=len(fits),
            scale=self.scale,
            noise=self._noise,
            noise_range=NOISE_RANGE if settings.noise is None else None,
            simulation=self.suite.manifest.simulation,
            tau_range=(training.tau.min(), training.tau.max()),
            reach=familiar.reach,
            seed=self.seed,
        )
        plain = Intervals(held.cnn.mean(axis=0) - calibration.tau)
        model = Model(card, networks.folds, plain, known, self.suite.fingerprints(self.mode, self._seen_rows))
        if stacked:
            model = self._stacked(model, fits, fitted, held, label)
        trees = ExtraTreesRegressor(TREES, random_state=child_seed(self.seed, "baseline"))
        trees.fit(known[:, SPREAD], training.tau)
        return model, Rivals(trees, Intervals(trees.predict(held.summaries[:, SPREAD]) - calibration.tau), plain)

    def shuffled(self) -> "Learner":
        """The same, with the training labels dealt out at random."""
        tau, rows = self.suite.tau.copy(), self.split.training
        tau[rows] = stream(self.seed, "shuffle").permutation(tau[rows])
        # With no record of the simulation nothing is stretched, which would teach that τ follows the brightness.
        return replace(
            self, suite=replace(self.suite, tau=tau, manifest=self.suite.manifest.changed({"simulation": None}))
        )

    def _stacked(self, plain: Model, fits: Sequence[Fit], fitted: Sequence[Fitted], held: Reading, label: str) -> Model:
        """The stack and its error model are fitted on each fold's validation cubes, and calibrated on others."""

        def summaries(sample: Sample) -> Array:
            return plain.summaries[np.searchsorted(self.split.training, sample.rows)]

        trees = TREES // len(fits)
        cosmology = self._cosmology()
        tasks = [
            SummaryFit(summaries(own), own.tau, cosmology[own.rows], fit.stretch, trees, fit.seed)
            for fit, own in ((fit, fit.training) for fit in fits)
        ]
        pool = self.trainer.reader.runner.share(None, "tau network")
        partners = pool.map(train_partners, tasks, f"Training {label} on summaries")
        unseen, true = [summaries(fit.validation) for fit in fits], np.concatenate([fit.validation.tau for fit in fits])
        folds = zip(partners, fitted, unseen, strict=True)
        members = np.hstack([each.members(cnn.predicted, own) for each, cnn, own in folds])
        weights = stack(members, true, np.concatenate([cosmology[fit.validation.rows] for fit in fits]))
        errors = ErrorModel.learn(true, weights[:-1] @ members + weights[-1], np.concatenate(unseen))
        model = replace(plain, card=plain.card.changed({"stack": weights.tolist()}), partners=partners)
        estimates = model.by_fold(held).mean(axis=0)
        residuals = errors.residuals(self.suite.tau[self.split.calibration], estimates, held.summaries)
        return replace(model, intervals=Intervals(residuals, errors))

    def _cosmology(self) -> Array:
        """The parameters that vary among the training boxes, standardised there, with axes (cube, parameter)."""
        values = self.suite.cosmology()
        known = values[self.split.training]
        varied = np.ptp(known, axis=0) > 0
        return (values - known.mean(axis=0))[:, varied] / known.std(axis=0)[varied]

    def _sample(self, rows: Index) -> Sample:
        varied = self.trainer.settings.noise is None
        return Sample(self.suite, self.mode, rows, self.scale * self._noise**0.5, self.seed, varied)

    @property
    def _noise(self) -> float:
        return NOISE_RANGE[1] if self.trainer.settings.noise is None else self.trainer.settings.noise

    @property
    def _seen_rows(self) -> Index:
        used = np.concatenate([self.split.training, self.split.calibration])
        return np.flatnonzero(np.isin(self.suite.box, self.suite.box[used]))
