"""Searching, training, calibrating and testing on one suite."""

from dataclasses import dataclass, field, replace

from darksignal_cli.plugin import NOT_IN_JSON, GateResult
from darksignal_tau.activations import Activation, maximise_activations
from darksignal_tau.evaluation import Evaluation, Examiner, noise_name
from darksignal_tau.fitting import Learner
from darksignal_tau.grading import worst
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
    noisy: tuple[Evaluation, ...]
    """The same boxes at the other levels of noise that the model was trained over."""
    examiner: Examiner = field(metadata=NOT_IN_JSON)

    @property
    def own_gates(self) -> list[GateResult]:
        return [gate for each in (self, *self.noisy) for gate in each.gates]

    @property
    def model(self) -> Model:
        untested, outcome = self.examiner.model, {"verdict": worst(self.own_gates), "limits": self.examiner.limits}
        return replace(untested, card=untested.card.changed(outcome))


@dataclass(frozen=True)
class TrainResult(Graded):
    test: Trained


def train(suite: Suite, mode: Mode, trainer: Trainer, limits: Limits, seed: int) -> TrainResult:
    suite.cubes(mode)
    split, manifest = split_suite(suite, seed, trainer.settings.test_share), suite.manifest
    test = train_and_test(Learner(suite, mode, split, trainer, seed), limits)
    return TrainResult(
        provenance(
            seed, suite.record(), mode=mode, training=trainer.settings, limits=limits, device=trainer.reader.device
        ),
        describe(manifest.layout, manifest.cubes, manifest.simulation is not None, split.sentence),
        **judgement(test.own_gates, "Other noise levels and cosmologies: run `darksignal tau audit MODEL SUITE`."),
        test=test,
    )


def train_and_test(learner: Learner, limits: Limits) -> Trained:
    trials, reader = learner.search(), learner.trainer.reader
    chosen = choose(trials)
    examiner = Examiner(*learner.learn(chosen.design, learner.mode.title()), limits, learner.seed, reader)
    test, *noisy = (
        examiner.evaluate(noise_name(level), learner.suite, learner.split.test, level)
        for level in examiner.model.card.tested_noise
    )
    return Trained(
        **vars(test),
        chosen=chosen,
        trials=tuple(trials),
        activations=maximise_activations(examiner.model, learner.seed, reader.device),
        noisy=tuple(noisy),
        examiner=examiner,
    )
