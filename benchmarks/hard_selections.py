"""Mock skies that lie outside a corrector's model: noisy templates, sharp or joint responses, and real selections.

`cases(DATA_FOLDER)` gives them by name, and `case.world(seed, index)` draws one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import healpy as hp
import numpy as np
from scipy.special import erf, expit

import darksignal_cli as ds
from darksignal_cli.core.seeds import stream
from darksignal_cli.core.survey import Footprint, World
from darksignal_cli.geometry.bands import band_means, gate_bands
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.mocks.recipe import MockRecipe
from darksignal_cli.mocks.responses import standardised_templates
from darksignal_cli.statistics.band_response import band_power

SELECTION_SD = 0.08
QUAIA_DENSITY, QUAIA_LOWEST_SELECTION = 40, 0.5

Shape = Callable[..., np.ndarray]


def unit(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std()


def eased(values: np.ndarray) -> np.ndarray:
    return np.arcsinh(unit(values))


def above(values: np.ndarray, share: float) -> np.ndarray:
    return 1.0 * (values > np.quantile(values, share))


# Each takes four templates, chosen at random, standardised and cut at ±5.
SHAPES: dict[str, Shape] = {
    "linear": lambda a, b, c, d: a + b - 0.5 * c,
    "nonlinear": lambda a, b, c, d: unit(erf(a)) + unit(eased(b) ** 2) - unit(eased(c) * eased(d)),
    "nonlinear with tails": lambda a, b, c, d: unit(a / (1 + np.abs(a))) - unit(b**2) + unit(c * d),
    "three steps": lambda a, b, c, d: above(a, 0.35) - above(b, 0.8) + 0.7 * above(c, 0.6),
    "staircase": lambda a, b, c, d: above(a, 0.15) + above(a, 0.5) + above(a, 0.9),
    "corner": lambda a, b, c, d: above(a, 0.4) * above(b, 0.4),
    "product of exponentials": lambda a, b, c, d: np.exp(0.3 * a - 0.3 * b + 0.2 * c),
    "larger of two": lambda a, b, c, d: np.maximum(a, b),
    "bump in two": lambda a, b, c, d: np.exp(-(a**2 + b**2)),
    "step in a sum": lambda a, b, c, d: above(a + b, 0.6),
    "wave in a sum": lambda a, b, c, d: np.sin(2 * (a + b)),
    "three-way product": lambda a, b, c, d: np.tanh(a) * np.tanh(b) * np.tanh(c),
}
# `whitened` was designed without a look at its results on these, or on Quaia's G < 20.0 selection.
HELD_OUT_SHAPES: dict[str, Shape] = {
    "completeness in a depth": lambda a, b, c, d: expit(2.5 * (a - 0.7 * b - 0.5 * c + 0.8)),
    "two completenesses": lambda a, b, c, d: expit(3 * (a - b) + 1) * expit(2 * (c + 0.5 * d) + 1),
    "smallest of three": lambda a, b, c, d: np.minimum(np.minimum(a, b), c),
    "ratio": lambda a, b, c, d: a / np.sqrt(1 + b**2 + c**2),
    "ring": lambda a, b, c, d: np.exp(-2 * (np.hypot(a, b) - 1) ** 2),
    "fold in a difference": lambda a, b, c, d: np.abs(a - b + 0.5 * c),
}


@dataclass(frozen=True, eq=False)
class Case:
    """A sky and its selection: a shape in randomly chosen templates, a fixed map of F − 1, or none.

    The selection follows the true templates. The survey holds them with `template_noise` standard deviations added.
    """

    name: str
    sky: MockRecipe
    selection: Shape | np.ndarray | None = None
    template_noise: float = 0.0
    amplitude: float = SELECTION_SD

    def world(self, seed: int, index: int) -> World:
        rng, footprint = stream(seed, self.name, index), self.sky.footprint
        standard, response = np.clip(standardised_templates(footprint), -5, 5), self.selection
        if callable(response):
            chosen = np.resize(rng.permutation(standard.shape[1]), 4)
            response = self.amplitude * unit(response(*standard[:, chosen].T))
        world = self.sky.observe(self.sky.draw_signal(rng), response, rng)
        if not self.template_noise:
            return world
        noisy = standard + self.template_noise * rng.standard_normal(standard.shape)
        survey = replace(world.survey, footprint=footprint.with_templates(noisy, footprint.template_names))
        return replace(world, survey=survey)

    def score(self, world: World, corrected: np.ndarray) -> tuple[float, float]:
        """The variance of (corrected − signal − shot noise), and its power at ℓ < 10, each over the signal's."""
        error = corrected - world.signal - world.noise
        return float(error.var() / world.signal.var()), float(self.large_scale_power([error])[0])

    def large_scale_power(self, maps: list[np.ndarray]) -> np.ndarray:
        """Of each map at ℓ < 10, over the signal's expected power."""
        footprint, geometry = self.sky.footprint, self.sky.footprint.geometry
        lowest = gate_bands(geometry)[:1]
        signal = band_means(geometry, lowest, self.sky.spectrum.at(geometry.mode_scales))[0]
        return np.diag(band_power(footprint, lowest, maps)[0]) / signal


def default_sky(footprint: Footprint, density: float | None = None) -> MockRecipe:
    return SurveySetup.of(ds.Inputs(footprint, None), ds.Assumptions(density=density), 0).recipe


def quaia_case(data: Path, magnitude: str = "20.5") -> Case:
    """A published selection function (Storey-Fisher et al. 2024) as the truth, with its seven templates."""
    footprint = ds.load(None, data / "quaia/templates.fits").footprint
    published = hp.read_map(data / f"quaia/selection_function_NSIDE64_G{magnitude}.fits").astype(float)
    rows = np.flatnonzero(published[footprint.geometry.pixels] > QUAIA_LOWEST_SELECTION)
    selection = published[footprint.geometry.pixels[rows]]
    sky = default_sky(footprint.subset(rows), QUAIA_DENSITY)
    return Case(f"Quaia G < {magnitude}", sky, selection / selection.mean() - 1)


def cases(data: Path) -> dict[str, Case]:
    """Every case by name. All but Quaia's are on the CatWISE footprint, with 200 galaxies a pixel."""
    sky = default_sky(ds.load(None, data / "catwise/templates.fits").footprint)
    geometry, shapes = sky.footprint.geometry, SHAPES | HELD_OUT_SHAPES
    steep = sky.with_spectrum(ds.Spectrum.power_law(geometry, 2.2, 3).with_sd(geometry, sky.signal_sd))
    noisy = [("linear", 0.3), ("linear", 0.5), ("nonlinear", 0.3), ("nonlinear", 0.5), ("completeness in a depth", 0.3)]
    every = [
        Case("none", sky),
        Case("none, template noise 0.3σ", sky, None, 0.3),
        Case("none, steep spectrum", steep),
        *(Case(name, sky, shape) for name, shape in shapes.items()),
        *(Case(f"{name}, template noise {noise}σ", sky, shapes[name], noise) for name, noise in noisy),
        Case("nonlinear, 5 galaxies a pixel", replace(sky, noise=1 / 5), SHAPES["nonlinear"]),
        quaia_case(data),
        quaia_case(data, "20.0"),
    ]
    return {case.name: case for case in every}
