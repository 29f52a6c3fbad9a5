"""Ceilings that read the truth. They run on simulations only, and get no verdict."""

from darksignal_cli.core.corrector import corrector
from darksignal_cli.core.survey import Footprint, World
from darksignal_cli.geometry.base import Array


@corrector(oracle=True)
def oracle(world: World, target: Footprint, *, seed: int) -> Array:
    """ORACLE: the true contamination."""
    return world.ideal_prediction


@corrector(oracle=True)
def oracle_linear(world: World, target: Footprint, *, seed: int) -> Array:
    """ORACLE: the best linear fit of the templates to the true contamination."""
    return world.survey.footprint.span.predict(world.ideal_prediction, target.templates)
