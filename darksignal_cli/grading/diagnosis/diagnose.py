"""One region's faults, found once for `vet` and for the audit's advice."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from darksignal_cli.core.corrector import Correction, apply_prediction
from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.survey import Survey
from darksignal_cli.geometry.base import Array, Flags, Index
from darksignal_cli.grading.audit.weights_tier import USUAL_RANGE
from darksignal_cli.grading.diagnosis.chance import Chance
from darksignal_cli.grading.diagnosis.masking import Cut, extreme_leverage, safe_threshold, with_mean_in
from darksignal_cli.grading.diagnosis.steps import Step, find_steps
from darksignal_cli.grading.diagnosis.tails import Tail, find_tails
from darksignal_cli.grading.gates import Gates
from darksignal_cli.grading.regions import split
from darksignal_cli.grading.slopes import SlopeEvidence, examine_slopes
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.statistics.outliers import Outliers

# No column of a user's has this name, since names are read in capitals.
STEP_TEMPLATE = "step"
# Weights outside the usual range over more of the area than this are the survey's nature, and not a few bad pixels.
MAX_EXTREME_AREA = 0.05
# Outliers that add less of the map's variance than this, and extreme weights on less of its area, break no gate.
MINOR_VARIANCE, MINOR_AREA = 0.02, 0.002
# One line is told from another at 3σ.
DECISIVE_CHI_SQUARED = 9.0


@dataclass(frozen=True, eq=False)
class Fitted:
    """A survey with the reference corrector's fit."""

    setup: SurveySetup

    @property
    def survey(self) -> Survey:
        assert self.setup.survey is not None
        return self.setup.survey

    @property
    def outliers(self) -> Outliers:
        assert self.setup.outliers is not None
        return self.setup.outliers

    @cached_property
    def correction(self) -> Correction:
        assert self.setup.fitted_response is not None
        return apply_prediction(self.survey, self.setup.fitted_response)

    @cached_property
    def contrast(self) -> Array:
        """Corrected, with each outlier set to the mean of the rest."""
        return with_mean_in(self.correction.corrected, self.outliers.rows, self.survey.coverage)

    @cached_property
    def chance(self) -> Chance:
        recipe, weights = self.setup.recipe, self.correction.weights
        noise = recipe.noise / self.survey.footprint.precision * (1.0 if weights is None else weights)
        return Chance.of(self.survey.geometry, recipe.spectrum, noise)


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """`setup` must hold data. Masking may erase no more than `limits` allow a correction to."""

    setup: SurveySetup
    limits: Gates

    @cached_property
    def as_given(self) -> Fitted:
        return Fitted(self.setup)

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        return find_steps(self.setup.footprint, self.as_given.contrast, self.as_given.chance)

    @property
    def step(self) -> Step | None:
        return next((step for step in self.steps if step.significant), None)

    @property
    def rival_step(self) -> Step | None:
        """Another line, where a step would explain the map nearly as well as the significant one."""
        if self.step is None:
            return None
        least = (self.step.size / self.step.error) ** 2 - DECISIVE_CHI_SQUARED
        return next((step for step in self.steps[1:] if (step.size / step.error) ** 2 > least), None)

    @cached_property
    def fitted(self) -> Fitted:
        """With the step fitted too, which would otherwise make a fault of whatever lies on one side."""
        if self.step is None:
            return self.as_given
        footprint = self.setup.footprint
        templates = np.column_stack([footprint.templates, self.step.side_of(footprint.geometry)])
        footprint = footprint.with_templates(templates, (*footprint.template_names, STEP_TEMPLATE))
        return self._refitted(Inputs(footprint, replace(self.as_given.survey, footprint=footprint), noise=self._noise))

    @cached_property
    def outlier_threshold(self) -> tuple[float, float]:
        """In σ, with the share of the signal that masking beyond it erases."""
        if not self.fitted.outliers.count:
            return np.inf, 0.0
        return safe_threshold(self.fitted.setup, self.fitted.correction.corrected, self.limits.max_transfer_deficit)

    @cached_property
    def tails(self) -> tuple[Tail, ...]:
        kept = np.ones(len(self.setup.footprint), bool)
        kept[self.fitted.outliers.rows] = False
        return find_tails(self.setup.footprint, self.fitted.contrast, self.fitted.chance, kept)

    @cached_property
    def cuts(self) -> tuple[Cut, ...]:
        footprint, weights, threshold = self.setup.footprint, self.fitted.correction.weights, self.outlier_threshold[0]
        low, high = USUAL_RANGE
        found = [
            ("outliers", f"a density beyond {threshold:g}σ", np.abs(self.fitted.outliers.sigmas) > threshold),
            *(("tail", tail.phrase(), tail.rows) for tail in self.tails),
            ("leverage", "extreme template values", extreme_leverage(footprint)),
        ]
        if weights is not None and np.mean(extreme := (weights < low) | (weights > high)) <= MAX_EXTREME_AREA:
            found.append(("weight", f"weights outside {low:g} to {high:g}", extreme))
        return tuple(Cut.of(kind, reason, rows, footprint.coverage) for kind, reason, rows in found if rows.any())

    @cached_property
    def kept(self) -> Flags:
        return ~np.any([np.zeros(len(self.setup.footprint), bool), *(cut.rows for cut in self.cuts)], axis=0)

    @cached_property
    def mended(self) -> Inputs:
        """The pixels kept, with the step among their templates."""
        inputs = self.fitted.setup.inputs
        assert inputs is not None
        if self.kept.all():
            return inputs
        return _divided(inputs, [np.flatnonzero(self.kept)])[0]

    @cached_property
    def trial(self) -> Fitted:
        """The reference corrector's fit, once the faults that matter are mended."""
        masked = len(self.faults(minor=False)) > bool(self.step)
        return self._refitted(self.mended) if masked else self.fitted

    def slopes(self, tests: int) -> SlopeEvidence:
        """Of the mended map, since a step or a bad tail would change them too."""
        assert self.mended.survey is not None
        found = examine_slopes(self.mended.survey, tests)
        return replace(found, templates=tuple(each for each in found.templates if each.name != STEP_TEMPLATE))

    @property
    def area_lost(self) -> float:
        return float(np.average(~self.kept, weights=self.setup.footprint.coverage))

    @property
    def region_rows(self) -> list[Index]:
        """The rows kept on each side of the step, or all those kept."""
        sides = [side := self.step.side_of(self.setup.footprint.geometry), ~side] if self.step else [True]
        return [np.flatnonzero(self.kept & each) for each in sides]

    def pieces(self) -> list[Inputs]:
        """The inputs of each fit, once the advice is followed."""
        assert self.setup.inputs is not None
        return _divided(self.setup.inputs, self.region_rows)

    def faults(self, minor: bool = True) -> list[str]:
        """What following the advice would mend. Those that are `minor` can change no verdict."""
        matters = {
            "outliers": self.fitted.outliers.variance_share > MINOR_VARIANCE,
            "tail": True,
            "weight": sum(cut.area for cut in self.cuts if cut.kind == "weight") > MINOR_AREA,
        }
        found = [cut.phrase() for cut in self.cuts if minor or matters.get(cut.kind)]
        return [self.step.phrase(), *found] if self.step else found

    @property
    def _noise(self) -> float | None:
        return self.setup.inputs.noise if self.setup.inputs else None

    def _refitted(self, inputs: Inputs) -> Fitted:
        return Fitted(replace(self.setup, source=inputs))


def _divided(inputs: Inputs, regions: list[Index]) -> list[Inputs]:
    named = {f"{number} that the advice leaves": rows for number, rows in enumerate(regions, 1)}
    return list(split(replace(inputs, weight_map=None, regions=named)).values())
