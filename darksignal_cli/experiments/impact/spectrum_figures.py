"""The bias, slope, errors and debiased value of each parameter of the spectra."""

from dataclasses import dataclass

import numpy as np

from darksignal_cli.experiments.impact.calibration import CLEAN, CORRECTED, LINEAR, Calibration
from darksignal_cli.experiments.impact.verdict import MIN_SLOPE, WIDTH_95, ParameterImpact, around
from darksignal_cli.experiments.transfer.trials import beyond_chance
from darksignal_cli.geometry.base import Array


@dataclass(frozen=True)
class BandShift:
    """In units of the band's statistical error."""

    field_1: str
    field_2: str
    ell_min: int
    ell_max: int
    bias_sigmas: float
    missed_sigmas: float


@dataclass(frozen=True, eq=False)
class SpectrumData:
    corrected: Array
    baselines: Array
    """The data corrected for each selection that they allow, with axes (draw, element)."""
    fixed_weights: float | None
    """None for a method. For weights, the share of linear regression's chance fit that they leave in the map."""


def spectrum_figures(
    calibration: Calibration, data: SpectrumData | None, blind: bool
) -> tuple[dict[str, ParameterImpact], tuple[BandShift, ...]]:
    """The bias is b + m: what the correction does to mocks, and the contamination that it misses in the data.

    m = (d − b) − (x̄ − b_lin), for the corrected data d and the mean baseline x̄, which has the bias b_lin of linear
    regression. A method's debiased value undoes b alone, and m enters its systematic error. Fixed weights have no b
    that mocks could measure, so theirs comes from the baselines.
    """
    fit, own, linear = calibration.fit, calibration.curves[CORRECTED], calibration.curves[LINEAR]
    truth, missed, draws = fit.model.fiducial, 0 * own.offset, 0 * calibration.mocks[CLEAN]
    if data:
        baseline, draws = data.baselines.mean(axis=0), data.baselines
        best = fit.best(baseline, linear)
        missed = (data.corrected - own(best)) - (baseline - linear(best))
        truth = truth if blind else best
    scatter, fixed = calibration.scatter(truth), None if data is None else data.fixed_weights
    chance = (scatter[CORRECTED] - scatter[LINEAR]) * (data is not None)
    chance += (fixed or 0) * (scatter[CLEAN] - scatter[LINEAR])
    version = CORRECTED if fixed is None else LINEAR

    def spread(vectors: Array, projector: Array) -> Array:
        return np.std(vectors @ projector.T, axis=0, ddof=1)

    sigma = spread(scatter[CLEAN], fit.projector(truth))
    by_method = fit.nearest(fit.signal(truth, own), truth)[0]
    moved = fit.nearest(fit.signal(truth, own) + missed, by_method)[0]
    measuring, debiasing = fit.projector(moved), fit.projector(truth, calibration.curves[version])
    missed_error = np.hypot(spread(draws, measuring), spread(chance, measuring))
    # The gate is on the bias over σ, so the interval holds the Monte Carlo error of σ too.
    errors = [calibration.monte_carlo_error(truth, measuring, CORRECTED), (moved - truth) / np.sqrt(2 * len(chance))]
    bias_error = np.linalg.norm([*errors, missed_error], axis=0)
    slopes = np.einsum("pe,mpe->mp", fit.projector(by_method), fit.derivatives(truth) + own.gradients(truth))
    slope, slope_error = slopes.mean(axis=0), slopes.std(axis=0, ddof=1) / np.sqrt(len(slopes))

    monte_carlo, selection = calibration.monte_carlo_error(truth, debiasing, version), spread(draws, debiasing)
    if fixed is None:
        selection = np.hypot(
            selection, beyond_chance((moved - by_method) / np.maximum(slope, MIN_SLOPE), spread(chance, debiasing))
        )
    measured = debiased = None
    if data and not blind:
        measured = fit.best(data.corrected)
        debiased, (statistical, wide) = calibration.debias(data.corrected if fixed is None else baseline, version)
    else:
        statistical, wide = calibration.trial_fits(truth, version)[1]
    selection = np.where((slope < MIN_SLOPE) | np.isinf(statistical), np.inf, selection)
    error = np.linalg.norm([statistical, monte_carlo, selection], axis=0)
    # A few mocks seldom reach the 95% point, so it is never taken nearer than a normal distribution's.
    for_95 = np.linalg.norm([np.maximum(wide / WIDTH_95, statistical), monte_carlo, selection], axis=0)
    parameters = {
        name: ParameterImpact(
            around(moved[k] - truth[k], bias_error[k]),
            sigma[k],
            monte_carlo[k],
            selection[k],
            around(slope[k], slope_error[k]),
            around(moved[k] - by_method[k], missed_error[k]) if data else None,
            truth[k],
            None if measured is None else measured[k],
            None if debiased is None or np.isinf(error[k]) else around(debiased[k], for_95[k]),
            error[k],
        )
        for k, name in enumerate(fit.model.names)
    }
    spectra, band_sigma = fit.windows.spectra, scatter[CLEAN].std(axis=0, ddof=1)
    places = [
        (spectra.names[i], spectra.names[j], b.low, b.high - 1) for i, j in spectra.published for b in spectra.bands
    ]
    shifts = zip(places, (own(truth) + missed) / band_sigma, missed / band_sigma, strict=False)
    return parameters, tuple(BandShift(*place, whole, part) for place, whole, part in shifts)
