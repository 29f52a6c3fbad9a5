"""The whole study, from simulation to verdict: the default estimator, the paper's experiment, and SKA-Low's view."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from darksignal_cli import Estimate, Runner
from darksignal_cli.plugin import NOT_IN_JSON
from darksignal_tau.evaluation import Evaluation, Examiner, noise_name
from darksignal_tau.fitting import Learner
from darksignal_tau.grading import grade_shuffled, worst
from darksignal_tau.results import Graded, describe, judgement, provenance
from darksignal_tau.samples import MIN_BOXES, Split, check_enough_boxes, some_boxes, split_suite
from darksignal_tau.scores import scatter_ratio
from darksignal_tau.settings import NOISE_LEVELS, SKA_HOURS, Cosmologies, Cosmology, Design, Limits, Mode, Simulation
from darksignal_tau.simulate import observe_suite, simulate_suite
from darksignal_tau.suite import Suite, open_suite
from darksignal_tau.train import Trained, train_and_test
from darksignal_tau.training import Trainer

KEPT_SUITES = ("suite", "shifted-suite")
# The side experiments decide no gate, so they get these shares of the main suite's boxes.
PAPER_SHARE, SKA_SHARE = 0.3, 0.5
PAPER_TEST_SHARE = 0.2
SHUFFLED_BOXES = 400


@dataclass(frozen=True)
class PaperStudy(Evaluation):
    """The paper's experiment: the CNN alone, trained on one cosmology with no noise."""

    other_cosmology: Evaluation
    noisy: tuple[Evaluation, ...]

    @property
    def conditions(self) -> list[Evaluation]:
        return [self, self.other_cosmology, *self.noisy]


@dataclass(frozen=True)
class ModeStudy(Trained):
    """Its own figures and verdict are those of the test set, with no shift."""

    other_cosmology: Evaluation
    trained_with_noise: Evaluation
    """The last of `noisy`, since the default estimator is trained with noise."""
    shuffled: Evaluation
    paper: PaperStudy
    ska: Evaluation
    """The default estimator, trained and tested on what SKA-Low sees."""
    example: np.ndarray = field(metadata=NOT_IN_JSON)

    @property
    def conditions(self) -> list[Evaluation]:
        """Those that decide the verdict."""
        return [self, self.other_cosmology, *self.noisy, self.shuffled]


@dataclass(frozen=True)
class Reproduction(Graded):
    full: ModeStudy
    cut: ModeStudy
    cut_scatter_ratio: Estimate
    """What the cut costs: the scatter on Cut over that on Full, for the same boxes."""
    paper_cut_scatter_ratio: Estimate
    ska_cut_scatter_ratio: Estimate
    ska_hours: float


@dataclass(frozen=True)
class Suites:
    main: Suite
    split: Split
    shifted: Suite
    """Of a cosmology that no other suite holds."""
    paper: Suite
    ska: Suite


def reproduce(folder: Path, simulation: Simulation, trainer: Trainer, limits: Limits, seed: int) -> Reproduction:
    """The suites are written in `folder`, unless a stopped run with this simulation and seed left them there."""
    check_enough_boxes(simulation.boxes, "The suite")
    hours, reader = simulation.ska_hours or SKA_HOURS, trainer.reader
    suites = _simulate(folder, simulation, hours, trainer.settings.test_share, seed, reader.runner)
    full, cut = (_study(Learner(suites.main, mode, suites.split, trainer, seed), suites, limits) for mode in Mode)
    pairs = zip(full.conditions, cut.conditions, strict=True)
    used = suites.main.manifest.simulation
    return Reproduction(
        provenance(seed, simulation=used, training=trainer.settings, limits=limits, device=reader.device),
        describe(simulation.layout, simulation.boxes, True, suites.split.sentence),
        **judgement([gate for pair in pairs for each in pair for gate in each.gates]),
        full=full,
        cut=cut,
        cut_scatter_ratio=_cost(full, cut),
        paper_cut_scatter_ratio=_cost(full.paper, cut.paper),
        ska_cut_scatter_ratio=_cost(full.ska, cut.ska),
        ska_hours=hours,
    )


def _simulate(folder: Path, given: Simulation, hours: float, test_share: float, seed: int, runner: Runner) -> Suites:
    def kept_or(name: str, make: Callable[[Path], Suite]) -> Suite:
        return open_suite(folder / name) if (folder / name).exists() else make(folder / name)

    def simulated(name: str, settings: Simulation) -> Suite:
        return kept_or(name, lambda path: simulate_suite(path, settings, seed, runner))

    def fewer(share: float) -> int:
        return max(round(share * given.boxes), MIN_BOXES)

    cosmology, ideal = given.cosmology, given.changed({"ska_hours": None})
    other = Cosmology.PLANCK18 if cosmology is Cosmology.WMAP9 else Cosmology.WMAP9
    if isinstance(cosmology, Cosmologies):
        ideal, cosmology = ideal.changed({"cosmology": cosmology.changed({"held_out": other})}), Cosmology.PLANCK18
    main = simulated("suite", ideal)
    split = split_suite(main, seed, test_share)
    observed = ideal.changed({"ska_hours": hours, "boxes": fewer(SKA_SHARE)})
    return Suites(
        main,
        split,
        simulated("shifted-suite", ideal.changed({"cosmology": other, "boxes": len(split.test)})),
        simulated("paper-suite", ideal.changed({"cosmology": cosmology, "boxes": fewer(PAPER_SHARE)})),
        kept_or("ska-suite", lambda path: observe_suite(path, main, observed, seed, runner)),
    )


def _study(learner: Learner, suites: Suites, limits: Limits) -> ModeStudy:
    trained = train_and_test(learner, limits)
    design, noiseless = trained.chosen.design, replace(learner, trainer=learner.trainer.changed(noise=0))
    return ModeStudy(
        **vars(trained),
        other_cosmology=_on_shifted(trained.examiner, "{}", suites),
        trained_with_noise=trained.noisy[-1],
        shuffled=_shuffled_control(learner, design, trained.examiner),
        paper=_paper_study(noiseless, design, trained.examiner, suites),
        ska=_ska_study(noiseless, design, trained.examiner, suites.ska),
        example=np.array(learner.suite.cubes(learner.mode)[0], np.float32),
    )


def _on_shifted(examiner: Examiner, name: str, suites: Suites) -> Evaluation:
    manifest = suites.shifted.manifest
    assert manifest.simulation
    return examiner.evaluate(name.format(manifest.simulation.cosmology), suites.shifted, np.arange(manifest.cubes), 0.0)


def _shuffled_control(learner: Learner, design: Design, examiner: Examiner) -> Evaluation:
    """It passes by recovering nothing. Anything else means that labels leak into the test."""
    split = Split(
        *(some_boxes(learner.suite, rows, SHUFFLED_BOXES, learner.seed) for rows in vars(learner.split).values())
    )
    model, _ = replace(learner, split=split).shuffled().learn(design, f"{learner.mode.title()}, shuffled", count=1)
    outcome = replace(examiner, model=model, rivals=None).evaluate("shuffled labels", learner.suite, split.test, 0.0)
    gates = grade_shuffled(outcome.name, outcome)
    return replace(outcome, gates=gates, verdict=worst(gates))


def _paper_study(learner: Learner, design: Design, examiner: Examiner, suites: Suites) -> PaperStudy:
    suite, settings = suites.paper, learner.trainer.settings
    split = split_suite(suite, learner.seed, PAPER_TEST_SHARE)
    # As many steps as the default's networks take, on fewer boxes.
    epochs = max(round(settings.epochs * len(learner.split.training) / len(split.training)), 1)
    own = replace(learner, suite=suite, split=split, trainer=learner.trainer.changed(epochs=epochs))
    model, rivals = own.learn(design, f"{own.mode.title()}, paper's CNN", stacked=False, count=settings.paper_folds)
    examiner = replace(examiner, model=model, rivals=rivals)
    test, *noisy = (
        examiner.evaluate(f"paper's CNN, {noise_name(level)}", suite, split.test, level)
        for level in (0.0, *NOISE_LEVELS)
    )
    return PaperStudy(
        **vars(test), other_cosmology=_on_shifted(examiner, "paper's CNN, {}", suites), noisy=tuple(noisy)
    )


def _ska_study(learner: Learner, design: Design, examiner: Examiner, suite: Suite) -> Evaluation:
    split = split_suite(suite, learner.seed, learner.trainer.settings.test_share)
    model, rivals = replace(learner, suite=suite, split=split).learn(design, f"{learner.mode.title()}, SKA-Low")
    return replace(examiner, model=model, rivals=rivals).evaluate("SKA-Low", suite, split.test, 0.0)


def _cost(full: Evaluation, cut: Evaluation) -> Estimate:
    return scatter_ratio(full.true, cut.by_fold.mean(axis=0), full.by_fold.mean(axis=0))
