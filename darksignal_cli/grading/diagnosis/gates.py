"""Withholding a PASS from a weighted map that still has a step or a bad tail.

The audit's other tests follow the templates smoothly, so they miss both.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from darksignal_cli.core.results import HIDDEN, Estimate, Verdict
from darksignal_cli.geometry.bands import Band, band_means
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.diagnosis.diagnose import Fitted
from darksignal_cli.grading.diagnosis.masking import with_mean_in
from darksignal_cli.grading.diagnosis.steps import find_steps
from darksignal_cli.grading.diagnosis.tails import find_tails
from darksignal_cli.grading.gates import GateResult, Gates
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.statistics.band_response import band_power

STEP, TAIL = "data.step", "data.bad_tail"
# A PASS must exclude `max_unproved_added_power`, and one sky gives a fault's power only to about a factor of two.
MARGIN = 0.5


def fault_gates(setup: SurveySetup, weights: Array, bands: Sequence[Band], limits: Gates) -> list[GateResult]:
    """An undecided gate for each band in which a significant fault adds false power that matters."""
    geometry, limit = setup.footprint.geometry, MARGIN * limits.max_unproved_added_power
    signal = band_means(geometry, bands, setup.recipe.spectrum.at(geometry.mode_scales))
    return [
        GateResult(
            "the data",
            f"the false power of {words}",
            band,
            HIDDEN if setup.blind else Estimate(share, share, share),
            "max",
            limit,
            Verdict.INCONCLUSIVE,
            id=name,
        )
        for name, words, power in _faults(Fitted(setup), weights, bands)
        for band, share in zip(bands, (power / signal).tolist(), strict=True)
        if share > limit
    ]


def _faults(fitted: Fitted, weights: Array, bands: Sequence[Band]) -> Iterator[tuple[str, str, Array]]:
    footprint, span, outliers = fitted.survey.footprint, fitted.survey.footprint.span, fitted.outliers.rows
    contrast = span.centre(with_mean_in((1 + fitted.survey.values) * weights, outliers, footprint.coverage))

    def power(values: Array) -> Array:
        return band_power(footprint, bands, [values])[:, 0, 0]

    for step in (each for each in find_steps(footprint, contrast, fitted.chance) if each.significant):
        side = step.size * span.centre(1.0 * step.side_of(footprint.geometry))
        untraced = side - span.project(side)
        contrast = contrast - untraced
        yield STEP, step.phrase(), power(untraced)
    trusted = np.isin(np.arange(len(footprint)), outliers, invert=True)
    for tail in find_tails(footprint, contrast, fitted.chance, trusted):
        # A clean tail holds its area's share of the power.
        share = span.coverage @ tail.rows
        excess = power(contrast * tail.rows) - power(contrast * ~tail.rows) * share / (1 - share)
        yield TAIL, f"the pixels with {tail.template} {tail.side} {tail.cut:.4g}", excess
