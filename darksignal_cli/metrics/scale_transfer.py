"""The transfer function T(k) = Re⟨ŝ s*⟩ / ⟨|s|²⟩."""

from collections.abc import Sequence

from darksignal_cli.core.survey import World
from darksignal_cli.geometry.bands import Band, merged_bands
from darksignal_cli.geometry.base import Array, Geometry
from darksignal_cli.metrics.band_response import band_power

BINS = 12
MIN_MODES = 4
SMALL_SCALES_FROM = 6


def transfer_bands(geometry: Geometry) -> tuple[Band, ...]:
    """Twelve bands, as nearly logarithmic as whole-number edges allow. Any with too few modes are merged."""
    edges, stop = [geometry.min_scale], geometry.max_scale + 1
    while edges[-1] < stop:
        remaining = BINS + 1 - len(edges)
        edges.append(max(edges[-1] + 1, round(edges[-1] * (stop / edges[-1]) ** (1 / remaining))))
    return merged_bands(geometry, edges, MIN_MODES)


def scale_transfer(world: World, corrected: Array, bands: Sequence[Band]) -> Array:
    power = band_power(world.survey.footprint, bands, [world.signal, corrected])
    return power[:, 0, 1] / power[:, 0, 0]
