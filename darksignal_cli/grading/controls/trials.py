"""One mock of each control: what is drawn, what is fitted, and the sums that come back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from darksignal_cli.core.seeds import child_seed, stream
from darksignal_cli.core.survey import World
from darksignal_cli.geometry.bands import Band
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.survey_setup import SurveySetup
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
STRONG_AMPLITUDE = 4.0
MAX_STRONG_SELECTION = 0.25
ADVERSARIAL_RHO = 0.7


@dataclass(frozen=True, eq=False)
class ControlsPlan:
    setup: SurveySetup
    method: Method
    baseline: Method
    bands: Sequence[Band]
    paper: bool

    def controls(self) -> list[Control]:
        selections = [each for each in SELECTIONS if each is not FITTED or self.setup.fitted_response is not None]
        return [ZERO, SPURIOUS, *([] if self.paper else selections), STRONG, ADVERSARIAL]


def run_trial(plan: ControlsPlan, item: tuple[Control, int]) -> Sums:
    control, index = item
    rng, seed = stream(plan.setup.seed, control, index), child_seed(plan.setup.seed, control, index)
    if control in SELECTIONS:
        return _pair_trial(plan, control.id, rng, seed)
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


def _pair_trial(plan: ControlsPlan, kind: str, rng: np.random.Generator, seed: int) -> Sums:
    """Two skies under one selection. Leftover contamination cancels in their difference, and is all they share."""
    setup, recipe = plan.setup, plan.setup.recipe
    response = (
        setup.fitted_response if kind == "fitted" else setup.mild_amplitude * RESPONSES[kind](recipe.footprint, rng)
    )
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
    return {
        "signal": power[:, 0, 0],
        "kept": power[:, 0, 0] + power[:, 0, 1] - power[:, 0, 2],
        "linear_kept": power[:, 0, 0] + power[:, 0, 3],
        "leftover": 2 * power[:, 1, 2],
    }
