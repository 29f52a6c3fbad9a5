"""Which templates hold real signal, by their correlation with a tracer."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri, stdtr

from darksignal_cli.core.inputs import Inputs
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.geometry.bands import Band
from darksignal_cli.geometry.base import Array, Flags
from darksignal_cli.grading.regions import undivided
from darksignal_cli.grading.tracer.measurement import TracerMeasurement, check_tracer
from darksignal_cli.io.tracer import Tracer
from darksignal_cli.statistics.outliers import screened
from darksignal_cli.statistics.tracer_cross import joint_slopes

# The chance that any clean template is found significant. It is shared among the templates and the runs of bands.
FLAG_ERROR = 0.01
# Less than half of the 0.05 that the audit allows, so that two such templates cannot break its gate.
MAX_ERASURE = 0.02
# An implied erasure is a ratio, and counts only on scales where its denominator is this many σ from zero.
MIN_DENOMINATOR_SIGMAS = 3.0


@dataclass(frozen=True)
class TemplateSignal:
    name: str
    holds_signal: bool
    significance: float
    """Of its correlation with the tracer in `band`, in σ, with its sign."""
    signal_share: float
    """The template, in its own unit, holds this many times the signal."""
    implied_erasure: float
    """The share of the sample's correlation with the tracer that its slope takes away in `band`."""
    band: Band
    foreground: bool
    """It was declared a foreground of the tracer, so its correlation is not taken for signal."""

    def sentence(self) -> str:
        if np.isnan(self.significance):
            return f"{self.name} correlates with the tracer at {self.band.label}"
        return (
            f"{self.name} correlates with the tracer at {abs(self.significance):.1f}σ, and fitting it erases "
            f"{abs(self.implied_erasure):.2f} of the signal at {self.band.label}"
        )


@dataclass(frozen=True)
class TemplateSignals:
    tracer: str
    detection: float | None
    """The significance of the data's own correlation with the tracer, in σ."""
    untestable: str | None
    """Why the tracer can show nothing, if so."""
    templates: tuple[TemplateSignal, ...]

    @property
    def holding(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.templates if each.holds_signal)


def template_signals(inputs: Inputs, tracer: Tracer) -> TemplateSignals:
    """Test each template against the tracer, on all its scales. `inputs` must hold the data."""
    if inputs.survey is None:
        raise InputError("Testing templates against a `tracer` needs the data.")
    check_tracer(tracer, inputs.footprint.template_names)
    whole = undivided(inputs)
    assert whole.survey is not None
    with one_thread():
        survey = screened(whole.survey)
        correlations = TemplateCorrelations.of(replace(whole, survey=survey), tracer)
        measured, found = correlations.measured, correlations.signals(survey.values)
    untestable = None if measured.is_detected else measured.undetected_sentence
    return TemplateSignals(tracer.name, measured.detection, untestable, found)


def without_signal(inputs: Inputs, tracer: Tracer) -> tuple[Inputs, TemplateSignals]:
    """`inputs` without the templates that hold signal, with the tracer on record and a note for each one left out."""
    found = template_signals(inputs, tracer)
    if found.untestable:
        raise InputError(f"{found.untestable}.")
    if len(found.holding) == len(found.templates):
        raise InputError(
            f"Every template correlates with {tracer.name} ({', '.join(found.holding)}), so none is left to fit. If "
            "they contaminate the tracer, name them in `tracer_foregrounds`. A tracer that shares the sample's "
            "imaging is not independent."
        )
    notes = tuple(f"Left out: {each.sentence()}." for each in found.templates if each.holds_signal)
    kept = without_templates(tracer.recorded_in(inputs), found.holding)
    return replace(kept, notes=kept.notes + notes), found


def without_templates(inputs: Inputs, names: Collection[str]) -> Inputs:
    if not names:
        return inputs
    kept = [name not in names for name in inputs.footprint.template_names]
    footprint = inputs.footprint.with_templates(
        inputs.footprint.templates[:, kept], tuple(n for n in inputs.footprint.template_names if n not in names)
    )
    survey = inputs.survey and replace(inputs.survey, footprint=footprint)
    world = replace(inputs.world, survey=survey) if inputs.world and survey else None
    return replace(inputs, footprint=footprint, survey=survey, world=world)


@dataclass(frozen=True, eq=False)
class TemplateCorrelations:
    """X(t) for each template t, with axes (template, run of bands).

    A correlation pixel by pixel would miss the signal, since a template's own large-scale structure drowns it there.
    """

    measured: TracerMeasurement
    modes: Array
    shares: Array
    """γ = X(t)/X(δ): the template holds γ times the signal. It is NaN where X(δ) is too uncertain to divide by."""
    sigmas: Array
    foreground: Flags

    @classmethod
    def of(cls, inputs: Inputs, tracer: Tracer, seed: int = 0) -> Self:
        """On every scale where the tracer has power."""
        measured = TracerMeasurement.of(inputs, tracer, seed=seed)
        footprint, cross, runs = measured.footprint, measured.without_foregrounds, measured.runs
        modes, foreground = cross.modes(footprint.templates.T), np.isin(footprint.template_names, tracer.foregrounds)
        sums, errors, freedom = np.zeros((3, len(modes), len(runs)))
        for i, own in enumerate(modes):
            by = measured.cross if foreground[i] else cross
            sums[i], scatter = runs @ by.sums(own), runs @ by.scatter(own)
            errors[i] = np.maximum(*(np.linalg.norm(each, axis=1) for each in (scatter, runs @ by.unevenness(own))))
            freedom[i] = [by.degrees_of_freedom(each) for each in scatter]
        student = np.divide(np.abs(sums), errors, out=np.zeros_like(sums), where=errors > 0)
        gaussian = np.minimum(-ndtri(stdtr(freedom, -student)), student)
        total, scatter = (runs @ each for each in measured.denominator(cross))
        usable = np.abs(total) > MIN_DENOMINATOR_SIGMAS * np.linalg.norm(scatter, axis=1)
        return cls(measured, modes, sums / np.where(usable, total, np.nan), np.sign(sums) * gaussian, foreground)

    def signals(self, fitted: Array) -> tuple[TemplateSignal, ...]:
        """Judge each template with its slope β in a joint fit to `fitted`, a map on the whole footprint.

        It holds signal if, over some run of bands, X(t) is significant and |β·γ| > 0.02. The rest are then judged
        again without it, since one of them may take over its slope.
        """
        measured, sigmas = self.measured, np.abs(self.sigmas)
        significant = (sigmas > -ndtri(FLAG_ERROR / (2 * sigmas.size))) & ~self.foreground[:, None]
        target = measured.cross.modes([fitted[measured.rows]])[0]
        holds, erasure = np.zeros(sigmas.shape, bool), np.zeros_like(sigmas)
        while (left := ~holds.any(axis=1)).any():
            erasure[left] = (
                joint_slopes(measured.footprint.geometry, self.modes[left], target)[:, None] * self.shares[left]
            )
            holds[left] = significant[left] & (np.abs(erasure[left]) > MAX_ERASURE)
            if not holds[left].any():
                break
        shown = np.lexsort((sigmas, np.isfinite(self.shares), holds))[:, -1]
        return tuple(
            TemplateSignal(
                name,
                bool(holds[i].any()),
                float(self.sigmas[i, run]),
                float(self.shares[i, run]),
                float(erasure[i, run]),
                measured.span_of(measured.runs[run]),
                bool(self.foreground[i]),
            )
            for i, (name, run) in enumerate(zip(measured.footprint.template_names, shown, strict=True))
        )
