"""Whether the density's slope on each template changes with scale, beyond what the template's noise predicts.

Let template j be its true value, plus white noise of power nⱼ, plus γⱼ times the signal. If the density responds to the
true values with the slopes β, its cross-power with the templates in band b is

    ⟨t, δ⟩_b = G_b·β − n∘β + γ·S_b,

where G_b = ⟨t, tᵀ⟩_b and S_b is the signal's power. So noise and signal each add one regressor for each template: the
dual of that template in each band, (t·G_b⁻¹)ⱼ, times 1 or S_b. Noise can only pull a slope towards zero, and by no more
than the noise measured allows. Signal can move it either way. All templates are fitted together, since collinear
ones shift together, and so are curves and products of them, whose slopes differ between scales for a plainer reason.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import scipy

from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.geometry.bands import MIN_MODES, Band, band_slices, merged_bands, weighted_modes
from darksignal_cli.geometry.base import Array, Geometry, Index
from darksignal_cli.statistics.tracer_cross import inverse_gram, joint_slopes, smooth_power

# Bands are octaves, with at least this many modes for each template.
MODES_PER_TEMPLATE = 3
# The few large-scale modes limit the test, so smaller scales than this would add time and little else.
HIGHEST_SCALE = 512
# A template erases signal only through its slope, so only those that the density follows most are tested, and curved.
TESTED_TEMPLATES, CURVED_TEMPLATES = 16, 8
# A curve enters if it lowers χ² by this much. The best of 50 useless ones does so on one sky in 300.
CURVE_GAIN = 16.0
# The measured noise is allowed this factor, and a slope this many σ, in bounding what noise can do.
NOISE_MARGIN, SLOPE_MARGIN = 1.5, 2.0
# A template may have been smoothed, so its signal is sought down to the pixel, and down to two coarser octaves.
REACHES = 3
# A curve's mean derivative is a difference over this step, on about this many pixels.
STEP, SAMPLED_PIXELS = 0.05, 2000

_modes_by_footprint: WeakKeyDictionary[Footprint, Array] = WeakKeyDictionary()


def octave_bands(geometry: Geometry, templates: int) -> tuple[Band, ...]:
    highest = min(geometry.max_scale, HIGHEST_SCALE)
    edges = sorted({geometry.min_scale, *((highest >> i) + 1 for i in range(highest.bit_length() - 2))})
    return merged_bands(geometry, edges, max(MIN_MODES, MODES_PER_TEMPLATE * templates))


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """Of the density's whitened modes, with each template in units of its s.d.

    The rows of `gram` are the *steady* terms, which have one slope on all scales (the templates, then the curves); the
    noise regressors of the `tested` templates; their signal regressors, with axes (reach, template); and the data.
    """

    tested: Index
    largest_slopes: Array
    """That a corrector might give each of those."""
    slopes: Array
    errors: Array
    """Of a linear fit in each band alone, with axes (template, band), for every template."""
    gram: Array
    derivative: Array
    """The mean derivative of each steady term (columns) by each tested template."""

    @classmethod
    def of(cls, survey: Survey, bands: Sequence[Band], signal: Array) -> Self:
        """`signal` is S at each mode."""
        geometry, weight, count = survey.geometry, survey.footprint.precision, survey.templates.shape[1]
        data, linear = weighted_modes(geometry, weight, [survey.values])[0], _template_modes(survey.footprint)
        precision = _precision(geometry, bands, data, linear, np.ones_like(data))
        followed = np.abs(_fit(data, linear, precision)) * np.sqrt(linear**2 @ precision)
        tested = np.argsort(-followed, kind="stable")[:TESTED_TEMPLATES]
        curves, mean_derivative = _curves(_standardised(survey.templates[:, tested[:CURVED_TEMPLATES]]))
        used, below = slice(band_slices(geometry, bands)[-1, 1]), bands[-1].high
        steady = np.vstack([linear[:, used], *(weighted_modes(geometry, weight, [curve], below) for curve in curves)])
        derivative = np.eye(count, len(steady))[tested]
        derivative[:CURVED_TEMPLATES, count:] = mean_derivative
        # A masked sky has fewer independent modes than pseudo-modes.
        independent = geometry.sky_fraction * np.mean(weight**2) ** 2 / np.mean(weight**4)
        residual = data.copy()
        residual[used] -= _fit(data[used], steady, precision[used]) @ steady
        precision = _precision(geometry, bands, residual, linear, precision) * independent

        size, reaches = len(steady), min(REACHES, len(bands) - 1)
        gram = np.zeros((size + (1 + reaches) * len(tested) + 1,) * 2)
        slopes, errors = np.zeros((2, count, len(bands)))
        for b, (start, stop) in enumerate(band_slices(geometry, bands)):
            columns, weights = np.vstack([steady[:, start:stop], data[start:stop]]), precision[start:stop]
            own = (columns * weights) @ columns.T
            inverse = inverse_gram(own[:count, :count])
            slopes[:, b], errors[:, b] = inverse @ own[:count, -1], np.sqrt(np.abs(np.diag(inverse)))
            powers = [weights.sum(), *(weights @ signal[start:stop] * (b < len(bands) - r) for r in range(reaches))]
            # Each regressor, and the data, as a combination of this band's columns.
            mixing = np.zeros((size + 1, len(gram)))
            mixing[:size, :size], mixing[-1, -1] = np.eye(size), 1
            mixing[:count, size:-1] = np.hstack([power * inverse[:, tested] for power in powers])
            gram += mixing.T @ own @ mixing
        return cls(tested, joint_slopes(geometry, linear, data)[tested], slopes, errors, gram, derivative)

    def with_needed_curves(self) -> Self:
        """Curves are chosen one at a time with noise and signal left free, so that none stands in for either."""
        count, size = len(self.slopes), self.derivative.shape[1]
        free = [*range(count), *range(size, size + 2 * len(self.tested))]
        left = self.gram - self.gram[:, free] @ inverse_gram(self.gram[np.ix_(free, free)]) @ self.gram[free]
        kept, curves = list(range(count)), np.arange(count, size)
        while len(curves := curves[left[curves, curves] > 1e-8 * self.gram[curves, curves]]):
            gains = left[curves, -1] ** 2 / left[curves, curves]
            if gains.max() < CURVE_GAIN:
                break
            kept.append(best := curves[gains.argmax()])
            left = left - np.outer(left[best], left[best]) / left[best, best]
        rows = [*kept, *range(size, len(self.gram))]
        return replace(self, gram=self.gram[np.ix_(rows, rows)], derivative=self.derivative[:, kept])


@dataclass(frozen=True, eq=False)
class ScaleFit:
    """χ² = |target − design·x|² with the steady terms projected out, for x = (−n∘β, γ at each reach).

    A template is here its place among those tested.
    """

    design: Array
    target: Array
    noise_bounds: Array
    """The lowest and highest −n·β that noise allows, with axes (2, template)."""

    @classmethod
    def of(cls, equations: NormalEquations, noise_power: Array) -> Self:
        """`noise_power` is the measured white floor of every template, which bounds n."""
        gram, derivative = equations.gram, equations.derivative
        count, size = derivative.shape
        # The slopes that noise would have hidden, from a fit that leaves it free.
        covariance = inverse_gram(gram[: size + count, : size + count])[:size]
        true = derivative @ covariance @ gram[: size + count, -1]
        spread = np.sqrt(np.abs(np.sum(derivative @ covariance[:, :size] * derivative, axis=1)))
        reach = -NOISE_MARGIN * noise_power[equations.tested] * (true + SLOPE_MARGIN * np.outer([1, -1], spread))
        bounds = np.array([np.minimum(reach[0], 0), np.maximum(reach[1], 0)])

        steady_fit = inverse_gram(gram[:size, :size]) @ gram[:size, size:]
        reduced = gram[size:, size:] - gram[size:, :size] @ steady_fit
        norms = np.sqrt(np.maximum(np.diag(gram)[size:], 1e-300))
        strengths, directions = np.linalg.eigh(reduced / norms / norms[:, None])
        root = np.sqrt(np.maximum(strengths, 0))[:, None] * directions.T * norms
        return cls(root[:, :-1], root[:, -1], bounds)

    @property
    def reaches(self) -> int:
        return self.design.shape[1] // self.noise_bounds.shape[1] - 1

    def best(self, holding: Sequence[tuple[int, int]]) -> tuple[float, Array]:
        """χ², and γ for each (reach, template) that is allowed signal, with the noise at its best within its bounds."""
        count = self.noise_bounds.shape[1]
        free = self.design[:, [count * (1 + reach) + template for reach, template in holding]]
        norms, (low, high) = np.linalg.norm(free, axis=0) + 1e-300, self.noise_bounds
        # As shares of their ranges, the bounded unknowns are of one size.
        system = np.column_stack([self.design[:, :count] * (high - low), self.target - self.design[:, :count] @ low])
        gammas = np.linalg.lstsq(free / norms, system)[0] / norms[:, None]
        system -= free @ gammas
        shares = np.r_[-scipy.optimize.lsq_linear(system[:, :-1], system[:, -1], (0, 1), "bvls").x, 1]
        return float(np.sum((system @ shares) ** 2)), gammas @ shares


def _template_modes(footprint: Footprint) -> Array:
    """With axes (template, mode). They are kept, in single precision, for the other samples on this footprint."""
    if footprint not in _modes_by_footprint:
        geometry, weight = footprint.geometry, footprint.precision
        modes = [weighted_modes(geometry, weight, [_standardised(column)])[0] for column in footprint.templates.T]
        _modes_by_footprint[footprint] = np.array(modes, np.float32)
    return _modes_by_footprint[footprint].astype(float)


def _standardised(columns: Array) -> Array:
    centred = columns - columns.mean(axis=0)
    return centred / (centred.std(axis=0) + 1e-300)


def _curves(standard: Array) -> tuple[Iterator[Array], Array]:
    """Bends in each template and products of each pair, with their tails eased, and each one's mean derivatives.

    The derivatives have axes (template, term).
    """

    def terms(values: Array) -> Iterator[Array]:
        eased = np.arcsinh(values.T)
        for one, raw in zip(eased, values.T, strict=True):
            yield from (one, one**2, np.tanh(2 * raw))
        yield from (first * second for first, second in combinations(eased, 2))

    sample = standard[:: len(standard) // SAMPLED_PIXELS + 1]
    nudges = STEP * np.eye(standard.shape[1])
    up, down = ([np.mean(list(terms(sample + each)), axis=1) for each in side] for side in (nudges, -nudges))
    return terms(standard), np.subtract(up, down) / (2 * STEP)


def _fit(data: Array, columns: Array, precision: Array) -> Array:
    weighted = columns * precision
    return inverse_gram(weighted @ columns.T) @ (weighted @ data)


def _precision(geometry: Geometry, bands: Sequence[Band], data: Array, templates: Array, precision: Array) -> Array:
    """1/P of what a linear fit in each band leaves, so that a slope which changes does not inflate its own error.

    The fits take power from the largest scales, so that is put back, and P may only rise towards them.
    """
    residual = data.copy()
    for band, (start, stop) in zip(bands, band_slices(geometry, bands), strict=True):
        own, columns = residual[start:stop], templates[:, start:stop]
        own -= _fit(own, columns, precision[start:stop]) @ columns
        own /= np.sqrt(1 - len(templates) / band.modes)
    return 1 / np.maximum.accumulate(smooth_power(geometry, residual)[::-1])[::-1]
