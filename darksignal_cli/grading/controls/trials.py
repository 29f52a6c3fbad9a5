"""One mock of each control: what is drawn, what is fitted, and the sums that come back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

import numpy as np

from darksignal_cli.core.seeds import child_seed, stream
from darksignal_cli.core.survey import World
from darksignal_cli.geometry.bands import Band
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.survey_setup import SELECTION_DRAWS, SurveySetup
from darksignal_cli.methods.method import Method
from darksignal_cli.mocks.fields import smooth_maps, with_correlation
from darksignal_cli.mocks.responses import RESPONSES, linear_response
from darksignal_cli.statistics.band_response import band_power
from darksignal_cli.statistics.decomposition import split_gram
from darksignal_cli.statistics.jackknife import Sums


class Control(StrEnum):
    """A value also names the control's random streams, so stored exports depend on it."""

    ZERO = "zero contamination"
    SPURIOUS = "spurious templates"
    LINEAR = "a linear selection"
    NONLINEAR = "a nonlinear selection"
    FITTED = "the fitted selection"
    STRONG = "strong contamination"
    ADVERSARIAL = "an adversarial signal"

    @property
    def id(self) -> str:
        return self.name.lower()


ZERO, SPURIOUS, LINEAR, NONLINEAR, FITTED, STRONG, ADVERSARIAL = Control
SELECTIONS = (LINEAR, NONLINEAR, FITTED)

SPURIOUS_NAMES = ("SMOOTH_1", "SMOOTH_2", "SMOOTH_3")
# The DarkSignal paper's strong control, in the signal's s.d. Above the cap, the floor on F would bend the selection.
STRONG_AMPLITUDE = 4.0
MAX_STRONG_SELECTION = 0.25
# The paper's value: about half of the signal's variance lies in the templates' span.
ADVERSARIAL_RHO = 0.7


@dataclass(frozen=True, eq=False)
class ControlsPlan:
    setup: SurveySetup
    method: Method
    baseline: Method
    bands: Sequence[Band]
    paper: bool
    selections: Mapping[int, Array]
    """Batches (draw, pixel) of the fitted selection's responses, by number. Each pair has a draw of its own, since
    pairs that shared one would understate the error of their mean."""

    @classmethod
    def of(cls, setup: SurveySetup, method: Method, baseline: Method, bands: Sequence[Band], paper: bool) -> Self:
        fitted = setup.fitted_response is not None
        return cls(setup.prepared(), method, baseline, bands, paper, {0: setup.selections} if fitted else {})

    def with_selections(self, pairs: range) -> Self:
        """With the batches that these of the fitted selection's pairs need."""
        numbers = sorted({index // SELECTION_DRAWS for index in pairs})
        if FITTED not in self.controls() or self.selections.keys() >= set(numbers):
            return self
        return replace(self, selections={number: self.setup.selection_batch(number) for number in numbers})

    def controls(self) -> list[Control]:
        selections = [each for each in SELECTIONS if each is not FITTED or self.selections]
        return [ZERO, SPURIOUS, *([] if self.paper else selections), STRONG, ADVERSARIAL]


def run_trial(plan: ControlsPlan, item: tuple[Control, int]) -> Sums:
    control, index = item
    rng, seed = stream(plan.setup.seed, control, index), child_seed(plan.setup.seed, control, index)
    if control in SELECTIONS:
        return _pair_trial(plan, _selection(plan, control, index, rng), rng, seed)
    world = _world(plan, control, rng)
    corrected, by_linear = (method.correct(world, seed).corrected for method in (plan.method, plan.baseline))
    sums = {"split": split_gram(world, corrected), "linear_split": split_gram(world, by_linear)}
    if control in (ZERO, SPURIOUS):
        sums["power"] = band_power(
            world.survey.footprint, plan.bands, [world.signal, world.noise, corrected, by_linear]
        )
    return sums


def _world(plan: ControlsPlan, control: Control, rng: np.random.Generator) -> World:
    recipe = plan.setup.recipe
    footprint, signal, response = recipe.footprint, recipe.draw_signal(rng), None
    if control == ADVERSARIAL or plan.paper:
        rho = ADVERSARIAL_RHO if control == ADVERSARIAL else 0.0
        signal = with_correlation(signal, footprint.span, rho, recipe.signal_sd, rng)
    if control == SPURIOUS:
        templates = np.hstack([footprint.templates, smooth_maps(footprint.geometry, len(SPURIOUS_NAMES), rng)])
        recipe = replace(
            recipe, footprint=footprint.with_templates(templates, footprint.template_names + SPURIOUS_NAMES)
        )
    elif control == STRONG:
        amplitude = STRONG_AMPLITUDE * recipe.signal_sd
        response = linear_response(footprint, rng) * (
            min(amplitude, MAX_STRONG_SELECTION) if recipe.multiplicative else amplitude
        )
    elif control == ADVERSARIAL:
        response = plan.setup.mild_amplitude * linear_response(footprint, rng)
    return recipe.observe(signal, response, rng)


def _selection(plan: ControlsPlan, control: Control, index: int, rng: np.random.Generator) -> Array:
    if control is FITTED:
        batch = plan.selections[index // SELECTION_DRAWS]
        return batch[index % len(batch)].astype(float)
    return plan.setup.mild_amplitude * RESPONSES[control.id](plan.setup.footprint, rng)


def _pair_trial(plan: ControlsPlan, response: Array, rng: np.random.Generator, seed: int) -> Sums:
    """Two skies under one selection. Leftover contamination cancels in their difference, and is all they share.

    With errors ε = corrected − signal − noise, the transfer is 1 + ⟨Δε, Δs⟩/⟨Δs, Δs⟩, and the leftover power over
    the signal's is 2⟨ε₁, ε₂⟩/⟨Δs, Δs⟩. The sums returned are those numerators and that denominator, by band.
    """
    recipe = plan.setup.recipe
    first, second = (recipe.observe(recipe.draw_signal(rng), response, rng) for _ in range(2))

    def error(method: Method, world: World) -> Array:
        # The noise is independent of the signal, so taking it out changes the scatter and not the mean.
        return method.correct(world, seed).corrected - world.signal - world.noise

    maps = [
        first.signal - second.signal,
        error(plan.method, first),
        error(plan.method, second),
        error(plan.baseline, first) - error(plan.baseline, second),
    ]
    power = band_power(recipe.footprint, plan.bands, maps)
    signal, with_first, with_second, with_linear = power[:, 0].T
    return {
        "signal": signal,
        "kept": signal + with_first - with_second,
        "linear_kept": signal + with_linear,
        "leftover": 2 * power[:, 1, 2],
    }
