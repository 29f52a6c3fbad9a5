"""Telling a fit that failed from one that worked, on the map that it was fitted to."""

import numpy as np

from darksignal_cli.core.corrector import Correction
from darksignal_cli.core.survey import Survey

# Sound fits lower the variance. Cross-fitted ones with nothing to remove raise it by a few per cent.
MAX_VARIANCE_RATIO = 1.1
# Pixels weighted up by more than DESI allows must really be short of galaxies. The fit has failed there if they end
# with half as many again as the rest, and if that excess is a twentieth of the map's variance.
HIGH_WEIGHT, MAX_OVERSHOOT, HARMFUL_SHARE = 2.0, 0.5, 0.05


def failure(survey: Survey, correction: Correction) -> str | None:
    """Why the correction leaves the map worse than it found it, if it does.

    Even true weights w raise the shot noise N by ⟨w⟩ − 1, so that much is allowed. Where N is not known, the whole
    variance stands in for it.
    """
    span, weights = survey.footprint.span, correction.weights
    before, after = span.variance(survey.values), span.variance(correction.corrected)
    allowed = before
    if weights is not None:
        noise = float(span.coverage @ (1 / (survey.density * survey.coverage))) if survey.density else before
        allowed += min(noise, before) * max(float(span.coverage @ weights) - 1, 0)
    if after > MAX_VARIANCE_RATIO * allowed:
        return f"it raises the map's variance to {after / before:.0%}"
    if weights is None or not (high := weights > HIGH_WEIGHT).any():
        return None
    overshoot = np.average(correction.corrected[high], weights=survey.coverage[high])
    if overshoot > MAX_OVERSHOOT and span.coverage[high].sum() * overshoot**2 > HARMFUL_SHARE * before:
        return (
            f"it weights {high.sum():,} pixels up by as much as {weights.max():.3g}, and leaves them "
            f"{1 + overshoot:.1f} times as dense as the rest"
        )
    return None
