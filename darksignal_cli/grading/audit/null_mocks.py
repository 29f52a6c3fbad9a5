"""What the data tier expects of sound weights. It depends on the data, and on no particular weights."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from darksignal_cli.core.corrector import Correction, apply_prediction
from darksignal_cli.core.seeds import stream
from darksignal_cli.core.survey import Survey, World
from darksignal_cli.execution.runner import Runner, one_thread
from darksignal_cli.geometry.bands import Band, band_means, weighted_modes
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.audit.trends import Gamma, TrendBins, TrendNull
from darksignal_cli.grading.survey_setup import DEFAULT_METHOD, SurveySetup
from darksignal_cli.methods.method import Method
from darksignal_cli.statistics.band_response import BandResponse, band_power
from darksignal_cli.statistics.jackknife import Sums, leave_one_out

# Mocks with perfect weights need no fit. Fewer than the lower limits would leave the tails unknown.
PERFECT_MOCKS = (100, 400)
FITTED_MOCKS = (32, 64)
MOCKS_PER_TASK = 8
BASELINES = 64
CLEAN_SKIES = 64


@dataclass(frozen=True)
class OnDemand:
    """Arrays made one at a time, since together they could outgrow the memory."""

    make: Callable[[int], Array]
    count: int

    def __iter__(self) -> Iterator[Array]:
        return map(self.make, range(self.count))


@dataclass(frozen=True, eq=False)
class NullMocks:
    """The reference is the default corrector. Its mocks have the selection that it fits to the data."""

    survey: Survey
    bands: Sequence[Band]
    reference: Correction
    trends: TrendNull
    fitted_trends: Gamma
    """The total χ² of mocks that the reference corrected."""
    fitted_mocks: int
    signal_power: Array
    mode_power: Array
    """Signal plus noise, for every mode."""
    linear_transfer: Array
    linear_added_power: Array
    linear_errors: Array
    """The power of linear regression's chance fit to each mock, by band, over the signal's."""
    baselines: Iterable[Array]
    """The modes of the data, corrected for each response that they allow."""
    mean_baseline: Array
    """A map."""
    clean_skies: Iterable[Array]
    """The modes of a mock with perfect weights, and of the same less its linear fit."""

    @classmethod
    def draw(cls, setup: SurveySetup, bands: Sequence[Band], mocks: int, runner: Runner) -> Self:
        assert setup.survey is not None and setup.fitted_response is not None
        survey, footprint, recipe, geometry = setup.survey, setup.footprint, setup.recipe, setup.footprint.geometry
        bins = TrendBins.of(footprint)
        total, fitted = int(np.clip(mocks, *PERFECT_MOCKS)), int(np.clip(mocks, *FITTED_MOCKS))
        batches = [range(start, min(start + MOCKS_PER_TASK, total)) for start in range(0, total, MOCKS_PER_TASK)]
        pool = runner.share((setup.prepared(), bands, bins, fitted), DEFAULT_METHOD)
        trials = [trial for batch in pool.map(_trials, batches, "Null mocks") for trial in batch]

        def baseline(index: int) -> Array:
            return apply_prediction(survey, responses[index]).corrected

        def clean_sky(index: int) -> Array:
            world = _mock(setup, index)
            clean = world.signal + world.noise
            return weighted_modes(geometry, survey.coverage, [clean, clean - footprint.span.project(clean)])

        with one_thread():
            responses = list(setup.reference_fit.draws(BASELINES, stream(setup.seed, "responses")))
            mean_baseline = sum(OnDemand(baseline, BASELINES), np.zeros(len(survey))) / BASELINES
        trends = TrendNull.of(bins, np.array([trial["perfect"] for trial in trials]))
        powers = np.array([trial["power"] for trial in trials[:fitted]])
        signal_per_mode = recipe.spectrum.at(geometry.mode_scales)
        signal = band_means(geometry, bands, signal_per_mode)
        linear, difference = BandResponse.of(leave_one_out(powers)), np.array([-1, -1, 1])
        return cls(
            survey,
            bands,
            apply_prediction(survey, setup.fitted_response),
            trends,
            Gamma.of(np.array([trends.chi_squared(trial["fitted"]).sum() for trial in trials[:fitted]])),
            fitted,
            signal,
            signal_per_mode + recipe.noise * footprint.noise_power,
            linear.transfer.value,
            linear.added_power.value,
            powers @ difference @ difference / signal,
            OnDemand(lambda index: weighted_modes(geometry, survey.coverage, [baseline(index)])[0], BASELINES),
            mean_baseline,
            OnDemand(clean_sky, CLEAN_SKIES),
        )


def _mock(setup: SurveySetup, index: int) -> World:
    rng = stream(setup.seed, "null", index)
    return setup.recipe.observe(setup.recipe.draw_signal(rng), setup.fitted_response, rng)


def _trials(shared: tuple[SurveySetup, Sequence[Band], TrendBins, int], indices: range) -> list[Sums]:
    setup, bands, bins, fitted = shared
    trials: list[Sums] = []
    for index in indices:
        world = _mock(setup, index)
        clean = world.signal + world.noise
        trial = {"perfect": bins.means(clean)}
        if index < fitted:
            by_linear = Method("linear").correct(replace(world.survey, values=clean), index).corrected
            trial |= {
                "fitted": bins.means(Method(DEFAULT_METHOD).correct(world, index).corrected),
                "power": band_power(setup.footprint, bands, [world.signal, world.noise, by_linear]),
            }
        trials.append(trial)
    return trials
