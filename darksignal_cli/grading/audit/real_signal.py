"""Whether templates and weights hold real signal, which no mock can show: by a tracer, or else by the slopes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

import numpy as np

from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.results import Estimate, Verdict
from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.core.survey import Survey
from darksignal_cli.geometry.bands import Band, weighted_modes
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.gates import GateResult, Gates
from darksignal_cli.grading.regions import split, undivided
from darksignal_cli.grading.slopes import MAX_ERASURE, SlopeEvidence, examine_slopes, pool_regions
from darksignal_cli.grading.tracer import templates
from darksignal_cli.grading.tracer.erasure import ErasedShare, chance_losses, erased_shares, overstated_band
from darksignal_cli.grading.tracer.evidence import TracerEvidence, cross_spectra, untested_scales
from darksignal_cli.grading.tracer.left_out import contamination_left
from darksignal_cli.grading.tracer.measurement import TracerMeasurement, check_tracer
from darksignal_cli.grading.tracer.templates import TemplateCorrelations, TemplateSignal, without_templates
from darksignal_cli.io.tracer import TooLittleOverlap, Tracer
from darksignal_cli.statistics.outliers import screened
from darksignal_cli.statistics.tracer_cross import joint_slopes

TRACER_ERASED, UNTESTED, LEFT_OUT = "tracer.erased", "tracer.untested", "tracer.left_out"
SLOPES_CHANGE = "slopes.change"
# Weights whose slope on a template is below this share of the data's were not fitted to it.
NOT_FOLLOWED = 0.25
# Weights that absorbed signal in another way follow such a template a little. It is blamed for this share or more.
BLAMED = 0.3


@dataclass(frozen=True, eq=False)
class RealSignal:
    """`inputs` lack the templates in `left_out`, which hold signal and which the weights do not follow.

    The data rightly still vary with those, so the audit's other tests must not take that for contamination.
    """

    inputs: Inputs
    given: Inputs
    bands: Sequence[Band]
    tests: int
    left_out: Mapping[str, float] = field(default_factory=dict)
    """By name, how many times the signal each holds."""
    slopes: SlopeEvidence | None = None
    measured: TracerMeasurement | None = None
    in_weights: tuple[TemplateSignal, ...] = ()

    @classmethod
    def of(cls, inputs: Inputs, tracer: Tracer | None, bands: Sequence[Band], seed: int, tests: int) -> Self:
        """A region that the tracer misses is audited without it."""
        try:
            return cls._examine(inputs, tracer, bands, seed, tests)
        except TooLittleOverlap as error:
            if inputs.whole is None or tracer is None:
                raise
            # This raises if the tracer misses every region.
            TracerMeasurement.of(undivided(inputs.whole), tracer, bands[0].low, bands[-1].high - 1)
            noted = replace(tracer.recorded_in(inputs), notes=(*inputs.notes, f"One region has no tracer: {error}"))
            return cls._examine(noted, None, bands, seed, tests)

    @classmethod
    def _examine(cls, inputs: Inputs, tracer: Tracer | None, bands: Sequence[Band], seed: int, tests: int) -> Self:
        weight_map = inputs.weight_map
        assert weight_map is not None
        if tracer is not None:
            check_tracer(tracer, (inputs.whole or inputs).footprint.template_names)
            inputs = tracer.recorded_in(inputs)
        if weight_map.invalid or (tracer is None and inputs.survey is None):
            return cls(inputs, inputs, bands, tests)
        seen = replace(inputs, survey=inputs.survey and screened(inputs.survey))
        if tracer is None:
            assert seen.survey is not None
            slopes = examine_slopes(seen.survey, tests)
            slopes = pool_regions(slopes, _by_region(inputs.whole), tests) if inputs.whole else slopes
            found = cls(inputs, inputs, bands, tests, slopes=slopes)
            shares = {each.name: each.signal_share for each in slopes.templates if each.suspect}
        else:
            measured = TracerMeasurement.of(seen, tracer, bands[0].low, bands[-1].high - 1, seed)
            correlations = TemplateCorrelations.of(seen, tracer, seed)
            inputs = replace(inputs, notes=inputs.notes + measured.tracer.notes)
            in_weights = correlations.signals(1 / weight_map.values)
            found = cls(inputs, inputs, bands, tests, measured=measured, in_weights=in_weights)
            in_data = correlations.signals(seen.survey.values) if seen.survey else ()
            shares = {each.name: each.signal_share for each in in_data if each.holds_signal}
        left_out = _not_followed(seen.survey, weight_map.values, shares) if seen.survey else {}
        if len(left_out) == len(inputs.footprint.template_names):
            return found
        return replace(found, inputs=without_templates(inputs, left_out), left_out=left_out)

    def tracer_evidence(self, signal: Spectrum, largest_signal: Spectrum, limits: Gates) -> TracerEvidence | None:
        if (measured := self.measured) is None:
            return None
        footprint, weights = self.inputs.footprint, self._weights
        scales = footprint.geometry.mode_scales
        chance = chance_losses(measured, footprint, signal.at(scales))
        *rows, overall = erased_shares(measured, weights, chance, limits.max_transfer_deficit, self.tests)
        untestable = None if measured.is_detected else measured.undetected_sentence
        if band := overstated_band(measured, largest_signal.at(scales)):
            untestable = (
                f"the cross-spectrum is larger at {band.label} than the tracer's power and the signal's allow; check "
                "its units, and give the tracer's beam with `tracer_filter` and the sample's own power with `spectrum`"
            )
        return TracerEvidence(
            measured.tracer.name,
            overall.erased,
            overall.chance_loss,
            float(np.average(measured.tracer.mask > 0, weights=footprint.coverage)),
            tuple(rows),
            untested_scales(measured, self.bands),
            measured.detection,
            untestable,
            tuple(replace(t, holds_signal=t.holds_signal and _is_to_blame(t, overall)) for t in self.in_weights),
            overall,
            cross_spectra(measured, weights),
        )

    def gates(self, tracer: TracerEvidence | None, alone: bool, signal: Spectrum, limits: Gates) -> list[GateResult]:
        """Every gate that a PASS needs. A tracer stands `alone` where no other evidence bounds the erasure."""
        own = [_slope_gate(self.slopes, self.left_out)] if self.slopes and self.slopes.templates else []
        own += _tracer_gates(tracer, alone, limits.max_transfer_deficit) if tracer else []
        return own + [gate for name in self.left_out for gate in self._left_by(name, signal, limits)]

    @property
    def _weights(self) -> Array:
        assert self.inputs.weight_map is not None
        return self.inputs.weight_map.values

    def _left_by(self, name: str, signal: Spectrum, limits: Gates) -> Iterator[GateResult]:
        assert self.inputs.survey is not None
        survey, whole, limit = screened(self.inputs.survey), self.given.footprint, limits.max_added_power_excess
        template, power = whole.templates[:, whole.template_names.index(name)], signal.at(survey.geometry.mode_scales)
        found = contamination_left(survey, self._weights, template, self.left_out[name], power, self.bands)
        words = f"the false power that follows {name}, which holds signal and was not fitted,"
        for band, left, shown in zip(self.bands, *found, strict=True):
            if shown and left > limit:
                estimate = Estimate(left, left, left)
                yield GateResult("the data", words, band, estimate, "max", limit, Verdict.INCONCLUSIVE, id=LEFT_OUT)


@lru_cache(maxsize=1)
def _by_region(whole: Inputs) -> list[tuple[SlopeEvidence, float]]:
    """Each region's slopes and area. Every region's audit asks for them in turn."""
    surveys = (part.survey for part in split(whole).values() if part.survey)
    return [(examine_slopes(survey), float(survey.coverage.sum())) for survey in surveys]


def _not_followed(survey: Survey, weights: Array, shares: Mapping[str, float]) -> dict[str, float]:
    """Those of the templates in `shares` that the weights hardly follow, and erase next to nothing through."""
    if not shares:
        return {}
    data, selection, *modes = weighted_modes(
        survey.geometry, survey.coverage, [survey.values, 1 / weights, *survey.templates.T]
    )
    slopes = (np.abs(joint_slopes(survey.geometry, np.array(modes), each)) for each in (selection, data))
    return {
        name: shares[name]
        for name, own, of_data in zip(survey.template_names, *slopes, strict=True)
        if name in shares and own < NOT_FOLLOWED * of_data and own * abs(shares[name]) < templates.MAX_ERASURE
    }


def _slope_gate(slopes: SlopeEvidence, left_out: Collection[str]) -> GateResult:
    """A template that the weights do not follow erases nothing, whatever it holds."""
    used = [each for each in slopes.templates if each.name not in left_out]
    p_value = min((each.p_value for each in used if abs(each.implied_erasure) > MAX_ERASURE), default=1.0)
    verdict = Verdict.INCONCLUSIVE if any(each.suspect for each in used) else Verdict.PASS
    words, estimate = "the p-value for slopes that change with scale", Estimate(p_value, p_value, p_value)
    return GateResult("the data", words, None, estimate, "min", slopes.limit, verdict, id=SLOPES_CHANGE)


def _tracer_gates(tracer: TracerEvidence, alone: bool, limit: float) -> Iterator[GateResult]:
    """Beside other evidence, a tracer that passes over all scales together need not also decide each band.

    Few modes and the selection's own power leave any tracer's largest scales undecided, so it could never pass there.
    """
    overall = tracer.overall
    settled = not (alone or tracer.untestable) and overall.verdict is Verdict.PASS
    rows = [r for r in tracer.bands if not settled or r.verdict is not Verdict.INCONCLUSIVE or _is_doubtful(r)]
    if overall.verdict is not Verdict.PASS and all(row.verdict is not overall.verdict for row in rows):
        rows += [overall] if overall.verdict is Verdict.FAIL or all(r.verdict is Verdict.PASS for r in rows) else []
    for row in rows:
        value, low, high = (np.sign(row.erased.value) or 1) * np.array(
            [row.erased.value, row.erased.low, row.erased.high]
        )
        excess = Estimate(value - row.chance_loss, min(low, high) - row.chance_loss, max(low, high) - row.chance_loss)
        verdict = Verdict.INCONCLUSIVE if tracer.untestable and row.verdict is Verdict.PASS else row.verdict
        words = "the size of the erased share, less the chance loss,"
        yield GateResult("the tracer", words, row.band, excess, "max", limit, verdict, id=TRACER_ERASED)
    for band in tracer.untested if alone else ():
        count = Estimate(*[float(band.high - band.low)] * 3)
        words = "the number of multipoles that it cannot test"
        yield GateResult("the tracer", words, band, count, "max", 0, Verdict.INCONCLUSIVE, id=UNTESTED)


def _is_to_blame(template: TemplateSignal, overall: ErasedShare) -> bool:
    return abs(template.implied_erasure) > BLAMED * abs(overall.erased.value)


def _is_doubtful(row: ErasedShare) -> bool:
    return row.suspicious or row.foreground_explains
