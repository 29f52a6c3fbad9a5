"""A small survey with the faults that real ones have, for the tutorial."""

from dataclasses import dataclass

import numpy as np

from darksignal_cli.core.seeds import stream
from darksignal_cli.geometry.base import Array
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.mocks.fields import LogNormalField, smooth_maps
from darksignal_cli.mocks.matched_recipe import default_spectrum

NSIDE, DENSITY = 64, 200
# The sine of the lowest Galactic latitude observed.
GALACTIC_CUT = 0.5
HOT_PIXELS, HOT_COUNT = 5, 3000


@dataclass(frozen=True, eq=False)
class ExampleSurvey:
    geometry: Sphere
    counts: Array
    templates: dict[str, Array]
    lensing: Array
    selection: Array
    """The truth, which no real survey has."""


def example_survey(seed: int = 0) -> ExampleSurvey:
    """Its selection is curved in depth, a few pixels are hot, and the template SOURCES counts the galaxies too."""
    sky, rng = Sphere(NSIDE, np.arange(12 * NSIDE**2), "G"), stream(seed, "example survey")
    geometry = sky.subset(np.flatnonzero(np.abs(sky.positions[:, 2]) > GALACTIC_CUT))
    depth, dust, stars, seeing, sources = smooth_maps(geometry, 5, rng).T
    stars = stars / 2 + 6 * (1 - np.abs(geometry.positions[:, 2]))
    signal = LogNormalField.of(geometry, default_spectrum(geometry))(rng)
    selection = 1 + 0.05 * depth - 0.025 * depth**2 - 0.04 * dust + 0.03 * stars
    selection /= selection.mean()
    counts = rng.poisson(DENSITY * selection * (1 + signal)).astype(float)
    counts[rng.choice(len(counts), HOT_PIXELS, replace=False)] = HOT_COUNT
    templates = {
        "DEPTH": 24 + 0.2 * depth,
        "DUST": 0.04 + 0.008 * dust,
        "STARS": 1000 + 250 * stars,
        "SEEING": 1.1 + 0.1 * seeing,
        "SOURCES": 5000 * (1 + 0.03 * sources + 0.5 * signal + 0.05 * rng.standard_normal(len(signal))),
    }
    lensing = 0.1 * signal + 0.01 * rng.standard_normal(len(signal))
    return ExampleSurvey(geometry, counts, templates, lensing, selection)
