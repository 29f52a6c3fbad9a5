"""Ranges of scale, and the cross-power of maps within them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Geometry, Index

# Roughly the scales of f_NL and the dipole, the turnover of the spectrum, and the resolution of common templates.
GATE_EDGES = (10, 30, 128)
# These many modes measure a band's power to √(2/30), or 26%. With fewer, one sky decides nothing.
MIN_MODES = 30


@dataclass(frozen=True)
class Band:
    """The scales low ≤ scale < high, and the number of modes that the footprint sees there."""

    low: int
    high: int
    modes: float
    label: str

    def overlaps(self, other: "Band") -> bool:
        return self.low < other.high and other.low < self.high


def gate_bands(geometry: Geometry, lmin: int | None = None, lmax: int | None = None) -> tuple[Band, ...]:
    """The broad bands in which verdicts are decided, over lmin ≤ scale ≤ lmax."""
    if lmin is not None and lmin < geometry.min_scale:
        raise InputError(f"No gate covers scales below {geometry.min_scale}, so `lmin` cannot be {lmin}.")
    low = lmin or geometry.min_scale
    high = min(geometry.max_scale, geometry.max_scale if lmax is None else lmax) + 1
    # An edge on the last scale itself would leave a band one multipole wide.
    edges = [low, *(edge for edge in GATE_EDGES if low < edge < high - 1), high]
    bands = merged_bands(geometry, edges, MIN_MODES) if low < high else ()
    if not bands or bands[0].modes < MIN_MODES:
        raise InputError(
            f"The footprint holds fewer than {MIN_MODES} modes in {low} ≤ {geometry.scale_name} ≤ {high - 1}, "
            f"and resolves scales up to {geometry.max_scale}. Widen `lmin` and `lmax`, or use more pixels."
        )
    return bands


def log_bands(geometry: Geometry, count: int = 12, min_modes: float = 4) -> tuple[Band, ...]:
    """`count` bands, as nearly logarithmic as whole-number edges allow. Any with too few modes are merged."""
    edges, stop = [geometry.min_scale], geometry.max_scale + 1
    while edges[-1] < stop:
        remaining = count + 1 - len(edges)
        edges.append(max(edges[-1] + 1, round(edges[-1] * (stop / edges[-1]) ** (1 / remaining))))
    return merged_bands(geometry, edges, min_modes)


def merged_bands(geometry: Geometry, edges: Sequence[int], min_modes: float) -> tuple[Band, ...]:
    """Bands between `edges`, each merged upward until it holds `min_modes`; a thin last one joins the previous."""

    def modes(low: int, high: int) -> float:
        start, stop = np.searchsorted(geometry.mode_scales, [low, high])
        return float((stop - start) * geometry.sky_fraction)

    kept = [edges[0]]
    for edge in edges[1:-1]:
        if modes(kept[-1], edge) >= min_modes and modes(edge, edges[-1]) >= min_modes:
            kept.append(edge)
    return tuple(
        Band(low, high, modes(low, high), f"{low} ≤ {geometry.scale_name} < {high}")
        for low, high in pairwise([*kept, edges[-1]])
    )


def band_slices(geometry: Geometry, bands: Sequence[Band]) -> Index:
    """The (start, stop) of each band among the geometry's modes."""
    return np.searchsorted(geometry.mode_scales, [(band.low, band.high) for band in bands])


def band_means(geometry: Geometry, bands: Sequence[Band], per_mode: Array) -> Array:
    """The mean in each band of something tabulated on the modes, which are its last axis."""
    return np.stack([per_mode[..., start:stop].mean(axis=-1) for start, stop in band_slices(geometry, bands)], axis=-1)


def weighted_modes(
    geometry: Geometry, coverage: Array, maps: Sequence[Array] | Array, below: int | None = None
) -> Array:
    """Modes of maps less their weighted mean, times coverage, scaled so that their square estimates power.

    a = modes[W·(δ − δ̄)] / √⟨W²⟩, with the mean of W² over the whole sky: the pseudo-a_ℓm of Hivon et al. 2002.
    The axes are (map, mode).
    """
    stack = np.array(maps, dtype=float, order="C")
    stack -= (stack @ coverage / coverage.sum())[:, None]
    stack *= coverage
    modes = geometry.modes(stack, below)
    modes /= np.sqrt(geometry.sky_fraction * (coverage @ coverage) / len(coverage))
    return modes


def modes_adjoint(geometry: Geometry, coverage: Array, modes: Array) -> Array:
    """The map u for which u·x = modes·`weighted_modes`(x), for any map x. `modes` may stop at the end of any scale."""
    scale = geometry.pixel_area / np.sqrt(geometry.sky_fraction * np.mean(coverage**2))
    weighted = scale * coverage * geometry.maps_from(modes[None])[0]
    return weighted - coverage * (weighted.sum() / coverage.sum())


def cross_power(geometry: Geometry, bands: Sequence[Band], modes: Array) -> Array:
    """Mean pseudo-power of every pair of rows in each band, with shape (bands, rows, rows).

    C_b^{ij} = Σ aⁱ·aʲ / n_b over the band's n_b modes. `modes` has axes (map, mode).
    """
    pieces = (modes[:, start:stop] for start, stop in band_slices(geometry, bands))
    return np.array([piece @ piece.T / piece.shape[1] for piece in pieces])
