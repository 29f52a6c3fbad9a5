"""Which templates hold real signal, by their correlation with a tracer."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtr

from darksignal_cli.core.inputs import Inputs
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.geometry.bands import Band
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.regions import undivided
from darksignal_cli.grading.tracer.measurement import TracerMeasurement, check_foregrounds
from darksignal_cli.io.tracer import Tracer
from darksignal_cli.statistics.tracer_cross import smooth_power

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
    with one_thread():
        measured = TracerMeasurement.of(undivided(inputs), tracer)
        check_foregrounds(tracer, inputs.footprint.template_names)
        assert measured.survey is not None
        found = signals_in(measured, measured.survey.values)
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
    world = inputs.world and survey and replace(inputs.world, survey=survey)
    return replace(inputs, footprint=footprint, survey=survey, world=world)


def signals_in(measured: TracerMeasurement, fitted: Array) -> tuple[TemplateSignal, ...]:
    """Test each template t, with its slope β in a joint fit to the map `fitted`, on the tracer's pixels.

    It holds signal if, over some run of bands, X(t) is significant and |β·X(t)/X(δ)| > 0.02. A correlation pixel by
    pixel would miss it, since a template's own large-scale structure drowns the signal there. A template that takes
    over the slope of one that holds signal is judged again without that one.
    """
    footprint, cross, runs = measured.footprint, measured.without_foregrounds, measured.runs
    names, modes = footprint.template_names, cross.modes(footprint.templates.T)
    foreground = np.isin(names, measured.tracer.foregrounds)
    # Axes (template, run).
    sums, errors = np.zeros((2, len(names), len(runs)))
    for i, own in enumerate(modes):
        by = measured.cross if foreground[i] else cross
        sums[i], errors[i] = runs @ by.sums(own), np.linalg.norm(runs @ by.scatter(own), axis=1)
    dof = np.array([measured.span_of(run).modes for run in runs])
    student = np.divide(np.abs(sums), errors, out=np.zeros_like(sums), where=errors > 0)
    sigmas = np.minimum(-ndtri(stdtr(dof, -student)), student)
    total, scatter = (runs @ each for each in measured.denominator(cross))
    usable = np.abs(total) > MIN_DENOMINATOR_SIGMAS * np.linalg.norm(scatter, axis=1)
    significant = (sigmas > -ndtri(FLAG_ERROR / (2 * sigmas.size))) & usable & ~foreground[:, None]

    holds, erasure = np.zeros(sums.shape, bool), np.zeros_like(sums)
    while (left := ~holds.any(axis=1)).any():
        erasure[left] = _slopes(measured, modes[left], fitted)[:, None] * sums[left] / total
        holds[left] = significant[left] & (np.abs(erasure[left]) > MAX_ERASURE)
        if not holds[left].any():
            break
    shown = np.argmax(sigmas + 1e6 * holds + 1e3 * usable, axis=1)
    return tuple(
        TemplateSignal(
            name,
            bool(holds[i].any()),
            float(np.sign(sums[i, run]) * sigmas[i, run]),
            float(erasure[i, run]) if usable[run] else np.nan,
            measured.span_of(runs[run]),
            bool(foreground[i]),
        )
        for i, (name, run) in enumerate(zip(names, shown, strict=True))
    )


def _slopes(measured: TracerMeasurement, modes: Array, fitted: Array) -> Array:
    """The larger of each template's joint slopes: with all modes alike, as linear regression has them, or whitened."""
    target = measured.cross.modes([fitted])[0]
    norms = np.linalg.norm(modes, axis=1) + 1e-300
    columns = modes.T / norms
    plain = np.linalg.lstsq(columns, target)[0]
    roots = smooth_power(measured.footprint.geometry, target - columns @ plain) ** -0.5
    whitened = np.linalg.lstsq(columns * roots[:, None], target * roots)[0]
    return np.where(np.abs(plain) > np.abs(whitened), plain, whitened) / norms
