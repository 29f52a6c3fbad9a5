"""Several correctors on one map that has no truth."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from darksignal_cli.core.corrector import Correction
from darksignal_cli.core.results import NOT_IN_JSON, Estimate, Result
from darksignal_cli.core.survey import Survey
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import Runner
from darksignal_cli.experiments.crossfit import block_errors
from darksignal_cli.experiments.inject import BandTransfer, inject
from darksignal_cli.geometry.bands import Band, log_bands
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.survey_setup import Source, SurveySetup, check_mocks
from darksignal_cli.io.write.atomic import check_outputs
from darksignal_cli.io.write.fits import write_fits
from darksignal_cli.io.write.provenance import provenance_cards
from darksignal_cli.methods.labels import by_label, full_label
from darksignal_cli.methods.method import DEFAULT_FOLDS, Method, MethodLike, as_method
from darksignal_cli.mocks.matched_recipe import Assumptions
from darksignal_cli.mocks.recipe import SkySummary
from darksignal_cli.paper.ensemble import Scatter, observed_survey
from darksignal_cli.statistics.band_response import band_power
from darksignal_cli.statistics.decomposition import Transfer
from darksignal_cli.statistics.jackknife import Jackknife

METHODS = ("linear", "ridge", "kernel-ridge", "forest", "gbm", "mlp")
RHOS = (0.3, 0.6)


@dataclass(frozen=True)
class Injected:
    rho: float
    block_crossfitted: bool
    transfer: Transfer
    linear_closed_form: float
    bands: tuple[BandTransfer, ...]


@dataclass(frozen=True)
class MethodCase:
    method: str
    surviving_variance: Estimate
    block_surviving_variance: Estimate
    block_r_squared: Estimate
    floored_pixels: int
    block_floored_pixels: int
    power_ratios: tuple[float, ...]
    """Corrected over uncorrected pseudo-power in each band, shot noise included."""
    injections: tuple[Injected, ...]
    corrected: Array = field(metadata=NOT_IN_JSON, repr=False)


@dataclass(frozen=True)
class CaseStudy(Result):
    methods: tuple[MethodCase, ...]
    bands: tuple[Band, ...]
    power_disagreement: tuple[float, ...] | None
    """The largest corrected band power over the smallest."""
    disagreement: Scatter | None
    mocks: int
    sky: SkySummary
    survey: Survey = field(metadata=NOT_IN_JSON, repr=False)

    def write(self, path: str | Path) -> None:
        check_outputs([Path(path)], [file.path for file in self.provenance.files])
        columns = {"DISAGREEMENT": self.disagreement.values} if self.disagreement else {}
        cards = {"DSKIND": "case study"} | provenance_cards(self.provenance)
        for number, case in enumerate(self.methods, 1):
            columns[f"CORRECTED_{number}"], cards[f"DSM{number}"] = case.corrected, case.method
        write_fits(Path(path), self.survey.geometry, columns | {"FRACAREA": self.survey.coverage}, cards)


def case_study(
    source: Source = None,
    methods: Sequence[MethodLike] = METHODS,
    *,
    rhos: Sequence[float] = RHOS,
    mocks: int = 4,
    assume: Assumptions | None = None,
    seed: int = 0,
    runner: Runner | None = None,
) -> CaseStudy:
    """Correct the map with each method, and inject at each ρ. The first ρ is also injected with block cross-fitting."""
    check_mocks(mocks)
    if not (rhos and all(0 <= rho <= 1 for rho in rhos)):
        raise InputError(f"`rho` must be between 0 and 1, not {', '.join(f'{rho:g}' for rho in rhos)}.")
    setup, runner = SurveySetup.of(source, assume, seed), runner or Runner()
    listed = methods if isinstance(methods, Sequence) and not isinstance(methods, str) else [methods]
    given = [as_method(each, will_crossfit=True) for each in listed]
    named = by_label([each if each.crossfit else replace(each, folds=DEFAULT_FOLDS) for each in given])
    folds = {full_label(each): each.folds for each in given}
    survey, sky = observed_survey(setup), setup.recipe.summary()
    bands = log_bands(survey.geometry)
    pairs = {label: (method, replace(method, crossfit="blocks", folds=folds[label])) for label, method in named.items()}
    pool = runner.share((survey, seed), ", ".join(named))
    fits = pool.map(_correct, [each for pair in pairs.values() for each in pair], "Correcting")
    corrected = [fit.corrected for fit in fits[::2]]
    # Axes: map (the data, then each method), band.
    power = np.einsum("bii->ib", band_power(survey.footprint, bands, [survey.values, *corrected]))

    def injected(method: Method, rho: float) -> Injected:
        found = inject(setup.source, method, rho=rho, mocks=mocks, assume=assume, seed=seed, runner=runner)
        return Injected(rho, method.crossfit == "blocks", found.transfer, found.linear_closed_form, found.bands)

    cases = [
        MethodCase(
            label,
            _variance_ratio(survey, survey.footprint.span.centre(own.corrected)).estimate(),
            _variance_ratio(survey, survey.footprint.span.centre(held_out.corrected)).estimate(),
            _variance_ratio(survey, survey.values - held_out.prediction).map(lambda ratio: 1 - ratio).estimate(),
            own.floored_pixels,
            held_out.floored_pixels,
            tuple(kept / power[0]),
            (*(injected(method, rho) for rho in rhos), injected(blocked, rhos[0])),
            own.corrected,
        )
        for (label, (method, blocked)), own, held_out, kept in zip(
            pairs.items(), fits[::2], fits[1::2], power[1:], strict=True
        )
    ]
    several = len(cases) > 1
    return CaseStudy(
        *setup.record(
            methods=[blocked.describe() | {"crossfit": own.crossfit} for own, blocked in pairs.values()],
            rhos=rhos,
            mocks=mocks,
        ),
        tuple(cases),
        bands,
        tuple(power[1:].max(axis=0) / power[1:].min(axis=0)) if several else None,
        Scatter.among(survey, corrected) if several else None,
        mocks,
        sky,
        survey,
    )


def _correct(shared: tuple[Survey, int], method: Method) -> Correction:
    return method.correct(*shared)


def _variance_ratio(survey: Survey, left: Array) -> Jackknife:
    """Σ w·left² / Σ w·(δ − δ̄)² over the pixels, with coverage w, leaving out each spatial block in turn.

    For a centred corrected map this is the surviving variance. For the residual δ − ĉ of an out-of-fold prediction
    it is 1 − R² (the DarkSignal paper, §11).
    """
    sums = block_errors(survey, survey.values - left)
    return Jackknife(sums[:, 0] / sums[:, 1])
