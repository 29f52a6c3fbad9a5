"""What the data add: trends left or flattened, and signal erased or power added beyond linear regression."""

from dataclasses import dataclass

from darksignal_cli.core.results import Estimate, Verdict
from darksignal_cli.geometry.bands import Band
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.audit.band_tests import BandTests
from darksignal_cli.grading.audit.comparison import TINY, Comparison
from darksignal_cli.grading.audit.expectations import Expectations
from darksignal_cli.grading.gates import FAIL_ERROR, PASS_ERROR, GateResult, Gates, gate_verdict

CONTROL = "the data"
LEFT, OWN_TREND, FLATTENED = "data.trends_left", "data.own_trend", "data.trends_too_flat"
ERASED, ADDED = "data.erased", "data.added_power"
WORDS = {
    LEFT: "the p-value for trends left in",
    OWN_TREND: "the p-value for a trend with the weights themselves",
    FLATTENED: "the p-value for trends too flat",
    ERASED: "the signal lost beyond linear regression",
    ADDED: "the false power added beyond linear regression",
}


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
    """From the 1% point of a corrected sky to the 99% point of one with perfect weights."""
    p_contamination_left: float
    p_own_trend: float
    p_overfitted: float
    reference_passes: bool
    fits_noise: bool
    density_slope: float | None
    """Of the density on the selection that the weights imply: 1 if they are right, and 0 if for another sample."""
    bands: tuple[BandEstimate, ...]
    selections: int
    """How many were drawn from the posterior."""
    perfect_mocks: int = 0
    fitted_mocks: int = 0
    """Version 1 of the JSON has these two. The tests' scatter has a closed form, and takes no mocks."""


def examine_data(
    null: Expectations,
    weights: Array,
    linear_transfer: Array,
    all_templates_supplied: bool,
    limits: Gates,
    tests: int = 1,
) -> tuple[DataEvidence, list[GateResult]]:
    """The trend tests, and each band's tests against the baselines. `linear_transfer` is by band."""
    survey, trends, fail_error = null.survey, null.trends, FAIL_ERROR / tests
    corrected = null.weighted(weights)
    before, after = trends.bins.means(survey.values), trends.bins.means(corrected)
    chi_squared = float(trends.chi_squared(after).sum())
    found = Comparison.of(null, weights)
    # Weights that remove what the reference could not leave a quieter map than the mocks, and so flatter trends.
    quieter = min(float(found.power_kept.min()), 1.0) + TINY
    left, flattened = trends.joint_p_value(after), null.fitted_trends.below(chi_squared / quieter)
    reference_passes = trends.joint_p_value(trends.bins.means(null.reference.corrected)) > PASS_ERROR

    tested = BandTests(
        null,
        linear_transfer,
        found,
        limits,
        fail_error,
        reference_passes,
        all_templates_supplied,
    )
    p_values = {LEFT: left, OWN_TREND: tested.p_own_trend, FLATTENED: flattened}
    rows, gates = [], [_p_gate(quantity, p_value, fail_error / len(p_values)) for quantity, p_value in p_values.items()]
    for i, (band, added) in enumerate(zip(null.bands, tested.added_power, strict=True)):
        lost, error = tested.erased[i], tested.erased_error[i]
        rows.append(BandEstimate(band, _interval(linear_transfer[i] - lost, error), _interval(lost, error), added))
        proved, possible = tested.erasure_proved[i], tested.erasure_possible[i]
        erasure_limits = limits.max_contaminated_deficit, limits.max_unproved_deficit
        power_limits = limits.max_added_power_excess, limits.max_unproved_added_power
        gates += [
            _band_gate(ERASED, band, rows[-1].erased, proved, possible, *erasure_limits),
            _band_gate(ADDED, band, added, tested.added_power_proved[i], added.high, *power_limits),
        ]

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
        p_values[OWN_TREND],
        flattened,
        reference_passes,
        tested.fits_noise,
        float(span.coverage * span.centre(1 / weights) @ survey.values / spread) if spread > 1e-14 else None,
        tuple(rows),
        len(null.baselines.offsets),
    )
    return evidence, gates


def _interval(value: float, error: float) -> Estimate:
    return Estimate(value, value - 1.96 * error, value + 1.96 * error)


def _p_gate(quantity: str, p_value: float, fail_error: float) -> GateResult:
    verdict = gate_verdict(p_value < fail_error, p_value >= PASS_ERROR)
    limit = fail_error if verdict is Verdict.FAIL else PASS_ERROR
    return GateResult(
        CONTROL, WORDS[quantity], None, Estimate(p_value, p_value, p_value), "min", limit, verdict, id=quantity
    )


def _band_gate(
    quantity: str, band: Band, estimate: Estimate, proved: float, possible: float, fail_limit: float, pass_limit: float
) -> GateResult:
    verdict = gate_verdict(proved > fail_limit, possible <= pass_limit)
    limit = fail_limit if verdict is Verdict.FAIL else pass_limit
    return GateResult(CONTROL, WORDS[quantity], band, estimate, "max", limit, verdict, id=quantity)
