"""Injection: add a known field, correct with and without it, and see how much comes back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from darksignal_cli.core.results import Estimate, Result
from darksignal_cli.core.seeds import child_seed, stream
from darksignal_cli.core.survey import Survey, World
from darksignal_cli.execution.runner import Runner, one_thread
from darksignal_cli.experiments.decompose import Outcome, measure
from darksignal_cli.geometry.bands import Band, log_bands
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.survey_setup import Source, SurveySetup, check_mocks, survey_of
from darksignal_cli.methods.method import Method, MethodLike, as_method
from darksignal_cli.mocks.fields import with_correlation
from darksignal_cli.mocks.matched_recipe import Assumptions
from darksignal_cli.mocks.recipe import SkySummary
from darksignal_cli.statistics.decomposition import Transfer
from darksignal_cli.statistics.jackknife import Sums, pooled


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
    setup: SurveySetup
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
    setup, method = SurveySetup.of(source, assume, seed), as_method(method)
    bands, sky = log_bands(setup.footprint.geometry), setup.recipe.summary()
    with one_thread():
        baseline = None if setup.survey is None else method.correct(setup.observation(), seed).prediction
    pool = setup.runner_for(method, mocks, runner).share(_Plan(setup, method, rho, bands, baseline), method.name)
    outcome = Outcome.of(pooled(pool.map(_trial, range(mocks), "Injecting")), bands)
    return Injection(
        *setup.record(method=method.describe(), rho=rho, mocks=mocks),
        method.label,
        rho,
        outcome.transfer,
        1 - rho**2,
        tuple(BandTransfer(each.band, each.transfer) for each in outcome.bands),
        mocks,
        sky,
    )


def _trial(plan: _Plan, index: int) -> Sums:
    setup, method, before = plan.setup, plan.method, plan.baseline
    observation = setup.observation(index)
    survey, rng = survey_of(observation), stream(setup.seed, "injection", index)
    field = with_correlation(
        setup.recipe.draw_signal(rng), survey.footprint.span, plan.rho, setup.recipe.signal_sd, rng
    )
    # Both fits share a seed, so that a stochastic learner's own scatter cancels as far as it can.
    seed = child_seed(setup.seed, index) if before is None else setup.seed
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
