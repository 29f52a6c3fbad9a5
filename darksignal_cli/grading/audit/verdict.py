"""Grading fixed weights on the evidence supplied. The tiers are cumulative: a FAIL stands when more is given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.results import NOT_IN_JSON, Verdict
from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.core.survey import Footprint
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import Runner, one_thread
from darksignal_cli.geometry.bands import Band
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.audit import findings, signal_findings, statements
from darksignal_cli.grading.audit.blind import hide_data, hide_gates, hide_slopes, hide_tracer, hide_weights
from darksignal_cli.grading.audit.data_tier import ERASED, DataEvidence, examine_data
from darksignal_cli.grading.audit.expectations import Expectations
from darksignal_cli.grading.audit.findings import Finding
from darksignal_cli.grading.audit.next_steps import next_steps
from darksignal_cli.grading.audit.real_signal import RealSignal
from darksignal_cli.grading.audit.reproduction import Reproduction, reproduce
from darksignal_cli.grading.audit.weights_tier import Risk, WeightEvidence, examine_weights, rate_risk
from darksignal_cli.grading.band_verdicts import BandVerdict, band_verdicts
from darksignal_cli.grading.controls.verdict import Controls, Graded, grade_method
from darksignal_cli.grading.diagnosis.gates import fault_gates
from darksignal_cli.grading.diagnosis.view import SkyView
from darksignal_cli.grading.dipole_gates import with_weights_dipole
from darksignal_cli.grading.gates import GateResult, Gates
from darksignal_cli.grading.options import DEFAULT_MOCKS, GradingOptions
from darksignal_cli.grading.resemblance import POWER, Resemblance
from darksignal_cli.grading.slopes import SlopeEvidence
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.grading.tracer.evidence import TracerEvidence
from darksignal_cli.io.tracer import Tracer
from darksignal_cli.methods.method import MethodLike, as_method
from darksignal_cli.mocks.matched_recipe import Assumptions

# With neither data nor a spectrum, the bound assumes this share of the default spectrum.
LOW_END = 0.1
# And a cross-spectrum is checked against this many times the default.
HIGH_END = 10.0


@dataclass(frozen=True)
class Audit(Graded):
    tier: int
    """1 for weights and templates, 2 with the data, and 3 with a method that reproduces the weights."""
    risk: Risk
    risk_reason: str
    signal_sd_to_pass: float
    """The signal s.d. a pixel above which the first tier's bound is within the gates."""
    next_steps: tuple[str, ...]
    limits: Gates
    weights: WeightEvidence
    data: DataEvidence | None
    reproduction: Reproduction | None
    controls: Controls | None
    footprint: Footprint = field(metadata=NOT_IN_JSON, repr=False)
    maps: dict[str, Array] = field(metadata=NOT_IN_JSON, repr=False)
    tracer: TracerEvidence | None = field(default=None, kw_only=True)
    slopes: SlopeEvidence | None = field(default=None, kw_only=True)
    """With data and no tracer."""
    left_out: tuple[str, ...] = field(default=(), kw_only=True)
    """Templates that hold signal, or may, and that the weights do not follow. The other tests ignore them."""
    sky: SkyView | None = field(default=None, metadata=NOT_IN_JSON, repr=False, kw_only=True)


@dataclass(frozen=True, eq=False)
class Auditor:
    """What every audit of one data set shares. `null` is None without data."""

    setup: SurveySetup
    bands: Sequence[Band]
    limits: Gates
    debiased: bool
    null: Expectations | None
    tests: int = 1

    @property
    def spectrum(self) -> Spectrum:
        return self._spectrum_or(LOW_END)

    def _spectrum_or(self, share_of_default: float) -> Spectrum:
        setup = self.setup
        known = setup.survey is not None or setup.assumed.spectrum or setup.assumed.signal_sd
        return setup.recipe.spectrum.scaled(1.0 if known else share_of_default)

    @property
    def signal_sd(self) -> float:
        return float(np.sqrt(self.spectrum.variance(self.setup.footprint.geometry)))

    def first_tier(
        self, weights: Array, declared: bool, lost_variance: float = 0.0
    ) -> tuple[WeightEvidence, Finding, Risk, str]:
        evidence = examine_weights(
            self.setup.footprint, weights, lost_variance, self.spectrum, self.bands, self.setup.seed
        )
        passed = findings.passing_power(evidence, declared, self.limits) <= 1
        risk, why = rate_risk(evidence, passed, self.limits.max_transfer_deficit)
        finding = findings.from_weights(evidence, declared, self.limits, risk, why)
        return evidence, self.capped(finding, evidence, self.limits.max_transfer_deficit), risk, why

    def second_tier(self, weights: Array, first: WeightEvidence) -> tuple[DataEvidence, list[GateResult], Finding]:
        assert self.null is not None
        # Power that the mocks lack may be contamination that no supplied template traces, and these weights may.
        untraced = any(gate.id == POWER and gate.side == "max" for gate in self.mismatches)
        all_supplied = first.remainder in ("negligible", "flexible") and not untraced
        kept = 1 - np.array([row.forced_loss.value for row in first.bands])
        evidence, gates = examine_data(self.null, weights, kept, all_supplied, self.limits, self.tests)
        gates = hide_gates(gates) if self.setup.blind else gates
        if all(gate.verdict is not Verdict.FAIL for gate in gates):
            gates += fault_gates(self.setup, weights, self.bands, self.limits)
        finding = findings.from_data(evidence, gates, first, self.limits)
        return evidence, [*gates, *self.mismatches], self.capped(finding, first, self.limits.max_unproved_deficit)

    def real_signal(
        self, signal: RealSignal, so_far: Finding, first: WeightEvidence
    ) -> tuple[TracerEvidence | None, SlopeEvidence | None, list[GateResult], Finding]:
        """What the tracer shows, or else the slopes. Either can overrule a PASS that rests on clean templates."""
        alone = self.null is None and so_far.verdict is not Verdict.PASS
        tracer, slopes = signal.tracer_evidence(self.spectrum, self._spectrum_or(HIGH_END), self.limits), signal.slopes
        gates = signal.gates(tracer, alone, self.spectrum, self.limits)
        if self.setup.blind and self.setup.survey is not None:
            tracer, slopes, gates = tracer and hide_tracer(tracer), slopes and hide_slopes(slopes), hide_gates(gates)
        if tracer is None:
            return None, slopes, gates, signal_findings.from_slopes(so_far, slopes, signal.left_out, gates)
        finding = signal_findings.from_tracer(so_far, tracer, gates, alone)
        return tracer, None, gates, self.capped(finding, first, self.limits.max_transfer_deficit) if alone else finding

    @cached_property
    def resemblance(self) -> Resemblance | None:
        return self.setup.resemblance(self.bands)

    @property
    def mismatches(self) -> tuple[GateResult, ...]:
        return self.resemblance.gates if self.resemblance else ()

    def capped(self, finding: Finding, evidence: WeightEvidence, tolerance: float) -> Finding:
        """A FAIL stands. Mocks unlike the data explain any other verdict, and each of the `caps` withholds a PASS."""
        if finding.verdict is not Verdict.FAIL and self.resemblance and self.resemblance.problem:
            return Finding(Verdict.INCONCLUSIVE, self.resemblance.problem)
        reason = next((reason for _, reason in self.caps(evidence, tolerance)), None)
        return Finding(Verdict.INCONCLUSIVE, reason) if reason and finding.verdict is Verdict.PASS else finding

    def caps(self, evidence: WeightEvidence, tolerance: float) -> Iterator[tuple[Sequence[Band], str]]:
        """The bands where the signal is unknown, the forced loss ruinous, or degrading hid enough to break a gate."""
        if self.setup.recipe.signal_is_upper_limit:
            yield (
                self.bands,
                "the gates are shares of the signal, and these data show no clustering; give it with `spectrum`.",
            )
        limit = self.limits.max_forced_loss
        ruined = [row for row in evidence.bands if row.forced_loss.high > limit]
        if ruined and not self.debiased and max(row.whole_bound for row in evidence.bands) > limit:
            worst = max(ruined, key=lambda row: row.forced_loss.high)
            reason = (
                f"any fit to these templates loses {worst.forced_loss.value:.2f} of the signal at {worst.band.label}; "
                "use fewer templates, raise `lmin`, or pass `debiased` if your analysis corrects for it."
            )
            yield [row.band for row in ruined], reason
        to_the_pixel_scale = self.bands[-1].high > self.setup.footprint.geometry.max_scale
        if to_the_pixel_scale and np.sqrt(evidence.lost_variance) > tolerance * self.signal_sd:
            reason = (
                f"the weights vary within the pixels audited (s.d. {np.sqrt(evidence.lost_variance):.3g}), enough to "
                "break a gate on smaller scales; audit at their own resolution, or lower `lmax`."
            )
            yield self.bands[-1:], reason

    def by_band(
        self,
        finding: Finding,
        gates: Sequence[GateResult],
        first: WeightEvidence,
        declared: bool = False,
        graded: Controls | None = None,
        method_named: bool = False,
    ) -> tuple[BandVerdict, ...]:
        """`gates` are those of the map itself."""
        limits, one_sky = self.limits, self.null is not None and not graded
        caps = self.caps(first, limits.max_unproved_deficit if one_sky else limits.max_transfer_deficit)
        withheld = {band for bands, _ in caps for band in bands}
        if method_named and not graded:
            withheld |= set(self.bands)
        if not (self.null or gates):
            alone = (replace(first, bands=(row,)) for row in first.bands)
            withheld |= {each.bands[0].band for each in alone if findings.passing_power(each, declared, limits) > 1}
        if graded:
            # The controls measure erasure directly, and settle what one sky could not.
            gates = [*(g for g in gates if g.id != ERASED or g.verdict is Verdict.FAIL), *graded.gates]
        return band_verdicts(self.bands, finding.verdict, gates, withheld)


def audit(
    inputs: Inputs,
    method: MethodLike | None = None,
    *,
    tracer: Tracer | None = None,
    fitted_on_these_templates: bool = False,
    gates: Gates | str = "default",
    mocks: int = DEFAULT_MOCKS,
    lmin: int | None = None,
    lmax: int | None = None,
    debiased: bool = False,
    blind: bool = False,
    assume: Assumptions | None = None,
    seed: int = 0,
    runner: Runner | None = None,
    tests: int = 1,
    advise: bool = True,
) -> Audit:
    """Grade the weights that `inputs` was loaded with. `method` is the corrector said to have made them.

    `tracer` comes from `load_tracer`. With `advise`, remedies are tried, to fill in `next_steps`.
    """
    options = GradingOptions.of(gates, mocks, lmin, lmax, debiased, runner, tests)
    if not isinstance(inputs, Inputs) or inputs.weight_map is None:
        raise InputError("There are no weights to audit. Load them with load(weights=…).")
    limits, runner = options.limits, options.runner
    if limits.paper:
        raise InputError("The paper's gates grade methods, not fixed weights. Use them with `controls`.")
    weight_map, method = inputs.weight_map, None if method is None else as_method(method)
    if inputs.survey and not inputs.survey.multiplicative:
        inputs = replace(inputs, survey=replace(inputs.survey, multiplicative=True), world=None)
    bands = options.bands(inputs.footprint.geometry)
    with one_thread():
        signal = RealSignal.of(inputs, tracer, bands, seed, tests)
    setup = SurveySetup.of(signal.inputs, assume, seed, blind)
    with_data = setup.survey is not None and not weight_map.invalid
    auditor = Auditor(
        setup,
        bands,
        limits,
        debiased,
        Expectations.of(setup, bands, mocks, runner.processes) if with_data else None,
        tests,
    )

    missing = [name for name in weight_map.fitted_templates if name not in inputs.footprint.template_names]
    declared = (weight_map.least_squares or fitted_on_these_templates) and not missing
    data = reproduction = graded = None
    found: list[GateResult] = []
    maps = {"Weights": weight_map.values}
    with one_thread():
        weights, finding, risk, why = auditor.first_tier(weight_map.values, declared, weight_map.lost_variance)
        if auditor.null:
            data, found, finding = auditor.second_tier(weight_map.values, weights)
            maps["Weights / the default corrector's"] = weight_map.values / auditor.null.reference.weights  # type: ignore[operator]
    if weight_map.invalid:
        finding = Finding(Verdict.FAIL, f"{weight_map.name} does not hold valid weights: {weight_map.invalid}.")
        risk, why = "high", "they are invalid"
    elif method is not None and with_data:
        reproduction = reproduce(setup, method, weight_map.values, bands, runner)
        if reproduction.reproduced:
            graded = grade_method(setup, method, options, thorough=True)
        finding = auditor.capped(
            findings.from_method(finding, found, method.label, graded), weights, limits.max_transfer_deficit
        )

    with one_thread():
        traced, slopes, of_signal, finding = auditor.real_signal(signal, finding, weights)
    found += of_signal
    if method is not None and setup.survey is None and not weight_map.invalid:
        as_selection = replace(signal.inputs, fitted_response=1 / weight_map.values - 1)
        graded = grade_method(SurveySetup.of(as_selection, assume, seed), method, options, thorough=True)
        finding = findings.from_method_without_data(finding, method.label, graded)

    by_band = auditor.by_band(finding, found, weights, declared, graded, method is not None)
    found += [gate for gate in graded.gates if gate.source != "mocks"] if graded else []
    to_pass = auditor.signal_sd * np.sqrt(findings.passing_power(weights, declared, limits))
    said = statements.Statements(auditor.setup, limits, weights, data, graded if data else None, declared, debiased)
    hidden = blind and setup.survey is not None
    result = Audit(
        *setup.record(
            **options.describe(),
            blind=blind,
            fitted_on_these_templates=fitted_on_these_templates,
            **({"method": method.describe()} if method else {}),
        ),
        finding.verdict,
        finding.reason,
        said.tested() + signal_findings.tested(traced, slopes) + (graded.tested if graded and not data else ()),
        signal_findings.not_tested(said.not_tested(options.cuts_scales), traced, signal.left_out),
        said.assumptions(auditor.signal_sd, to_pass)
        + signal_findings.assumptions(traced)
        + (graded.assumptions if graded and not data else ()),
        tuple(found),
        1 if data is None else 3 if graded else 2,
        risk,
        why,
        np.nan if hidden else to_pass,
        (),
        limits,
        hide_weights(weights) if hidden else weights,
        hide_data(data) if hidden and data else data,
        reproduction,
        graded,
        setup.footprint,
        maps,
        tracer=traced,
        slopes=slopes,
        left_out=tuple(signal.left_out),
        sky=SkyView.of(setup, weight_map.values),
        bands=by_band,
        outliers=setup.outliers,
        resemblance=auditor.resemblance,
    )
    if not weight_map.invalid:
        result = with_weights_dipole(result, setup, weight_map.values, options, declared)
    if not advise:
        return result
    same: dict[str, Any] = {
        "lmin": lmin,
        "lmax": lmax,
        "debiased": debiased,
        "blind": blind,
        "assume": assume,
        "seed": seed,
    }
    again = partial(audit, tracer=tracer, gates=limits, runner=runner, advise=False, **same)
    return replace(result, next_steps=next_steps(result, auditor, weight_map, again))
