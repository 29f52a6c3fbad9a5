"""The two-point correlation function, from the same modes as the band powers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.base import Array, Index

# Closer pairs depend on scales that the modes do not resolve.
CLOSEST_PIXELS = 2.5
# A ring that the footprint can hardly ever fit measures nothing.
MIN_PAIR_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Separations:
    """Rings of separation: w = Σ W·W′·δ·δ′ / Σ W·W′ over the pairs of pixels in each."""

    low: Array
    high: Array
    kernel: Array
    starts: Index

    @classmethod
    def of(cls, footprint: Footprint, count: int = 12) -> Self:
        geometry, coverage = footprint.geometry, footprint.coverage
        pixel = np.sqrt(geometry.pixel_area)
        edges = pixel * np.geomspace(CLOSEST_PIXELS, max(np.sqrt(len(footprint)) / 2, 2 * CLOSEST_PIXELS), count + 1)
        scales, starts = np.unique(geometry.mode_scales, return_index=True)
        # The coverage is scaled as `weighted_modes` scales a map.
        window = geometry.modes((coverage / np.sqrt(geometry.sky_fraction * np.mean(coverage**2)))[None])[0] ** 2
        kernel = geometry.ring_means(scales, edges)
        pairs = kernel @ np.add.reduceat(window, starts)
        kept = pairs > MIN_PAIR_SHARE * window.sum()
        return cls(edges[:-1][kept], edges[1:][kept], kernel[kept] / pairs[kept, None], starts)

    def correlation(self, modes: Array) -> Array:
        """From one map's `weighted_modes`.

        w(θ) = Σ_ℓ P̄_ℓ(θ) Σ_m a_ℓm² over the same sum for the coverage, where P̄_ℓ is averaged over the ring
        (Szapudi et al. 2001). `kernel` has axes (ring, scale).
        """
        return self.kernel @ np.add.reduceat(modes**2, self.starts)
