"""The transfer function T(k) = Re⟨ŝ s*⟩ / ⟨|s|²⟩."""

from collections.abc import Sequence

from darksignal_cli.core.survey import World
from darksignal_cli.geometry.bands import Band
from darksignal_cli.geometry.base import Array
from darksignal_cli.statistics.band_response import band_power

SMALL_SCALES_FROM = 6


def scale_transfer(world: World, corrected: Array, bands: Sequence[Band]) -> Array:
    """T_b = C_b[corrected, signal] / C_b[signal, signal], as the DarkSignal paper defines it."""
    power = band_power(world.survey.footprint, bands, [world.signal, corrected])
    return power[:, 0, 1] / power[:, 0, 0]
