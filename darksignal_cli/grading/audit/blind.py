"""Withholding every figure from which the data's clustering could be read."""

from collections.abc import Sequence
from dataclasses import replace
from math import nan

from darksignal_cli.core.results import HIDDEN
from darksignal_cli.grading.audit.data_tier import ADDED, ERASED, DataEvidence
from darksignal_cli.grading.audit.real_signal import LEFT_OUT, TRACER_ERASED
from darksignal_cli.grading.audit.weights_tier import WeightEvidence
from darksignal_cli.grading.gates import GateResult
from darksignal_cli.grading.slopes import SlopeEvidence
from darksignal_cli.grading.tracer.evidence import TracerEvidence

REVEALING = (ADDED, ERASED, TRACER_ERASED, LEFT_OUT)


def hide_gates(gates: Sequence[GateResult]) -> list[GateResult]:
    return [replace(gate, estimate=HIDDEN) if gate.id in REVEALING else gate for gate in gates]


def hide_weights(evidence: WeightEvidence) -> WeightEvidence:
    """A bound is the weights' power, which anyone can measure, over the signal's."""
    rows = (replace(row, whole_bound=nan, remainder_bound=nan, remainder_added_power=nan) for row in evidence.bands)
    return replace(evidence, bands=tuple(rows))


def hide_data(evidence: DataEvidence) -> DataEvidence:
    """The trends' scatter is the clustering too, so they keep only their significance."""
    trends = (
        replace(t, before=t.before / t.error, after=t.after / t.error, error=t.error / t.error) for t in evidence.trends
    )
    return replace(evidence, trends=tuple(trends), bands=())


def hide_tracer(evidence: TracerEvidence) -> TracerEvidence:
    """Anyone can correlate the weights or a template with the tracer, so a share reveals the data's correlation."""
    overall, *rows = (replace(row, erased=HIDDEN, as_stored=None) for row in (evidence.overall, *evidence.bands))
    templates = tuple(replace(each, signal_share=nan, implied_erasure=nan) for each in evidence.templates)
    return replace(
        evidence, erased=HIDDEN, bands=tuple(rows), detection=nan, templates=templates, overall=overall, spectra=None
    )


def hide_slopes(evidence: SlopeEvidence) -> SlopeEvidence:
    """The slopes' errors are the clustering, and an implied erasure divides by it."""
    templates = (
        replace(each, signal_share=nan, implied_erasure=nan, errors=each.errors * nan) for each in evidence.templates
    )
    return replace(evidence, templates=tuple(templates))
