"""What an experiment runs on: the paper's flat world, or a user's maps with mocks to match."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan
from typing import Any

import numpy as np

from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.memory import Job, check_memory
from darksignal_cli.core.reference import Reference, ReferenceFit
from darksignal_cli.core.results import InputSummary, Provenance, plain
from darksignal_cli.core.seeds import stream
from darksignal_cli.core.survey import Footprint, Survey, World
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import Runner, one_thread
from darksignal_cli.geometry.bands import Band
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.resemblance import ModePowers, Resemblance
from darksignal_cli.methods.method import Method
from darksignal_cli.methods.whitened.reference import WhitenedReference
from darksignal_cli.mocks.contaminant import observe_with_contaminant
from darksignal_cli.mocks.fields import with_correlation
from darksignal_cli.mocks.flat_world import FlatWorld
from darksignal_cli.mocks.matched_recipe import Assumptions, matched_recipe
from darksignal_cli.mocks.recipe import MockRecipe, SkySummary
from darksignal_cli.mocks.responses import RESPONSES
from darksignal_cli.statistics.outliers import Outliers, find_outliers, screened, without_outliers

Source = Inputs | FlatWorld | None

# Selection functions of real surveys rarely vary by more than this.
MAX_MILD_SELECTION = 0.1
DEFAULT_METHOD = "whitened"
# A batch is enough to fix a mean over the posterior to a fifth of its scatter.
SELECTION_DRAWS = 32
MAIN_PROCESS_ONLY = ("reference_fit", "outliers", "clean_survey", "mode_powers")


@dataclass(frozen=True, eq=False)
class SurveySetup:
    source: Inputs | FlatWorld
    assumed: Assumptions
    seed: int
    blind: bool = False
    """Withhold the clustering measured from the data."""
    reference: Reference = WhitenedReference
    stored_recipe: MockRecipe | None = None
    stored_selections: Array | None = None
    """These two are an export's, whose mocks must be drawn again exactly. The axes are (batch, draw, pixel)."""

    @classmethod
    def of(cls, source: Source, assumed: Assumptions | None, seed: int, blind: bool = False) -> "SurveySetup":
        if not isinstance(source, Inputs | FlatWorld | None):
            raise InputError(f"Expected the result of load(), a FlatWorld or None, not a {type(source).__name__}.")
        if not isinstance(source, Inputs) and assumed not in (None, Assumptions()):
            raise InputError("Assumptions describe a user's maps. Set a simulated world's through FlatWorld.")
        if isinstance(source, Inputs) and source.regions:
            raise InputError("These inputs have regions, which only correct and grade_parts take into account.")
        if isinstance(source, Inputs):
            _check_memory("fitting", source.footprint)
            # Workers have no use for the other regions.
            source = replace(source, whole=None) if source.whole else source
        return cls(source or FlatWorld(), assumed or Assumptions(), seed, blind)

    @property
    def inputs(self) -> Inputs | None:
        return self.source if isinstance(self.source, Inputs) else None

    @property
    def survey(self) -> Survey | None:
        """The user's data, if there are any."""
        return self.inputs.survey if self.inputs else None

    @property
    def footprint(self) -> Footprint:
        return self.inputs.footprint if self.inputs else self.recipe.footprint

    @cached_property
    def recipe(self) -> MockRecipe:
        if self.stored_recipe:
            return self.stored_recipe
        if isinstance(self.source, FlatWorld):
            return self.source.recipe(self.seed)
        inputs, survey = self.source, self.survey
        if survey is not None and self.fitted_response is not None:
            survey = self.clean_survey
            # Contamination that the reference can see must not pass for signal.
            inputs = replace(inputs, survey=replace(survey, values=survey.values - self.fitted_response))
        with one_thread():
            return matched_recipe(inputs, self.assumed)

    def sky_summary(self) -> SkySummary:
        summary = self.recipe.summary()
        if self.blind and self.survey is not None and self.assumed.spectrum is None:
            return replace(summary, spectrum="fitted to the data, and withheld (`blind`)", signal_sd=nan)
        return summary

    @cached_property
    def fitted_response(self) -> Array | None:
        """The response fitted to the user's data. No graded method has a say in it, so all meet the same mocks."""
        if self.inputs and self.inputs.fitted_response is not None:
            return self.inputs.fitted_response
        return None if self.survey is None else self.reference_fit.response

    @cached_property
    def reference_fit(self) -> ReferenceFit:
        """To the data, without any outliers that would swamp it."""
        assert self.survey is not None
        with one_thread():
            fit = self.reference(seen := screened(self.survey))
            # Holes, and outliers that the selection's own scatter hid, show only against a fit.
            if (left := find_outliers(seen, fit.response)).swamp_a_fit:
                seen = without_outliers(seen, left, fit.response)
                del fit
                fit = self.reference(seen)
        return fit

    @cached_property
    def selections(self) -> Array:
        """Responses that the data allow, with axes (draw, pixel). Without data, the one that was given."""
        return self._draw_selections(0)

    def selection_batch(self, number: int) -> Array:
        """Batch 0 is `selections`, and each later one holds as many new draws."""
        return self._draw_selections(number) if number else self.selections

    def _draw_selections(self, batch: int) -> Array:
        if self.survey is None:
            return np.array([self.fitted_response])
        if self.stored_selections is not None:
            return self.stored_selections[batch % len(self.stored_selections)]
        with one_thread():
            draws = self.reference_fit.draws(SELECTION_DRAWS, stream(self.seed, "selections", batch))
            # Single precision halves what every worker holds.
            return np.array([draw.astype(np.float32) for draw in draws])

    @cached_property
    def outliers(self) -> Outliers | None:
        """Of the data, against the fitted response. Every command takes them from here."""
        return None if self.survey is None else find_outliers(self.survey, self.fitted_response)

    @cached_property
    def clean_survey(self) -> Survey:
        """The data as mocks are matched to them and as tests see them: with the fitted response in each outlier."""
        assert self.survey is not None and self.outliers is not None
        return without_outliers(self.survey, self.outliers, self.fitted_response)

    @cached_property
    def mode_powers(self) -> ModePowers:
        survey, fitted, outliers = self.survey, self.fitted_response, self.outliers
        assert survey is not None and fitted is not None and outliers is not None
        with one_thread():
            return ModePowers.of(self.recipe, survey, self.clean_survey, fitted, outliers, self.seed)

    def resemblance(self, bands: Sequence[Band]) -> Resemblance | None:
        """Of the mocks to the corrected data, if there are any. The bands should each hold tens of modes."""
        return None if self.survey is None else self.mode_powers.judge(bands, self.blind)

    def __getstate__(self) -> dict[str, Any]:
        """Workers need the recipe and the fitted response, and not the large arrays behind them."""
        return {name: value for name, value in vars(self).items() if name not in MAIN_PROCESS_ONLY}

    def prepared(self) -> "SurveySetup":
        """With its fits to the data done, so that no worker repeats them."""
        if "recipe" not in vars(self):
            _check_memory("drawing mocks of", self.footprint)
        _ = self.recipe, self.fitted_response
        return self

    @property
    def mild_amplitude(self) -> float:
        """A contamination about as strong as the signal."""
        return min(self.recipe.signal_sd, MAX_MILD_SELECTION) if self.recipe.multiplicative else self.recipe.signal_sd

    @property
    def contamination(self) -> str:
        if isinstance(self.source, FlatWorld):
            return self.source.contamination
        return self.assumed.contamination or ("linear" if self.survey is None else "fitted")

    def observation(self, index: int = 0) -> Survey | World:
        """The map to correct: the user's data, with its truth if it was simulated, or else a fresh world."""
        if self.inputs and self.inputs.survey is not None:
            return self.inputs.world or self.inputs.survey
        return self.world(index)

    def world(self, index: int) -> World:
        if isinstance(self.source, FlatWorld):
            return self.source.draw(self.seed, index)
        rng = stream(self.seed, "world", index)
        signal = self.recipe.draw_signal(rng)
        if self.assumed.rho is not None:
            signal = with_correlation(signal, self.footprint.span, self.assumed.rho, self.recipe.signal_sd, rng)
        if self.contamination == "additive":
            return observe_with_contaminant(self.recipe, signal, self.assumed.amplitude, rng)
        return self.recipe.observe(signal, self.response(index), rng)

    def runner_for(self, method: Method, mocks: int, runner: Runner | None) -> Runner:
        """A few least-squares fits are over before a worker could start."""
        light = method.is_least_squares and mocks * len(self.footprint) < 500_000
        return replace(runner or Runner(), jobs=1) if light else runner or Runner()

    def record(self, **options: Any) -> tuple[Provenance, InputSummary]:
        """The two parts that every result starts with."""
        footprint, inputs = self.footprint, self.inputs
        if inputs:
            spectrum = self.assumed.spectrum
            options["assumptions"] = plain(replace(self.assumed, spectrum=None)) | {
                "spectrum": spectrum and spectrum.origin
            }
            options |= {"reading": inputs.read_options} if inputs.read_options else {}
            notes = inputs.notes
        else:
            options["world"] = self.source
            settings = ", ".join(f"{key} {value}" for key, value in plain(self.source).items())
            notes = (f"No data were given, so this ran on a simulated flat world: {settings}.",)
        summary = InputSummary(
            len(footprint), footprint.geometry.describe(), footprint.template_names, not inputs, notes
        )
        spectrum = self.assumed.spectrum
        files = (*inputs.files, *([spectrum.file] if spectrum and spectrum.file else [])) if inputs else ()
        return Provenance.record(self.seed, plain(options), files), summary

    def response(self, index: int) -> Array | None:
        if self.contamination == "none":
            return None
        if self.contamination == "fitted" and self.fitted_response is not None:
            if self.assumed.amplitude is None:
                return self.fitted_response
            return self.assumed.amplitude * self.footprint.span.standardise(self.fitted_response)
        if self.contamination not in RESPONSES:
            raise InputError(
                f"Unknown contamination {self.contamination!r} for these maps. "
                f"Use none, {', '.join(RESPONSES)}, additive, or with data, fitted."
            )
        amplitude = self.mild_amplitude if self.assumed.amplitude is None else self.assumed.amplitude
        return amplitude * RESPONSES[self.contamination](self.footprint, stream(self.seed, "response", index))


def survey_of(observation: Survey | World) -> Survey:
    return observation.survey if isinstance(observation, World) else observation


def _check_memory(job: Job, footprint: Footprint) -> None:
    check_memory(job, len(footprint), len(footprint.template_names), getattr(footprint.geometry, "nside", None))


def check_mocks(mocks: int) -> None:
    if not 1 <= mocks <= 100_000:
        raise InputError(f"`mocks` must be between 1 and 100,000, not {mocks}.")
