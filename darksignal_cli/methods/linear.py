"""The two reference correctors."""

import numpy as np

from darksignal_cli.core.corrector import corrector
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.geometry.base import Array


def none(train: Survey, target: Footprint, *, seed: int) -> Array:
    """No correction."""
    return np.zeros(len(target))


@corrector(least_squares=True)
def linear(train: Survey, target: Footprint, *, seed: int) -> Array:
    """Coverage-weighted least squares on the templates.

    It minimises Σ W·(δ − a − t·β)² for the coverage W and the templates t.
    """
    return train.footprint.span.predict(train.values, target.templates)
