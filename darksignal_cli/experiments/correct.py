"""Applying a method to one map."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from darksignal_cli.core.corrector import Correction, apply_prediction
from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.results import NOT_IN_JSON, Result
from darksignal_cli.core.survey import Survey
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.experiments.saved_model import SavedModel
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.grading.region_means import NormalisationCost, normalisation_cost
from darksignal_cli.grading.regions import correct_each_region, undivided
from darksignal_cli.grading.survey_setup import DEFAULT_METHOD, Source, SurveySetup, survey_of
from darksignal_cli.io.write.atomic import check_outputs
from darksignal_cli.io.write.correction import write_correction
from darksignal_cli.io.write.provenance import provenance_cards
from darksignal_cli.methods.method import MethodLike, as_method
from darksignal_cli.methods.whitened.explain import Explanation, explain
from darksignal_cli.mocks.responses import standardised_templates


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


def correct(source: Source = None, method: MethodLike = DEFAULT_METHOD, *, seed: int = 0) -> Corrected:
    """Fit a method to a map, and apply it. Each region, if it has any, is fitted and normalised apart."""
    divided = source if isinstance(source, Inputs) and source.regions else None
    setup, method = SurveySetup.of(undivided(divided) if divided else source, None, seed), as_method(method)
    if setup.inputs and setup.survey is None:
        raise InputError("There is no map to correct. Give DATA, or leave out `templates` for a simulated world.")
    with one_thread():
        observation = setup.observation()
        survey = survey_of(observation)
        method.check_applies_to(survey)
        if model := None if divided else method.fit_model(survey):
            correction = apply_prediction(survey, model.predict_on(survey.footprint), method.clip)
        else:
            correction = correct_each_region(divided, method, seed) if divided else method.correct(observation, seed)
    weights, files = correction.weights, setup.inputs.files if setup.inputs else ()
    span, templates = survey.footprint.span, standardised_templates(survey.footprint)
    with np.errstate(invalid="ignore"):
        before, after = (
            (span.coverage * span.standardise(each)) @ templates for each in (survey.values, correction.corrected)
        )
    return Corrected(
        *setup.record(method=method.describe()),
        method.label,
        method.is_least_squares and not divided,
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
    )
