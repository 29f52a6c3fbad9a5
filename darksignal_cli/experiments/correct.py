"""Applying a method to one map."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli.core.corrector import Correction, apply_prediction
from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.results import NOT_IN_JSON, Result
from darksignal_cli.core.survey import Survey, World
from darksignal_cli.errors import CorrectorError, InputError
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.experiments.failed_fit import failure
from darksignal_cli.experiments.saved_model import SavedModel
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.grading.region_means import NormalisationCost, normalisation_cost
from darksignal_cli.grading.regions import joined_corrections, split, undivided
from darksignal_cli.grading.survey_setup import DEFAULT_METHOD, Source, SurveySetup, survey_of
from darksignal_cli.grading.tracer.templates import TemplateSignals, without_signal
from darksignal_cli.io.tracer import Tracer
from darksignal_cli.io.write.atomic import check_outputs
from darksignal_cli.io.write.correction import write_correction
from darksignal_cli.io.write.provenance import provenance_cards
from darksignal_cli.methods.method import Method, MethodLike, as_method
from darksignal_cli.methods.whitened.explain import Explanation, explain
from darksignal_cli.statistics.dipole import DipoleChange
from darksignal_cli.statistics.outliers import Outliers, find_outliers, screened


@dataclass(frozen=True)
class Trend:
    """The correlation of the map with one template."""

    template: str
    before: float
    after: float


@dataclass(frozen=True)
class Corrected(Result):
    method: str
    least_squares: bool
    surviving_variance: float
    weight_range: tuple[float, float] | None
    floored_pixels: int
    trends: tuple[Trend, ...]
    survey: Survey = field(metadata=NOT_IN_JSON, repr=False)
    correction: Correction = field(metadata=NOT_IN_JSON, repr=False)
    regions: Mapping[str, Index] = field(metadata=NOT_IN_JSON, repr=False, kw_only=True)
    normalisation: tuple[NormalisationCost, ...] = field(kw_only=True)
    explanation: Explanation | None = field(kw_only=True)
    model: SavedModel | None = field(metadata=NOT_IN_JSON, repr=False, kw_only=True)
    """These two are None unless one fit of a corrector that offers a model made the weights."""
    outliers: Outliers = field(kw_only=True)
    outliers_left_out: bool = field(kw_only=True)
    """They would have swamped the fit. They still get weights, and stay in the corrected map."""
    failure: str | None = field(kw_only=True)
    """Why the fit leaves the map worse than it was. It is None unless such a fit was kept with `keep_failed`."""
    dipole: DipoleChange | None = field(kw_only=True)
    tracer: TemplateSignals | None = field(kw_only=True)

    @property
    def pixels(self) -> Index:
        """The RING or row-major pixel of each element of `weights` and `corrected`."""
        return self.survey.geometry.pixels

    @property
    def weights(self) -> Array | None:
        return self.correction.weights

    @property
    def corrected(self) -> Array:
        return self.correction.corrected

    def write(self, path: str | Path) -> None:
        check_outputs([Path(path)], [file.path for file in self.provenance.files])
        cards = provenance_cards(self.provenance)
        labels = np.zeros(len(self.survey))
        for number, (name, rows) in enumerate(self.regions.items(), 1):
            labels[rows], cards[f"DSREG{number}"] = number, name
        extra: dict[str, Array] = {"REGION": labels} if self.regions else {}
        if self.model:
            extra |= self.model.maps_on(self.survey.footprint)
            extra = {name: values for name, values in extra.items() if name.endswith("_ERR")}
        write_correction(Path(path), self.survey, self.correction, self.least_squares, cards, extra)


@dataclass(frozen=True, eq=False)
class _Fit:
    """Of one region."""

    correction: Correction
    model: Any
    outliers_left_out: bool
    failure: str | None


def correct(
    source: Source = None,
    method: MethodLike = DEFAULT_METHOD,
    *,
    tracer: Tracer | None = None,
    keep_failed: bool = False,
    seed: int = 0,
) -> Corrected:
    """Fit a method to a map, and apply it. Each region, if it has any, is fitted and normalised apart.

    Templates that hold signal, by their correlation with `tracer`, are left out. A fit that leaves the map worse
    than it was raises CorrectorError, unless `keep_failed`.
    """
    signals = None
    if isinstance(source, Inputs) and source.survey is None:
        raise InputError("There is no map to correct. Give DATA, or leave out `templates` for a simulated world.")
    if tracer is not None:
        if not isinstance(source, Inputs):
            raise InputError("A `tracer` needs your own maps: give DATA.")
        source, signals = without_signal(source, tracer)
    divided = source if isinstance(source, Inputs) and source.regions else None
    setup, method = SurveySetup.of(undivided(divided) if divided else source, None, seed), as_method(method)
    with one_thread():
        observation = setup.observation()
        parts = {name: part.survey for name, part in split(divided).items()} if divided else {"": observation}
        fits = {name: _fit(part, method, seed, not divided) for name, part in parts.items() if part is not None}
    failed = "; ".join(f"{name and f'in {name}, '}{fit.failure}" for name, fit in fits.items() if fit.failure)
    if failed and not keep_failed:
        raise CorrectorError(
            f"The fit of {method.label} failed, so it gives no weights: {failed}. The vet command finds the usual "
            "causes: outliers, extreme template values and a wrong mask. `keep_failed` gives them all the same."
        )
    survey, first = survey_of(observation), next(iter(fits.values()))
    correction = joined_corrections(divided, [fit.correction for fit in fits.values()]) if divided else first.correction
    model, left_out = first.model, any(fit.outliers_left_out for fit in fits.values())
    weights, files = correction.weights, setup.inputs.files if setup.inputs else ()
    span = survey.footprint.span
    before, after = (span.correlations(each, survey.templates) for each in (survey.values, correction.corrected))
    return Corrected(
        *setup.record(method=method.describe()),
        method.label,
        method.is_least_squares and not divided and not left_out,
        span.variance(correction.corrected) / span.variance(survey.values),
        None if weights is None else (float(np.min(weights)), float(np.max(weights))),
        correction.floored_pixels,
        tuple(map(Trend, survey.template_names, before, after)),
        survey,
        correction,
        regions=divided.regions if divided else {},
        normalisation=normalisation_cost(divided, None, seed) if divided else (),
        explanation=model and explain(model, survey.footprint),
        model=model and SavedModel.of(model, survey, method.clip, files),
        outliers=find_outliers(survey, correction.prediction),
        outliers_left_out=left_out,
        failure=failed or None,
        dipole=DipoleChange.of(survey.footprint, survey.values, correction.corrected),
        tracer=signals,
    )


def _fit(observation: Survey | World, method: Method, seed: int, with_model: bool) -> _Fit:
    """A simulated world is there to show what a method does, so it is fitted as it is and never refused."""
    survey, simulated = survey_of(observation), isinstance(observation, World)
    method.check_applies_to(survey)
    seen = survey if simulated else screened(survey)
    if model := method.fit_model(seen) if with_model else None:
        correction = apply_prediction(seen, model.predict_on(seen.footprint), method.clip)
    else:
        correction = method.correct(observation if simulated else seen, seed)
    problem = None if simulated else failure(seen, correction)
    if seen is not survey:
        weights = correction.weights
        whole = survey.values - correction.prediction if weights is None else (1 + survey.values) * weights - 1
        correction = replace(correction, corrected=whole)
    return _Fit(correction, model, seen is not survey, problem)
