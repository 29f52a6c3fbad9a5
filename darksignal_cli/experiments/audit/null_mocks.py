"""What the data tier expects of sound weights. It depends on the data, and on no particular weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from darksignal_cli.core.corrector import Correction, apply_prediction
from darksignal_cli.core.seeds import stream
from darksignal_cli.core.survey import Survey
from darksignal_cli.experiments.audit.trends import Gamma, TrendBins, TrendNull
from darksignal_cli.experiments.runner import Runner
from darksignal_cli.experiments.scene import DEFAULT_METHOD, Scene
from darksignal_cli.geometry.bands import Band, band_means
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.method import Method
from darksignal_cli.metrics.band_response import BandResponse, band_power
from darksignal_cli.metrics.jackknife import Sums, leave_one_out

# Mocks with perfect weights need no fit. Fewer than the lower limits would leave the tails unknown.
PERFECT_MOCKS = (100, 400)
FITTED_MOCKS = (32, 64)
MOCKS_PER_TASK = 8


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
    reference_transfer: Array
    reference_transfer_error: Array
    linear_transfer: Array
    reference_added_excess: Array
    """What the reference adds beyond linear regression, or may miss if that is more.

    Contamination no stronger than the noise in a linear fit is invisible to any test of this sky.
    """
    reference_error: tuple[Gamma, ...]
    """In each band, the power by which the reference differs from perfect weights, over the signal's."""

    @classmethod
    def draw(cls, scene: Scene, bands: Sequence[Band], mocks: int, runner: Runner) -> Self:
        assert scene.survey is not None and scene.fitted_response is not None
        footprint, sky, geometry = scene.footprint, scene.sky, scene.footprint.geometry
        bins = TrendBins.of(footprint)
        total, fitted = int(np.clip(mocks, *PERFECT_MOCKS)), int(np.clip(mocks, *FITTED_MOCKS))
        batches = [range(start, min(start + MOCKS_PER_TASK, total)) for start in range(0, total, MOCKS_PER_TASK)]
        pool = runner.share((scene.prepared(), bands, bins, fitted), DEFAULT_METHOD)
        trials = [trial for batch in pool.map(_trials, batches, "Null mocks") for trial in batch]

        trends = TrendNull.of(bins, np.array([trial["perfect"] for trial in trials]))
        powers = np.array([trial["power"] for trial in trials[:fitted]])
        own, linear = BandResponse.of(leave_one_out(powers), 2), BandResponse.of(leave_one_out(powers), 3)
        signal = band_means(geometry, bands, sky.spectrum.at(geometry.mode_scales))
        noise = sky.noise * footprint.noise_power
        difference = np.array([-1, -1, 1, 0])
        return cls(
            scene.survey,
            bands,
            apply_prediction(scene.survey, scene.fitted_response),
            trends,
            Gamma.of(np.array([trends.chi_squared(trial["fitted"]).sum() for trial in trials[:fitted]])),
            fitted,
            signal,
            sky.spectrum.at(geometry.mode_scales) + noise,
            own.transfer.value,
            (own.transfer - linear.transfer).error,
            linear.transfer.value,
            np.maximum(own.added_power.value - linear.added_power.value, linear.added_power.value),
            tuple(map(Gamma.of, (powers @ difference @ difference / signal).T)),
        )


def _trials(shared: tuple[Scene, Sequence[Band], TrendBins, int], indices: range) -> list[Sums]:
    scene, bands, bins, fitted = shared
    trials: list[Sums] = []
    for index in indices:
        rng = stream(scene.seed, "null", index)
        world = scene.sky.observe(scene.sky.draw_signal(rng), scene.fitted_response, rng)
        clean = world.signal + world.noise
        trial = {"perfect": bins.means(clean)}
        if index < fitted:
            corrected = Method(DEFAULT_METHOD).correct(world, index).corrected
            # The baseline is what linear regression does to the same sky with nothing to remove.
            baseline = Method("linear").correct(replace(world.survey, values=clean), index).corrected
            power = band_power(scene.footprint, bands, [world.signal, world.noise, corrected, baseline])
            trial |= {"fitted": bins.means(corrected), "power": power}
        trials.append(trial)
    return trials
