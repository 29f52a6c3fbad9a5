"""Random search for the smallest network that performs well. It sees training cubes only."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import optuna

from darksignal_cli import CorrectorError
from darksignal_cli.plugin import child_seed
from darksignal_tau.network import count_parameters
from darksignal_tau.samples import Sample, k_folds, some_boxes
from darksignal_tau.settings import Design, Training
from darksignal_tau.training import Fit, Trainer

# A design performs well if its rms validation error is within this share of the best one's.
TOLERANCE = 0.05


@dataclass(frozen=True)
class Trial:
    """The loss is the mean relative squared residual on a validation fold; these are over the folds."""

    design: Design
    parameters: int
    loss_mean: float
    loss_variance: float


def search(training: Sample, scale: float, trainer: Trainer, seed: int) -> list[Trial]:
    settings, slices = trainer.settings, len(training.suite.manifest.layout.redshifts)
    designs = draw_designs(settings, child_seed(seed, "designs", training.mode))
    training = training.on(some_boxes(training.suite, training.rows, settings.search_boxes, seed))
    fits = [
        Fit(design, *fold, scale, settings.search_epochs, child_seed(seed, "search", trial, number))
        for trial, design in enumerate(designs)
        for number, fold in enumerate(k_folds(training, settings.search_folds, seed))
    ]
    fitted = trainer.fit(fits, f"Searching designs for {training.mode.title()}")
    losses = np.reshape([each.validation_loss for each in fitted], (len(designs), -1))
    return [
        Trial(design, count_parameters(design, slices), float(own.mean()), float(own.var(ddof=1)))
        for design, own in zip(designs, losses, strict=True)
    ]


def draw_designs(settings: Training, seed: int) -> list[Design]:
    """The losses take turns, so that even a short search tries each."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study, designs = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed)), []
    for number in range(settings.trials):
        trial = study.ask()
        for name in ("blocks", "filters", "dense_layers", "width"):
            trial.suggest_categorical(name, getattr(settings, name))
        trial.suggest_float("learning_rate", *settings.learning_rate, log=True)
        designs.append(
            Design(**trial.params, dropout=settings.dropout, loss=settings.loss[number % len(settings.loss)])
        )
    return designs


def choose(trials: Sequence[Trial]) -> Trial:
    if not (losses := [trial.loss_mean for trial in trials if np.isfinite(trial.loss_mean)]):
        raise CorrectorError("Training diverged with every design tried. Raise --trials.")
    good_enough = min(losses) * (1 + TOLERANCE) ** 2
    good = [trial for trial in trials if trial.loss_mean <= good_enough]
    return min(good, key=lambda trial: (trial.parameters, trial.loss_mean))
