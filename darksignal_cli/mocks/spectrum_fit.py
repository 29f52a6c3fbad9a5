"""A smooth signal spectrum, and if need be the noise, fitted to a user's map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.core.survey import Survey
from darksignal_cli.geometry.bands import band_means, merged_bands, weighted_modes
from darksignal_cli.geometry.base import Array

SLOPES = np.arange(0.5, 3.01, 0.05)
# Settles the slope where the noise hides the signal.
SLOPE_PRIOR = (1.3, 0.5)
# ΛCDM spectra flatten below ℓ = 20 to 100, so a power law from small scales would put too much signal on large
# ones. These multiples of the geometry's turnover are tried. Any but the first must gain this deviance, which is 3σ.
TURNOVERS, TURNOVER_DEVIANCE = (1, 3, 10, 30), 9.0
# Systematics inflate the first modes and the linear fit deflates them, so the fit starts after this many.
SKIPPED_MODES = 200
SKIPPED_MODES_PER_TEMPLATE = 20


@dataclass(frozen=True)
class SpectrumFit:
    spectrum: Spectrum
    noise: float
    is_upper_limit: bool


def fit_spectrum(
    survey: Survey, noise: float | None, known: Spectrum | None = None, turnovers: Sequence[int] = TURNOVERS
) -> SpectrumFit:
    """Fit A·(scale + turnover)^−α, or the `known` shape, plus white noise to the map less its linear fit.

    The band powers have the Whittle likelihood. `noise` is fitted too where it is None.
    """
    geometry, footprint = survey.geometry, survey.footprint
    skipped = max(SKIPPED_MODES, SKIPPED_MODES_PER_TEMPLATE * footprint.span.rank) / geometry.sky_fraction
    start = int(min(geometry.mode_scales[min(int(skipped), len(geometry.mode_scales) - 1)], geometry.max_scale / 3))
    edges = np.unique(np.geomspace(max(start, geometry.min_scale), geometry.max_scale + 1, 13).round())
    bands = merged_bands(geometry, edges.astype(int).tolist(), 10)
    modes = np.array([band.modes for band in bands])

    residual = survey.values - footprint.span.project(survey.values)
    measured = band_means(geometry, bands, weighted_modes(geometry, survey.coverage, [residual])[0] ** 2)
    white = footprint.noise_power
    scales, repeats = np.unique(geometry.mode_scales, return_counts=True)
    # Each distinct scale's share of each band, which spares every trial shape a pass over all the modes.
    shares = np.array([repeats * (band.low <= scales) * (scales < band.high) for band in bands], dtype=float)
    shares /= shares.sum(axis=1, keepdims=True)

    def fit_shape(shape: Spectrum) -> tuple[float, float, float, float]:
        model = shares @ shape.at(scales)
        return _fit_amplitudes(measured, modes, model, white, noise)

    grid = [(slope, times) for times in turnovers for slope in SLOPES]
    shapes = [known] if known else [Spectrum.power_law(geometry, a, times * geometry.turnover) for a, times in grid]
    fits = [fit_shape(shape) for shape in shapes]
    slopes, times = np.transpose(grid)
    prior = 0.0 if known else ((slopes - SLOPE_PRIOR[0]) / SLOPE_PRIOR[1]) ** 2 + TURNOVER_DEVIANCE * (times > 1)
    best = int(np.argmin(np.array([fit[0] for fit in fits]) + prior))
    _, amplitude, error, noise = fits[best]
    origin = f"{shapes[best].origin}, fitted to the data at {geometry.scale_name} ≥ {bands[0].low}"
    if undetected := bool(amplitude < 2 * error):
        amplitude, origin = 2 * error, f"{origin}; no clustering was detected, so this is the 2σ limit"
    return SpectrumFit(known or replace(shapes[best].scaled(amplitude), origin=origin), noise, undetected and not known)


def _fit_amplitudes(
    measured: Array, modes: Array, shape: Array, white: float, noise: float | None
) -> tuple[float, float, float, float]:
    """Deviance, signal amplitude, its error, and the noise variance, by iteratively reweighted least squares.

    The model is P_b = A·shape_b + noise·white. The deviance is Σ n_b (ln P_b + measured_b/P_b) for n_b modes
    (Whittle 1953), so each band's weight is n_b / 2P_b².
    """
    tiny = 1e-6 * measured.min() + 1e-300
    model = measured + tiny
    level = noise or 0.0
    for _ in range(8):
        weight = modes / (2 * model**2)
        if noise is None:
            design = np.column_stack([shape / shape.max(), np.ones_like(shape)]) * np.sqrt(weight)[:, None]
            level = max(np.linalg.lstsq(design, measured * np.sqrt(weight))[0][1], tiny) / white
        information = weight @ shape**2
        amplitude = max(weight @ (shape * (measured - level * white)) / information, 0.0)
        model = amplitude * shape + level * white + tiny
    return float(modes @ (np.log(model) + measured / model)), amplitude, information**-0.5, level
