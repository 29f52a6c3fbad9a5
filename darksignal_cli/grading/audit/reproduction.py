"""Whether a method, run on the data, gives the weights under audit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from darksignal_cli.core.seeds import child_seed
from darksignal_cli.execution.runner import Runner
from darksignal_cli.geometry.bands import Band, band_means
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.methods.method import Method
from darksignal_cli.statistics.band_response import band_power
from darksignal_cli.statistics.outliers import screened

REFITS = 4
# A difference that can move no band's transfer by more than this is rounding, or a solver's tolerance.
HARMLESS = 0.02
# A stochastic method's weights must lie about as far from its refits as these do from each other. The ratio is 1 for
# another seed of the same method, and 1/√2 for the mean of many seeds. A band of 30 modes scatters far more.
OVERALL_RATIO = (0.7, 1.4)
MAX_BAND_RATIO = 2.5


@dataclass(frozen=True)
class Reproduction:
    reproduced: bool
    difference: float
    """The rms difference from the refits."""
    seed_scatter: float
    """The rms difference between refits."""


def reproduce(
    setup: SurveySetup, method: Method, weights: Array, bands: Sequence[Band], runner: Runner
) -> Reproduction:
    """A team's own pipeline fits the map as it is, and `correct` leaves out any outliers that would swamp the fit."""
    assert setup.survey is not None
    found = _compare(setup, method, weights, bands, runner, False)
    if found.reproduced or screened(setup.survey) is setup.survey:
        return found
    return _compare(setup, method, weights, bands, runner, True)


def _compare(
    setup: SurveySetup, method: Method, weights: Array, bands: Sequence[Band], runner: Runner, without_outliers: bool
) -> Reproduction:
    footprint, geometry = setup.footprint, setup.footprint.geometry
    signal = band_means(geometry, bands, setup.recipe.spectrum.at(geometry.mode_scales))

    def distances(differences: list[Array]) -> tuple[Array, float]:
        by_band = np.sqrt(np.einsum("bii->ib", band_power(footprint, bands, differences)) / signal)
        return by_band, float(np.sqrt(np.mean([footprint.span.variance(each) for each in differences])))

    pool = runner.share((setup, method, without_outliers), method.name)
    refits = pool.map(_refit, [setup.seed], "Reproducing the weights")
    by_band, difference = distances([weights - refits[0]])
    if by_band.max() <= HARMLESS:
        return Reproduction(True, difference, 0.0)
    refits += pool.map(_refit, [child_seed(setup.seed, "refit", i) for i in range(REFITS - 1)], "Trying other seeds")
    by_band, difference = distances([weights - refit for refit in refits])
    own_by_band, scatter = distances([refits[i] - refits[i - 1] for i in range(REFITS)])
    alike = OVERALL_RATIO[0] * scatter <= difference <= OVERALL_RATIO[1] * scatter
    within = np.all(by_band.mean(axis=0) <= np.maximum(MAX_BAND_RATIO * own_by_band.mean(axis=0), HARMLESS))
    return Reproduction(bool(alike and within), difference, scatter)


def _refit(shared: tuple[SurveySetup, Method, bool], seed: int) -> Array:
    setup, method, without_outliers = shared
    assert setup.survey is not None
    weights = method.correct(screened(setup.survey) if without_outliers else setup.survey, seed).weights
    assert weights is not None
    return weights * np.average(1 / weights, weights=setup.survey.coverage)
