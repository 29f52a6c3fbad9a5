"""What a correction leaves of events and of clustering on a flat grid, as (corrected, true) pairs of sums."""

import numpy as np
import scipy

from darksignal_cli.core.survey import World
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.geometry.flat import Flat

APERTURE_RADIUS = 3.0
# Starting at one pixel leaves out white noise.
PAIR_SEPARATIONS = (1.0, 8.0)


def aperture_flux(world: World, corrected: Array, events: Index) -> Array:
    """The flux above the map's mean within `APERTURE_RADIUS` pixels of the events."""
    geometry, span = world.survey.geometry, world.survey.footprint.span
    distance = scipy.spatial.KDTree(geometry.positions[events], boxsize=geometry.period).query(geometry.positions)[0]
    inside = distance <= APERTURE_RADIUS
    return np.array([span.centre(each)[inside].sum() for each in (corrected, world.signal)])


def pair_products(world: World, corrected: Array) -> Array:
    """The coverage-weighted two-point sum over all pairs of pixels within `PAIR_SEPARATIONS`."""
    geometry, span = world.survey.geometry, world.survey.footprint.span
    assert isinstance(geometry, Flat)
    low, high = PAIR_SEPARATIONS
    box = geometry.period or tuple(length + 2 * int(high) for length in geometry.shape)
    lags = np.hypot(*np.meshgrid(*(np.round(np.fft.fftfreq(length) * length) for length in box), indexing="ij"))
    images = [geometry.image(span.coverage * span.centre(each), 0.0) for each in (corrected, world.signal)]
    correlation = np.fft.irfft2(np.abs(np.fft.rfft2(images, box)) ** 2, box)
    return correlation[:, (low <= lags) & (lags <= high)].sum(axis=1)
