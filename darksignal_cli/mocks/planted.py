"""Planting a true pattern in a map that has already been observed."""

from dataclasses import replace

import numpy as np

from darksignal_cli.core.survey import Survey
from darksignal_cli.geometry.base import Array


def modulated(survey: Survey, pattern: Array | float) -> Survey:
    """Counts times 1 + pattern, or an additive map plus it, against its own new mean.

    The shot noise stays the same draw, so it cancels between a map with the pattern and one without.
    """
    values = (1 + survey.values) * (1 + pattern) - 1 if survey.multiplicative else survey.values + pattern
    mean = np.average(values, weights=survey.coverage)
    return replace(survey, values=(values - mean) / (1 + mean if survey.multiplicative else 1))
