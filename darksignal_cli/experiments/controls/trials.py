"""One mock of each control: what is drawn, what is fitted, and the sums that come back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from darksignal_cli.core.seeds import child_seed, stream
from darksignal_cli.core.survey import World
from darksignal_cli.experiments.scene import Scene
from darksignal_cli.geometry.bands import Band
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.method import Method
from darksignal_cli.metrics.band_response import band_power
from darksignal_cli.metrics.decomposition import split_gram
from darksignal_cli.metrics.jackknife import Sums
from darksignal_cli.simulation.fields import smooth_maps, with_correlation
from darksignal_cli.simulation.responses import RESPONSES, linear_response

ZERO = "zero contamination"
SPURIOUS = "spurious templates"
STRONG = "strong contamination"
ADVERSARIAL = "an adversarial signal"
SELECTIONS = {"a linear selection": "linear", "a nonlinear selection": "nonlinear", "the fitted selection": "fitted"}

SPURIOUS_NAMES = ("SMOOTH_1", "SMOOTH_2", "SMOOTH_3")
STRONG_AMPLITUDE = 4.0
MAX_STRONG_SELECTION = 0.25
ADVERSARIAL_RHO = 0.7


@dataclass(frozen=True, eq=False)
class Plan:
    scene: Scene
    method: Method
    baseline: Method
    bands: Sequence[Band]
    paper: bool

    def controls(self) -> list[str]:
        selections = [name for name, kind in SELECTIONS.items() if kind != "fitted" or self.scene.survey is not None]
        return [ZERO, SPURIOUS, *([] if self.paper else selections), STRONG, ADVERSARIAL]


def run_trial(plan: Plan, item: tuple[str, int]) -> Sums:
    control, index = item
    rng, seed = stream(plan.scene.seed, control, index), child_seed(plan.scene.seed, control, index)
    if control in SELECTIONS:
        return _pair_trial(plan, SELECTIONS[control], rng, seed)
    world = _world(plan, control, rng)
    corrected, by_linear = (method.correct(world, seed).corrected for method in (plan.method, plan.baseline))
    sums = {"split": split_gram(world, corrected), "linear_split": split_gram(world, by_linear)}
    if control in (ZERO, SPURIOUS):
        sums["power"] = band_power(
            world.survey.footprint, plan.bands, [world.signal, world.noise, corrected, by_linear]
        )
    return sums


def _world(plan: Plan, control: str, rng: np.random.Generator) -> World:
    sky = plan.scene.sky
    footprint, signal, response = sky.footprint, sky.draw_signal(rng), None
    if control == ADVERSARIAL or plan.paper:
        rho = ADVERSARIAL_RHO if control == ADVERSARIAL else 0.0
        signal = with_correlation(signal, footprint.span, rho, sky.signal_sd, rng)
    if control == SPURIOUS:
        templates = np.hstack([footprint.templates, smooth_maps(footprint.geometry, len(SPURIOUS_NAMES), rng)])
        sky = replace(sky, footprint=footprint.with_templates(templates, footprint.template_names + SPURIOUS_NAMES))
    elif control == STRONG:
        amplitude = STRONG_AMPLITUDE * sky.signal_sd
        response = linear_response(footprint, rng) * (
            min(amplitude, MAX_STRONG_SELECTION) if sky.multiplicative else amplitude
        )
    elif control == ADVERSARIAL:
        response = plan.scene.mild_amplitude * linear_response(footprint, rng)
    return sky.observe(signal, response, rng)


def _pair_trial(plan: Plan, kind: str, rng: np.random.Generator, seed: int) -> Sums:
    """Two skies under one selection. Leftover contamination cancels in their difference, and is all they share."""
    scene, sky = plan.scene, plan.scene.sky
    response = scene.fitted_response if kind == "fitted" else scene.mild_amplitude * RESPONSES[kind](sky.footprint, rng)
    first, second = (sky.observe(sky.draw_signal(rng), response, rng) for _ in range(2))

    def error(method: Method, world: World) -> Array:
        # The noise is independent of the signal, so taking it out changes the scatter and not the mean.
        return method.correct(world, seed).corrected - world.signal - world.noise

    maps = [
        first.signal - second.signal,
        error(plan.method, first),
        error(plan.method, second),
        error(plan.baseline, first) - error(plan.baseline, second),
    ]
    power = band_power(sky.footprint, plan.bands, maps)
    return {
        "signal": power[:, 0, 0],
        "kept": power[:, 0, 0] + power[:, 0, 1] - power[:, 0, 2],
        "linear_kept": power[:, 0, 0] + power[:, 0, 3],
        "leftover": 2 * power[:, 1, 2],
    }
