"""What the data add: trends left or flattened, and signal erased or power added against the default corrector.

With x the map that the reference corrected and d the change that the audited weights make to it, a corrector
that erases a share e of a band has ⟨d, x⟩ = −e·⟨x, x⟩. It cannot tell signal from shot noise of the same scale,
so dividing by the total power, and not the signal's, gives the share of the signal too.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtri

from darksignal_cli.core.results import Estimate, Verdict
from darksignal_cli.experiments.audit.null_mocks import NullMocks
from darksignal_cli.experiments.controls.gates import GateResult, Gates
from darksignal_cli.geometry.bands import Band, band_means, cross_power, weighted_modes
from darksignal_cli.geometry.base import Array

CONTROL = "the data"
LEFT = "the p-value for trends left in"
FLATTENED = "the p-value for trends too flat"
ERASED = "the signal lost beyond linear regression"
ADDED = "the false power added beyond linear regression"

# One-sided chances of error. A FAIL's is shared among the bands, and among regions and bins.
PASS_ERROR = 0.01
FAIL_ERROR = 0.002
# Exact weights from a template that was not supplied remove as much as they hold. A fit to noise removes more.
OVERFIT_RATIO = 1.25


@dataclass(frozen=True)
class TemplateTrend:
    template: str
    p_before: float
    p_after: float
    centres: Array
    before: Array
    after: Array
    error: Array


@dataclass(frozen=True)
class BandEstimate:
    band: Band
    transfer: Estimate
    erased: Estimate
    added_power: Estimate
    """The last two are beyond linear regression's. Added power runs from what is proved to what is possible."""


@dataclass(frozen=True)
class DataEvidence:
    trends: tuple[TemplateTrend, ...]
    chi_squared: float
    chi_squared_range: tuple[float, float]
    """From the 1% point of mocks that the reference corrected to the 99% point of those with perfect weights."""
    p_contamination_left: float
    p_overfitted: float
    reference_passes: bool
    fits_noise: bool
    density_slope: float | None
    """Of the density on the selection that the weights imply: 1 if they are right, and 0 if for another sample."""
    bands: tuple[BandEstimate, ...]
    perfect_mocks: int
    fitted_mocks: int


def examine_data(
    null: NullMocks, weights: Array, all_templates_supplied: bool, limits: Gates, tests: int = 1
) -> tuple[DataEvidence, list[GateResult]]:
    survey, trends, fail_error = null.survey, null.trends, FAIL_ERROR / tests
    corrected = (1 + survey.values) * weights - 1
    before, after = trends.bins.means(survey.values), trends.bins.means(corrected)
    chi_squared = float(trends.chi_squared(after).sum())
    left, flattened = trends.joint_p_value(after), null.fitted_trends.below(chi_squared)
    gates = [_p_gate(LEFT, left, fail_error), _p_gate(FLATTENED, flattened, fail_error / 2)]
    # A reference that misses real contamination would take its removal for erasure.
    reference_passes = trends.joint_p_value(trends.bins.means(null.reference.corrected)) > PASS_ERROR

    total, cross, change, scatter = _band_powers(null, corrected)
    z_pass, z_fail = -ndtri(PASS_ERROR), -ndtri(fail_error / len(null.bands))
    fits_noise = bool(np.any(-cross - z_fail * scatter > OVERFIT_RATIO * change))
    blames_weights = reference_passes and (all_templates_supplied or fits_noise)
    share, share_error = -cross / total, scatter / total
    transfer = null.reference_transfer * (1 - share)
    error = np.hypot(null.reference_transfer * share_error, null.reference_transfer_error)
    erased = null.linear_transfer - transfer

    possible = (change - np.maximum(share, 0) ** 2 * total) / null.signal_power + null.reference_added_excess
    # What the corrected map still has in common with d is an error of the weights, whatever made them.
    shown = np.maximum(change + cross - z_fail * scatter, 0) ** 2 / (change + 1e-300) / null.signal_power
    proved = shown - [each.quantile(1 - fail_error / len(null.bands)) for each in null.reference_error]
    rows = []
    for i, band in enumerate(null.bands):
        added = Estimate(possible[i], min(max(proved[i], 0.0), possible[i]), possible[i])
        rows.append(BandEstimate(band, _interval(transfer[i], error[i]), _interval(erased[i], error[i]), added))
        broken = blames_weights and erased[i] - z_fail * error[i] > limits.max_contaminated_deficit
        holds = erased[i] + z_pass * error[i] <= limits.max_unproved_deficit
        gates.append(
            _gate(
                ERASED,
                band,
                rows[-1].erased,
                broken,
                holds,
                limits.max_contaminated_deficit,
                limits.max_unproved_deficit,
            )
        )
        broken, holds = proved[i] > limits.max_added_power_excess, possible[i] <= limits.max_unproved_added_power
        gates.append(
            _gate(ADDED, band, added, broken, holds, limits.max_added_power_excess, limits.max_unproved_added_power)
        )

    by_template = zip(
        survey.template_names, trends.p_values(before), trends.p_values(after), trends.bins.slices, strict=True
    )
    span = survey.footprint.span
    spread = span.variance(1 / weights)
    evidence = DataEvidence(
        tuple(
            TemplateTrend(name, first, second, trends.bins.centres[own], before[own], after[own], trends.errors[own])
            for name, first, second, own in by_template
        ),
        chi_squared,
        (null.fitted_trends.quantile(0.01), trends.total.quantile(0.99)),
        left,
        flattened,
        reference_passes,
        fits_noise,
        float(span.weights * span.centre(1 / weights) @ survey.values / spread) if spread > 1e-14 else None,
        tuple(rows),
        trends.mocks,
        null.fitted_mocks,
    )
    return evidence, gates


def _band_powers(null: NullMocks, corrected: Array) -> tuple[Array, Array, Array, Array]:
    """⟨x, x⟩, ⟨d, x⟩, ⟨d, d⟩, and the scatter of ⟨d, x⟩ for a sky that knows nothing of d."""
    geometry, weights, reference = null.survey.geometry, null.survey.weights, null.reference.corrected
    modes = weighted_modes(geometry, weights, [reference, corrected - reference])
    power = cross_power(geometry, null.bands, modes)
    count = np.array([band.modes for band in null.bands]) * np.mean(weights**2) ** 2 / np.mean(weights**4)
    # Where the map has more power than the mocks, so has the scatter.
    excess = np.maximum(power[:, 0, 0] / band_means(geometry, null.bands, null.mode_power), 1)
    scatter = np.sqrt(excess * band_means(geometry, null.bands, modes[1] ** 2 * null.mode_power) / count)
    return power[:, 0, 0], power[:, 0, 1], power[:, 1, 1], scatter


def _interval(value: float, error: float) -> Estimate:
    return Estimate(value, value - 1.96 * error, value + 1.96 * error)


def _p_gate(quantity: str, p_value: float, fail_error: float) -> GateResult:
    estimate = Estimate(p_value, p_value, p_value)
    return _gate(quantity, None, estimate, p_value < fail_error, p_value >= PASS_ERROR, fail_error, PASS_ERROR, "min")


def _gate(
    quantity: str,
    band: Band | None,
    estimate: Estimate,
    broken: bool,
    holds: bool,
    fail_limit: float,
    pass_limit: float,
    side: Literal["min", "max"] = "max",
) -> GateResult:
    verdict = Verdict.FAIL if broken else Verdict.PASS if holds else Verdict.INCONCLUSIVE
    return GateResult(CONTROL, quantity, band, estimate, side, fail_limit if broken else pass_limit, verdict)
