"""The paper's whole study, from simulation to verdict."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from darksignal_cli import Estimate
from darksignal_cli.plugin import NOT_IN_JSON, GateResult
from darksignal_tau.evaluation import Evaluation, Examiner, noise_name
from darksignal_tau.fitting import Learner
from darksignal_tau.grading import grade_shuffled, worst
from darksignal_tau.results import Graded, describe, judgement, provenance
from darksignal_tau.samples import check_enough_boxes, split_suite
from darksignal_tau.scores import scatter_ratio
from darksignal_tau.settings import NOISE_LEVELS, Cosmology, Limits, Mode, Simulation
from darksignal_tau.simulate import simulate_suite
from darksignal_tau.suite import Suite
from darksignal_tau.train import Trained, train_and_test
from darksignal_tau.training import Trainer


@dataclass(frozen=True)
class ModeStudy(Trained):
    """Its own figures and verdict are those of the test set, with no shift."""

    other_cosmology: Evaluation
    noisy: tuple[Evaluation, ...]
    trained_with_noise: Evaluation
    shuffled: Evaluation
    example: np.ndarray = field(metadata=NOT_IN_JSON)

    @property
    def conditions(self) -> list[Evaluation]:
        return [self, self.other_cosmology, *self.noisy, self.trained_with_noise, self.shuffled]


@dataclass(frozen=True)
class Reproduction(Graded):
    full: ModeStudy
    cut: ModeStudy
    cut_scatter_ratio: Estimate
    """What the cut costs: the scatter on Cut over that on Full, for the same boxes."""


def reproduce(folder: Path, simulation: Simulation, trainer: Trainer, limits: Limits, seed: int) -> Reproduction:
    """The suites are written in `folder`."""
    check_enough_boxes(simulation.boxes, "The suite")
    suite = simulate_suite(folder / "suite", simulation, seed, trainer.runner)
    split = split_suite(suite, seed)
    other = Cosmology.PLANCK18 if simulation.cosmology is Cosmology.WMAP9 else Cosmology.WMAP9
    shift = simulation.changed({"cosmology": other, "boxes": len(split.test)})
    shifted = simulate_suite(folder / "shifted-suite", shift, seed, trainer.runner)

    full, cut = (_study(Learner(suite, mode, split, trainer, seed), shifted, other, limits) for mode in Mode)
    pairs = zip(full.conditions, cut.conditions, strict=True)
    gates: list[GateResult] = [gate for pair in pairs for each in pair for gate in each.gates]
    return Reproduction(
        provenance(seed, simulation=simulation, training=trainer.settings, limits=limits, device=trainer.device),
        describe(simulation.layout, simulation.boxes, True, split.sentence),
        **judgement(gates),
        full=full,
        cut=cut,
        cut_scatter_ratio=scatter_ratio(full.true, cut.by_fold.mean(axis=0), full.by_fold.mean(axis=0)),
    )


def _study(learner: Learner, shifted: Suite, cosmology: Cosmology, limits: Limits) -> ModeStudy:
    trained, suite, test = train_and_test(learner, limits), learner.suite, learner.split.test
    examiner, design, title = trained.examiner, trained.chosen.design, learner.mode.title()

    loudest = max(NOISE_LEVELS)
    hardened, blind = replace(learner, noise=loudest), learner.shuffled()
    first_folds = [each.fits(design)[0] for each in (hardened, blind)]
    fitted = learner.trainer.fit(first_folds, f"Training {title} with noise, and on shuffled labels")
    noisy_model, blind_model = hardened.calibrated(design, fitted[:1]), blind.calibrated(design, fitted[1:])
    with_noise = replace(examiner, model=noisy_model, baseline=hardened.baseline())
    return ModeStudy(
        **vars(trained),
        other_cosmology=examiner.evaluate(cosmology, shifted, np.arange(shifted.manifest.cubes), 0.0),
        noisy=tuple(examiner.evaluate(noise_name(level), suite, test, level) for level in NOISE_LEVELS),
        trained_with_noise=with_noise.evaluate(f"trained with {noise_name(loudest)}", suite, test, loudest),
        shuffled=_shuffled_control(replace(examiner, model=blind_model, baseline=None), learner),
        example=np.array(suite.cubes(learner.mode)[0], np.float32),
    )


def _shuffled_control(examiner: Examiner, learner: Learner) -> Evaluation:
    """It passes by recovering nothing. Anything else means that labels leak into the test."""
    outcome = examiner.evaluate("shuffled labels", learner.suite, learner.split.test, 0.0)
    gates = grade_shuffled(outcome.name, outcome)
    return replace(outcome, gates=gates, verdict=worst(gates))
