"""The signal that is lost by forcing each region to its own mean density."""

from dataclasses import dataclass

import numpy as np

from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.results import Estimate
from darksignal_cli.core.seeds import stream
from darksignal_cli.experiments.regions.split import undivided
from darksignal_cli.experiments.runner import one_thread
from darksignal_cli.experiments.scene import Scene
from darksignal_cli.geometry.bands import Band, log_bands
from darksignal_cli.metrics.band_response import band_power
from darksignal_cli.metrics.jackknife import Jackknife, leave_one_out
from darksignal_cli.simulation.matched_sky import Assumptions

MOCKS = 64
LARGEST_BANDS = 4


@dataclass(frozen=True)
class NormalisationCost:
    """Against one mean for the whole footprint."""

    band: Band
    transfer: Estimate
    power_kept: Estimate


def normalisation_cost(inputs: Inputs, assume: Assumptions | None, seed: int) -> tuple[NormalisationCost, ...]:
    if len(inputs.regions) < 2:
        return ()
    sky, footprint, powers = Scene.of(undivided(inputs), assume, seed).sky, inputs.footprint, []
    bands = log_bands(footprint.geometry)[:LARGEST_BANDS]
    with one_thread():
        for index in range(MOCKS):
            signal = sky.draw_signal(stream(seed, "normalisation", index))
            kept = signal.copy()
            for rows in inputs.regions.values():
                kept[rows] -= np.average(signal[rows], weights=footprint.weights[rows])
            powers.append(band_power(footprint, bands, [signal, kept]))
    power = leave_one_out(powers)
    ratios = (Jackknife(power[..., row, 1] / power[..., 0, 0]).estimates() for row in (0, 1))
    return tuple(map(NormalisationCost, bands, *ratios))
