"""Paired mocks: each is measured with perfect weights, and again with those that a method fits to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from darksignal_cli.core.inputs import InputFile
from darksignal_cli.core.seeds import child_seed, stream
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import Runner
from darksignal_cli.experiments.multipoles.galaxies import read_mock
from darksignal_cli.experiments.multipoles.measurement import FieldsOnly, Measurement
from darksignal_cli.experiments.multipoles.setup import MultipoleSetup
from darksignal_cli.experiments.multipoles.survey import SpectroscopicSurvey
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.survey_setup import check_mocks
from darksignal_cli.io.options import ReadOptions
from darksignal_cli.methods.method import Method
from darksignal_cli.statistics.protocol import PairedMocks
from darksignal_cli.volume.clustering import Clustering
from darksignal_cli.volume.lognormal import LogNormalMocks
from darksignal_cli.volume.selection import Objects

MIN_MOCKS = 8
# A mock's difference is skewed, like a χ² of a few modes, so fewer than this understate their own error too often.
FIRST_BATCH = 32
MOST_MOCKS = 400
# Added in quadrature, a Monte Carlo error of 0.1σ widens an error by 0.5%.
TARGET_ERROR = 0.1
NOT_TESTED = (
    "Contamination that no template traces, or that changes with redshift inside a bin.",
    "Fibre assignment, redshift errors, nonlinear clustering, and any evolution of the clustering across the sample.",
)


@dataclass(frozen=True, eq=False)
class Trials:
    """`rows` has axes (mock; perfect weights, each method, then any with shuffled randoms; multipole and bin)."""

    rows: Array

    def __len__(self) -> int:
        return len(self.rows)

    def paired(self, row: int = 1) -> PairedMocks:
        return PairedMocks(self.rows[:, 0], self.rows[:, row])


@dataclass(frozen=True, eq=False)
class TrialPlan(FieldsOnly):
    survey: SpectroscopicSurvey
    measurement: Measurement
    clustering: Clustering
    selection: Array
    methods: Sequence[Method]
    shuffled: bool
    reading: ReadOptions
    seed: int

    @cached_property
    def generators(self) -> list[LogNormalMocks]:
        pairs = zip(self.survey.volumes, self.measurement.mock_grids, strict=True)
        return [LogNormalMocks(volume, grid, self.clustering, list(self.survey.bin_edges)) for volume, grid in pairs]

    def draw(self, index: int) -> list[Objects]:
        return [
            generator.draw(self.selection[:, rows], stream(self.seed, "volume", index, cap))
            for cap, (generator, rows) in enumerate(zip(self.generators, self.survey.caps, strict=True))
        ]


def check_trials(method: Method, mocks: int | None) -> None:
    if method.traits.oracle:
        raise InputError(f"{method.name!r} is an oracle: every mock is already compared with its perfect weights.")
    if mocks is not None:
        check_mocks(mocks)
        if mocks < MIN_MOCKS:
            raise InputError(f"The multipoles' bias needs at least {MIN_MOCKS} mocks, not {mocks}.")


def run_trials(
    setup: MultipoleSetup,
    methods: Sequence[Method],
    runner: Runner | None,
    mocks: int | None,
    shortfall: Callable[[Trials], float],
    *,
    contamination: str = "none",
    shuffled: bool = True,
    most: int = MOST_MOCKS,
) -> Trials:
    """The user's mocks, or `mocks` of ours, or else as many as bring `shortfall`, error over its target, down to 1."""
    selection, runner = setup.selection(contamination), runner or Runner()
    plan = TrialPlan(
        setup.survey, setup.measurement, setup.clustering, selection, methods, shuffled, setup.reading, setup.seed
    )
    pool = runner.share(plan, methods[0].name)
    if setup.own_mocks:
        return Trials(np.array(pool.map(_own_trial, list(enumerate(setup.own_mocks)), "Your mocks")))
    rows: list[Array] = []
    wanted = mocks or min(FIRST_BATCH, most)
    while True:
        rows += pool.map(_trial, range(len(rows), wanted), "Mocks of the volume")
        trials = Trials(np.array(rows))
        if mocks or len(rows) >= most or (ratio := shortfall(trials)) <= 1:
            return trials
        wanted = min(int(len(rows) * min(ratio**2, 2)) + MIN_MOCKS, most)


def _trial(plan: TrialPlan, index: int) -> Array:
    samples = plan.draw(index)
    return _measure(plan, samples, [np.ones(len(objects.rows)) for objects in samples], index)


def _own_trial(plan: TrialPlan, item: tuple[int, InputFile]) -> Array:
    samples = plan.survey.place(read_mock(item[1].path, plan.reading, plan.survey.geometry.frame))
    return _measure(plan, samples, [objects.weights for objects in samples], item[0])


def _measure(plan: TrialPlan, samples: Sequence[Objects], completeness: Sequence[Array], index: int) -> Array:
    """The objects' weights are their completeness over the true selection, and a method's replace the latter."""
    survey = plan.survey
    counts = survey.project(samples, completeness)
    fitted = [
        survey.fit_weights(method, counts, counts / plan.selection, child_seed(plan.seed, index))
        for method in plan.methods
    ]
    corrections = [survey.on_objects(weights * plan.selection, samples) for weights in fitted]
    rows = plan.measurement(samples, corrections, plan.shuffled)
    return rows.reshape(len(rows), -1)
