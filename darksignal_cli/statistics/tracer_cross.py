"""Cross-power with a tracer, and how far chance alone moves it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import stdtrit

from darksignal_cli.geometry.bands import Band, band_means, band_slices, merged_bands, weighted_modes
from darksignal_cli.geometry.base import Array, Geometry

# A measured spectrum is averaged over bands of this relative width, and of at least this many modes.
SMOOTHING_WIDTH = 0.25
SMOOTHING_MODES = 16
# The tracer's variance is measured in patches that each hold about this many of a band's modes.
PATCH_MODES = 20
MAX_PATCHES = 200
# Enough parts of the footprint to measure a scatter between them, and each far larger than a cloud or a hole.
PARTS = 64


def smooth_power(geometry: Geometry, modes: Array) -> Array:
    """The power of one map at each of its modes, interpolated in logarithms between narrow bands."""
    steps = np.log(geometry.max_scale + 1) / np.log1p(SMOOTHING_WIDTH)
    edges = np.unique(np.geomspace(1, geometry.max_scale + 1, round(steps) + 1).round()).astype(int)
    bands = merged_bands(geometry, edges.tolist(), SMOOTHING_MODES)
    centres, power = band_means(geometry, bands, np.array([geometry.mode_scales, modes**2]))
    return np.exp(np.interp(np.log1p(geometry.mode_scales), np.log1p(centres), np.log(power + 1e-300)))


def joint_slopes(geometry: Geometry, modes: Array, target: Array) -> Array:
    """The largest slope that a corrector might give each template, in a joint fit to the map whose modes are `target`.

    A fit may weight all modes alike, or whiten them, or give the smallest scales a slope of their own, which counts
    here where it is 3σ from zero. `modes` has axes (template, mode).
    """
    plain = inverse_gram(modes @ modes.T) @ (modes @ target)
    weighted = modes / np.maximum(smooth_power(geometry, target - plain @ modes), 1e-20 * np.mean(target**2) + 1e-200)
    whitened = inverse_gram(weighted @ modes.T) @ (weighted @ target)
    start = np.searchsorted(geometry.mode_scales, geometry.max_scale / 2, "right")
    small, inverse = modes[:, start:], inverse_gram(modes[:, start:] @ modes[:, start:].T)
    fine = inverse @ (small @ target[start:])
    error = np.std(target[start:] - fine @ small) * np.sqrt(np.abs(np.diag(inverse)) / geometry.sky_fraction)
    slopes = np.array([plain, whitened, fine * (np.abs(fine) > 3 * error)])
    return slopes[np.abs(slopes).argmax(axis=0), np.arange(len(modes))]


def inverse_gram(gram: Array) -> Array:
    """The pseudo-inverse, whatever the units of its rows."""
    norms = np.sqrt(np.maximum(np.diag(gram), 1e-300))
    return np.linalg.pinv(gram / norms / norms[:, None], 1e-10, hermitian=True) / norms / norms[:, None]


@dataclass(frozen=True, eq=False)
class TracerCross:
    """X_b(x) = Σ_{m ∈ b} x_m·κ_m, over the pseudo-modes of a map x and the tracer κ, each times the joint `mask`.

    X is linear in κ: X_b(x) = Σ_ℓm g_ℓm·κ_ℓm, where g is x masked, cut to the band, and masked again. Over tracers that
    know nothing of x, and have the measured spectrum C_ℓ, its covariance is therefore Σ_ℓm g_ℓm·g′_ℓm·C_ℓ. That is what
    infinitely many drawn tracers would give, so it holds for any x, however steep its spectrum or long its tails.
    """

    geometry: Geometry
    mask: Array
    bands: Sequence[Band]
    tracer: Array
    """Its modes."""
    foregrounds: Array | None = None
    """The modes of maps that are projected out of every x, band by band, with axes (map, mode)."""

    @classmethod
    def of(cls, geometry: Geometry, mask: Array, bands: Sequence[Band], tracer: Array) -> Self:
        return cls(geometry, mask, bands, weighted_modes(geometry, mask, [tracer])[0])

    def without(self, foregrounds: Array) -> Self:
        """The same, blind to whatever follows these maps, which have axes (map, pixel)."""
        modes = self.modes(foregrounds)
        modes /= np.linalg.norm(modes, axis=1, keepdims=True) + 1e-300
        return replace(self, foregrounds=modes if self.foregrounds is None else np.vstack([self.foregrounds, modes]))

    def modes(self, maps: Sequence[Array] | Array) -> Array:
        return weighted_modes(self.geometry, self.mask, maps)

    def sums(self, modes: Array) -> Array:
        """X_b of the map with these modes, by band."""
        return self._by_band(modes) @ self.tracer

    def scatter(self, modes: Array) -> Array:
        """G, with axes (band, mode), such that chance gives X_a(x) and X_b(y) the covariance G(x)_a · G(y)_b."""
        in_bands = self.geometry.maps_from(self._by_band(modes)) * self._local_amplitude
        again = self.modes(in_bands)
        # The mask spreads a little past the last scale analysed. Parseval's theorem says how much.
        centred = in_bands - np.average(in_bands, 1, self.mask)[:, None]
        whole = np.average(centred**2, 1, self.mask**2) * self.geometry.pixel_area * len(self.mask)
        beyond = np.maximum(whole / self.geometry.sky_fraction - np.sum(again**2, axis=1), 0) * self.tracer_power[-1]
        return again * np.sqrt(self.tracer_power * (1 + beyond / (again**2 @ self.tracer_power + 1e-300))[:, None])

    def unevenness(self, modes: Array) -> Array:
        """Like `scatter`, but measured: each part of the footprint's term in X_b, less its share by area.

        Signal is spread over the whole footprint, and a flaw in the tracer is not. A correlation that one part
        supplies is only 1σ by this measure, however large it is.
        """
        part = self.geometry.blocks(PARTS)
        products = self.geometry.maps_from(self._by_band(modes)) * self._tracer_in_bands * self.geometry.pixel_area
        terms, area = np.array([np.bincount(part, each) for each in products]), np.bincount(part, self.mask**2)
        return terms - np.outer(terms.sum(axis=1), area / area.sum())

    def degrees_of_freedom(self, scatter: Array) -> float:
        """Of the variance |scatter|², which rests on the measured C_ℓ of the multipoles that it draws on.

        It is (Σ V_ℓ)² / Σ V_ℓ²/ν_ℓ, for ν_ℓ modes seen at each ℓ (Satterthwaite 1946).
        """
        ell = self.geometry.mode_scales.astype(int)
        shares = np.bincount(ell, scatter**2) / (scatter @ scatter + 1e-300)
        seen = np.bincount(ell) * self.geometry.sky_fraction
        return max(1 / (np.sum(shares**2 / seen) + 1e-12), SMOOTHING_MODES)

    @cached_property
    def tracer_power(self) -> Array:
        return smooth_power(self.geometry, self.tracer)

    @cached_property
    def _tracer_in_bands(self) -> Array:
        return self.geometry.maps_from(self._by_band(self.tracer))

    @cached_property
    def _local_amplitude(self) -> Array:
        """The tracer's rms about each pixel over its rms everywhere, with axes (band, pixel).

        A real tracer is noisier in some parts of the sky, and those may be where a template has its structure. The
        patches' departures from 1 are shrunk by the share that chance explains (James & Stein 1961).
        """
        amplitudes = []
        for band, values in zip(self.bands, self._tracer_in_bands, strict=True):
            patch = self.geometry.blocks(int(np.clip(band.modes / PATCH_MODES, 1, MAX_PATCHES)))
            area, power = (np.bincount(patch, self.mask**2 * each) for each in (self.mask**2, values**2))
            share, seen = area / area.sum(), area > 0
            excess = np.divide(power / power.sum(), share, out=np.ones_like(share), where=seen) - 1
            chance = 2 / np.maximum(share * band.modes, 1e-300)
            real = max(share @ excess**2 - 2 * np.count_nonzero(seen) / band.modes, 0.0)
            amplitudes.append(np.sqrt(1 + excess * real / (real + chance))[patch])
        return np.array(amplitudes)

    def _by_band(self, modes: Array) -> Array:
        """One row for each band, that is zero outside it."""
        rows = np.zeros((len(self.bands), len(modes)))
        for row, (start, stop) in zip(rows, band_slices(self.geometry, self.bands), strict=True):
            row[start:stop] = modes[start:stop]
            if self.foregrounds is not None:
                columns = self.foregrounds[:, start:stop].T
                row[start:stop] -= columns @ np.linalg.lstsq(columns, modes[start:stop])[0]
        return rows


@dataclass(frozen=True)
class Ratio:
    """N/D, where `covariance` is that of (N, D)."""

    numerator: float
    denominator: float
    covariance: Array
    degrees_of_freedom: float

    @property
    def value(self) -> float:
        return self.numerator / self.denominator if self.denominator else np.nan

    def limits(self, error: float) -> tuple[float, float]:
        """The e for which N − e·D is consistent with zero (Fieller 1954), with this chance of error on each side.

        Unlike a propagated error, it holds where D is noisy, or shares its noise with N. It is unbounded where D itself
        is consistent with zero.
        """
        sigmas = stdtrit(self.degrees_of_freedom, error)
        pair = np.array([self.numerator, self.denominator])
        (c, b), (_, a) = np.outer(pair, pair) - sigmas**2 * self.covariance
        if a <= 0:
            return -np.inf, np.inf
        root = np.sqrt(max(b**2 - a * c, 0.0))
        return float((b - root) / a), float((b + root) / a)
