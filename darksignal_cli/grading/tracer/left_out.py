"""Contamination that a template traces, where the template was left out of the fit because it also holds signal."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from darksignal_cli.core.survey import Survey
from darksignal_cli.geometry.bands import Band, band_means, cross_power, weighted_modes
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.gates import PASS_ERROR

# γ is one figure for all scales, from a tracer whose redshifts differ from the template's. It is allowed this factor.
SHARE_MARGIN = 1.5


def contamination_left(
    survey: Survey, weights: Array, template: Array, share: float, signal_power: Array, bands: Sequence[Band]
) -> tuple[Array, Array]:
    """By band, the false power that follows `template`, over the signal's, and whether it is significant.

    Let t be the template less its fit to the survey's, and d the weighted map. If t holds γ = `share` times the signal,
    with or without its shot noise, ⟨t, d⟩ lies between 0 and γ·⟨d, d⟩. Any excess x is contamination, with the
    power x²/⟨t, t⟩.
    """
    geometry, corrected = survey.geometry, (1 + survey.values) * weights - 1
    own = template - survey.footprint.span.project(template)
    modes = weighted_modes(geometry, survey.coverage, [own, corrected], bands[-1].high)
    (of_template, shared), (_, of_map) = np.moveaxis(cross_power(geometry, bands, modes), 0, -1)
    ends = np.sort([np.zeros_like(of_map), SHARE_MARGIN * share * of_map], axis=0)
    excess = shared - np.clip(shared, *ends)
    error = np.sqrt(of_template * (of_map - excess**2 / of_template) / [band.modes for band in bands])
    power = excess**2 / of_template / band_means(geometry, bands, signal_power)
    return power, np.abs(excess) > -ndtri(PASS_ERROR / 2) * error
