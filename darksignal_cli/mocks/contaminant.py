"""Mocks with objects that are not galaxies, such as stars.

With f of them for each galaxy, counts follow (1 + s) + f = (1 + f)(1 + s/(1 + f)). A weight can remove the first
factor, and leaves the signal diluted by the second.
"""

from dataclasses import replace

import numpy as np

from darksignal_cli.core.survey import Footprint, World
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.mocks.recipe import MockRecipe
from darksignal_cli.mocks.responses import stellar_columns

DEFAULT_SHARE = 0.05


def observe_with_contaminant(recipe: MockRecipe, signal: Array, share: float | None, rng: np.random.Generator) -> World:
    """`share` is the mean of f."""
    if not recipe.multiplicative:
        raise InputError("`contamination=additive` needs counts: on this map every contamination is already additive.")
    stars = (DEFAULT_SHARE if share is None else share) * _profile(recipe.footprint)
    diluted = recipe.observe(signal / (1 + stars), stars, rng)
    return replace(diluted, signal=signal, contamination=diluted.survey.values - signal - diluted.noise)


def _profile(footprint: Footprint) -> Array:
    """The first template with STAR in its name, or else the first of all, made positive with a mean of one."""
    template = footprint.templates[:, min(stellar_columns(footprint), default=0)]
    density = template - min(template.min(), 0)
    return density / np.average(density, weights=footprint.coverage)
