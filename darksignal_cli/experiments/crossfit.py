"""One method in-sample, cross-fitted over blocks, and cross-fitted over random pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from darksignal_cli.core.results import Estimate, Result
from darksignal_cli.core.seeds import child_seed
from darksignal_cli.core.survey import Survey
from darksignal_cli.execution.runner import Runner
from darksignal_cli.experiments.decompose import Outcome, measure
from darksignal_cli.geometry.bands import Band, gate_bands
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.survey_setup import Source, SurveySetup, check_mocks
from darksignal_cli.methods.method import Method, MethodLike, as_method
from darksignal_cli.mocks.matched_recipe import Assumptions
from darksignal_cli.mocks.recipe import SkySummary
from darksignal_cli.statistics.jackknife import Jackknife, Sums, leave_one_out, pooled

JACKKNIFE_BLOCKS = 32


@dataclass(frozen=True)
class SchemeResult(Outcome):
    scheme: str
    r_squared: Estimate
    """On the user's data if there are any, else on the mocks. It is cross-validated unless in-sample."""


@dataclass(frozen=True)
class CrossfitComparison(Result):
    method: str
    schemes: tuple[SchemeResult, ...]
    r_squared_on: str
    contamination: str
    mocks: int
    sky: SkySummary


def crossfit(
    source: Source = None,
    method: MethodLike = "gbm",
    *,
    mocks: int = 8,
    blind: bool = False,
    assume: Assumptions | None = None,
    seed: int = 0,
    runner: Runner | None = None,
) -> CrossfitComparison:
    """Compare the three schemes on the same mocks, with the R² that each would report."""
    check_mocks(mocks)
    setup, method = SurveySetup.of(source, assume, seed, blind).prepared(), as_method(method, will_crossfit=True)
    bands = gate_bands(setup.footprint.geometry)
    variants = {
        "in-sample": replace(method, crossfit=None),
        "blocks": replace(method, crossfit="blocks"),
        "pixels": replace(method, crossfit="pixels"),
    }
    pool = (runner or Runner()).share((setup, bands), method.name)
    use_data = setup.survey is not None and not blind
    on_data = pool.map(_errors_on_data, list(variants.values()), "Validating") if use_data else []
    trials = pool.map(_trial, [(each, index) for each in variants.values() for index in range(mocks)], "Cross-fitting")
    schemes = []
    for number, scheme in enumerate(variants):
        sums = pooled(trials[number * mocks : (number + 1) * mocks])
        errors = on_data[number] if on_data else sums["errors"]
        r_squared = Jackknife(1 - errors[:, 0] / errors[:, 1]).estimate()
        schemes.append(SchemeResult(**vars(Outcome.of(sums, bands)), scheme=scheme, r_squared=r_squared))
    return CrossfitComparison(
        *setup.record(method=variants["in-sample"].describe(), folds=method.folds, mocks=mocks, blind=blind),
        method.name,
        tuple(schemes),
        "data" if on_data else "mocks",
        setup.contamination,
        mocks,
        setup.sky_summary(),
    )


def squared_errors(survey: Survey, prediction: Array) -> Array:
    """Each pixel's share of the residual variance (row 0) and of the total variance (row 1)."""
    span = survey.footprint.span
    return span.coverage * np.array([survey.values - prediction, span.centre(survey.values)]) ** 2


def block_errors(survey: Survey, prediction: Array) -> Array:
    """`leave_one_out` of `squared_errors`, summed by spatial block."""
    blocks = survey.geometry.blocks(JACKKNIFE_BLOCKS)
    return leave_one_out(np.column_stack([np.bincount(blocks, row) for row in squared_errors(survey, prediction)]))


def _trial(shared: tuple[SurveySetup, Sequence[Band]], item: tuple[Method, int]) -> Sums:
    (setup, bands), (method, index) = shared, item
    world = setup.world(index)
    correction = method.correct(world, child_seed(setup.seed, index))
    errors = squared_errors(world.survey, correction.prediction).sum(axis=1)
    return measure(world, correction.corrected, bands) | {"errors": errors}


def _errors_on_data(shared: tuple[SurveySetup, Sequence[Band]], method: Method) -> Array:
    setup = shared[0]
    assert setup.survey is not None
    return block_errors(setup.survey, method.correct(setup.survey, setup.seed).prediction)
