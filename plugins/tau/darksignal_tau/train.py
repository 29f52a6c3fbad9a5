"""Searching, training, calibrating and testing on one suite."""

from dataclasses import dataclass, field, replace

from darksignal_cli.plugin import NOT_IN_JSON
from darksignal_tau.activations import Activation, maximise_activations
from darksignal_tau.evaluation import Evaluation, Examiner, noise_name
from darksignal_tau.fitting import Learner
from darksignal_tau.model import Model
from darksignal_tau.results import Graded, describe, judgement, provenance
from darksignal_tau.samples import split_suite
from darksignal_tau.search import Trial, choose
from darksignal_tau.settings import Limits, Mode
from darksignal_tau.suite import Suite
from darksignal_tau.training import Trainer


@dataclass(frozen=True)
class Trained(Evaluation):
    """A model's figures on the test set, with how it was chosen."""

    chosen: Trial
    trials: tuple[Trial, ...]
    activations: tuple[Activation, ...]
    examiner: Examiner = field(metadata=NOT_IN_JSON)

    @property
    def model(self) -> Model:
        untested = self.examiner.model
        return replace(untested, card=untested.card.changed({"verdict": self.verdict, "limits": self.examiner.limits}))


@dataclass(frozen=True)
class TrainResult(Graded):
    test: Trained


def train(suite: Suite, mode: Mode, trainer: Trainer, limits: Limits, seed: int) -> TrainResult:
    suite.cubes(mode)
    split, manifest = split_suite(suite, seed), suite.manifest
    test = train_and_test(Learner(suite, mode, split, trainer, seed, trainer.settings.noise), limits)
    return TrainResult(
        provenance(seed, suite.record(), mode=mode, training=trainer.settings, limits=limits, device=trainer.device),
        describe(manifest.layout, manifest.cubes, manifest.simulation is not None, split.sentence),
        **judgement(test.gates, "Other noise levels and cosmologies: run `darksignal tau audit MODEL SUITE`."),
        test=test,
    )


def train_and_test(learner: Learner, limits: Limits) -> Trained:
    trials, device = learner.search(), learner.trainer.device
    chosen = choose(trials)
    model = learner.model(chosen.design)
    examiner = Examiner(model, learner.baseline(), limits, learner.seed, device)
    test = examiner.evaluate(noise_name(learner.noise), learner.suite, learner.split.test, learner.noise)
    activations = maximise_activations(model, learner.seed, device)
    return Trained(**vars(test), chosen=chosen, trials=tuple(trials), activations=activations, examiner=examiner)
