"""The tiers of an audit, and what withholds a PASS at any of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from darksignal_cli.core.results import Verdict
from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.geometry.bands import Band
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.audit import findings, signal_findings
from darksignal_cli.grading.audit.blind import hide_gates, hide_slopes, hide_tracer
from darksignal_cli.grading.audit.data_tier import ERASED, DataEvidence, examine_data
from darksignal_cli.grading.audit.expectations import Expectations
from darksignal_cli.grading.audit.findings import Finding
from darksignal_cli.grading.audit.real_signal import RealSignal
from darksignal_cli.grading.audit.weights_tier import Risk, WeightEvidence, examine_weights, rate_risk
from darksignal_cli.grading.band_verdicts import BandVerdict, band_verdicts
from darksignal_cli.grading.controls.verdict import Controls
from darksignal_cli.grading.diagnosis.gates import fault_gates
from darksignal_cli.grading.gates import GateResult, Gates
from darksignal_cli.grading.resemblance import POWER, Resemblance
from darksignal_cli.grading.slopes import SlopeEvidence
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.grading.tracer.evidence import TracerEvidence

# With neither data nor a spectrum, the bound assumes this share of the default spectrum.
LOW_END = 0.1
# And a cross-spectrum is checked against this many times the default.
HIGH_END = 10.0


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
