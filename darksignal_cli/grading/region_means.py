"""The signal that is lost by forcing each region to its own mean density."""

from dataclasses import dataclass

import numpy as np

from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.results import Estimate
from darksignal_cli.core.seeds import stream
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.geometry.bands import Band, log_bands
from darksignal_cli.grading.regions import undivided
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.mocks.matched_recipe import Assumptions
from darksignal_cli.statistics.band_response import band_power
from darksignal_cli.statistics.jackknife import Jackknife, leave_one_out

MOCKS = 64
LARGEST_BANDS = 4


@dataclass(frozen=True)
class NormalisationCost:
    """Against one mean for the whole footprint."""

    band: Band
    transfer: Estimate
    power_kept: Estimate


def normalisation_cost(inputs: Inputs, assume: Assumptions | None, seed: int) -> tuple[NormalisationCost, ...]:
    """By band: ⟨s, s′⟩/⟨s, s⟩ and ⟨s′, s′⟩/⟨s, s⟩, where s′ is a mock signal s less its mean in each region."""
    if len(inputs.regions) < 2:
        return ()
    recipe, footprint, powers = SurveySetup.of(undivided(inputs), assume, seed).recipe, inputs.footprint, []
    bands = log_bands(footprint.geometry)[:LARGEST_BANDS]
    with one_thread():
        for index in range(MOCKS):
            signal = recipe.draw_signal(stream(seed, "normalisation", index))
            kept = signal.copy()
            for rows in inputs.regions.values():
                kept[rows] -= np.average(signal[rows], weights=footprint.coverage[rows])
            powers.append(band_power(footprint, bands, [signal, kept]))
    power = leave_one_out(powers)
    ratios = (Jackknife(power[..., row, 1] / power[..., 0, 0]).estimates() for row in (0, 1))
    return tuple(map(NormalisationCost, bands, *ratios))
