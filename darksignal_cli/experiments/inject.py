"""Injection: add a known field, correct with and without it, and see how much comes back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from darksignal_cli.core.results import Estimate, Result
from darksignal_cli.core.seeds import child_seed, stream
from darksignal_cli.core.survey import Survey, World
from darksignal_cli.experiments.decompose import Outcome, measure
from darksignal_cli.experiments.runner import Runner, one_thread
from darksignal_cli.experiments.scene import Scene, Source, check_mocks, survey_of
from darksignal_cli.geometry.bands import Band, log_bands
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.method import Method, MethodLike, as_method
from darksignal_cli.metrics.decomposition import Transfer
from darksignal_cli.metrics.jackknife import Sums, pooled
from darksignal_cli.simulation.fields import with_correlation
from darksignal_cli.simulation.matched_sky import Assumptions
from darksignal_cli.simulation.sky import SkySummary


@dataclass(frozen=True)
class BandTransfer:
    band: Band
    transfer: Estimate


@dataclass(frozen=True)
class Injection(Result):
    method: str
    rho: float
    transfer: Transfer
    linear_closed_form: float
    bands: tuple[BandTransfer, ...]
    mocks: int
    sky: SkySummary


@dataclass(frozen=True, eq=False)
class _Plan:
    scene: Scene
    method: Method
    rho: float
    bands: Sequence[Band]
    baseline: Array | None
    """The prediction without injection, where every trial has the same map."""


def inject(
    source: Source = None,
    method: MethodLike = "linear",
    *,
    rho: float = 0.3,
    mocks: int = 8,
    assume: Assumptions | None = None,
    seed: int = 0,
    runner: Runner | None = None,
) -> Injection:
    """Inject `mocks` fields like the signal, each with exactly ρ² of its variance in the templates' span."""
    check_mocks(mocks)
    scene, method = Scene.of(source, assume, seed), as_method(method)
    bands, sky = log_bands(scene.footprint.geometry), scene.sky.summary()
    with one_thread():
        baseline = None if scene.survey is None else method.correct(scene.observation(), seed).prediction
    pool = scene.runner_for(method, mocks, runner).share(_Plan(scene, method, rho, bands, baseline), method.name)
    outcome = Outcome.of(pooled(pool.map(_trial, range(mocks), "Injecting")), bands)
    return Injection(
        *scene.record(method=method.describe(), rho=rho, mocks=mocks),
        method.label,
        rho,
        outcome.transfer,
        1 - rho**2,
        tuple(BandTransfer(each.band, each.transfer) for each in outcome.bands),
        mocks,
        sky,
    )


def _trial(plan: _Plan, index: int) -> Sums:
    scene, method, before = plan.scene, plan.method, plan.baseline
    observation = scene.observation(index)
    survey, rng = survey_of(observation), stream(scene.seed, "injection", index)
    field = with_correlation(scene.sky.draw_signal(rng), survey.footprint.span, plan.rho, scene.sky.signal_sd, rng)
    # Both fits share a seed, so that a stochastic learner's own scatter cancels as far as it can.
    seed = child_seed(scene.seed, index) if before is None else scene.seed
    if before is None:
        before = method.correct(observation, seed).prediction
    after = method.correct(_with_field(observation, field), seed).prediction
    nothing = np.zeros_like(field)
    return measure(World(survey, field, nothing, nothing), field - (after - before), plan.bands)


def _with_field(observation: Survey | World, field: Array) -> Survey | World:
    if isinstance(observation, Survey):
        return replace(observation, values=observation.values + field)
    survey = replace(observation.survey, values=observation.survey.values + field)
    return replace(observation, survey=survey, signal=observation.signal + field)
