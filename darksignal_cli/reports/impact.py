"""The document for a correction's effect on published parameters."""

from collections.abc import Iterator, Mapping
from math import floor, isfinite, log10
from typing import Any

import numpy as np

from darksignal_cli.core.advice import Advice, Command
from darksignal_cli.core.results import Estimate, Verdict
from darksignal_cli.experiments.impact.dipole_figures import DipoleImpact
from darksignal_cli.experiments.impact.result import Impact
from darksignal_cli.experiments.impact.verdict import WIDTH_95, ParameterImpact
from darksignal_cli.reports.document import Document, Figure, Notes, Section, Table, number
from darksignal_cli.reports.methods import graded_paragraph
from darksignal_cli.reports.plots import small_panels
from darksignal_cli.statistics.dipole import AXES, DipoleVector

FRAMES = {"G": "Galactic", "C": "equatorial", "E": "ecliptic"}


def impact_document(result: Impact) -> Document:
    sections: list[Section] = [parameter_table(result.parameters)]
    dipoles = {"": result.dipole} if result.dipole else result.dipoles
    sections += [_dipole_table(name, each, result.inputs.geometry["frame"]) for name, each in dipoles.items()]
    sections += [Notes("Next", list(_next_steps(result))), _error_table(result.parameters)]
    if result.spectra:
        rows = [
            (
                f"{b.field_1} × {b.field_2}",
                f"{b.ell_min}–{b.ell_max}",
                number(b.bias_sigmas, 2),
                number(b.missed_sigmas, 2),
            )
            for b in result.spectra
        ]
        sections += [Table("By band", ["Spectrum", "ℓ", "Bias / σ", "Of which missed"], rows, detail=True)]
        sections += [Figure("The bias of each band", lambda: _band_figure(result))]
    inputs = [*result.inputs.notes, f"Templates: {', '.join(result.inputs.templates)}."]
    sections += [Notes("Not tested", result.not_tested), Notes("Tested", result.tested, detail=True)]
    sections += [Notes("Assumptions", result.assumptions, detail=True), Notes("Inputs", inputs, detail=True)]
    findings = [
        f"The debiased {name} was {_with_error(each.debiased.value, each.error or 0.0)}."
        for name, each in result.parameters.items()
        if each.debiased
    ]
    return Document(
        result.reason,
        sections,
        result.verdict,
        "the parameters named, fitted as described under Assumptions",
        methods=graded_paragraph(result, f"measured the effect of {result.method} on {result.mocks} mocks", *findings),
    )


def parameter_table(parameters: Mapping[str, ParameterImpact]) -> Table:
    columns = {
        "Bias": lambda each: _estimate(each.bias, each.sigma),
        "σ": lambda each: _rounded(each.sigma, each.sigma),
        "Bias / σ": lambda each: _estimate(each.bias_sigmas, 0.1),
        "Slope": lambda each: _estimate(each.slope, 0.1),
        "Systematic": lambda each: _rounded(each.systematic_error, each.sigma),
        "Measured": lambda each: _rounded(each.measured, each.sigma),
        "Debiased": lambda each: _with_error(each.debiased.value, each.error, each.sigma) if each.debiased else "–",
    }
    cells = {title: [cell(each) for each in parameters.values()] for title, cell in columns.items()}
    cells = {title: column for title, column in cells.items() if set(column) != {"–"}}
    rows = list(zip(parameters, *cells.values(), strict=True))
    caption = "Errors are 1σ. The slope is d(measured)/d(true), and a debiased error includes the systematic one."
    return Table("Parameters", ["Parameter", *cells], rows, caption)


def _error_table(parameters: Mapping[str, ParameterImpact]) -> Table:
    rows = [
        (
            name,
            _rounded(each.evaluated_at, each.sigma),
            _estimate(each.missed, each.sigma),
            *(_rounded(error, each.sigma) for error in (each.monte_carlo_error, each.selection_error, each.error)),
        )
        for name, each in parameters.items()
    ]
    columns = ["Parameter", "Taken at", "Missed contamination", "Monte Carlo error", "Selection error", "Whole error"]
    return Table("Where the errors come from", columns, rows, detail=True)


def _dipole_table(name: str, dipole: DipoleImpact, frame: str | None) -> Table:
    vectors = {"Before": dipole.before, "After": dipole.measured, "Debiased": dipole.debiased}
    rows = [
        (title, *(number(value, 4) for value in vector), str(DipoleVector.of(vector)))
        for title, vector in vectors.items()
        if vector is not None
    ]
    rows += [
        (f"Response of {axis}", *(number(value, 2) for value in row), "")
        for axis, row in zip(AXES, dipole.response, strict=True)
    ]
    caption = f"The frame is {FRAMES.get(frame or '', 'that of the data')}. "
    caption += f"The response has errors of up to {dipole.response_error.max():.3f}."
    return Table(f"The dipole{f' of {name}' if name else ''}", ["", *AXES, "Amplitude and direction"], rows, caption)


def _next_steps(result: Impact) -> Iterator[str]:
    open_gates = [gate for gate in result.gates if gate.verdict is not Verdict.PASS]
    if result.withheld or not open_gates:
        return
    worst = [result.parameters[gate.control] for gate in open_gates]
    method = result.provenance.options.get("method")
    if any(gate.control.startswith("dipole") for gate in open_gates) and method and not method.get("keep_modes"):
        yield Advice("Fit the dipole alongside the templates.", Command("impact", {"keep_modes": "dipole"}))
    if all(gate.measure == "bias" for gate in open_gates):
        yield Advice("If you publish the debiased value, grade that.", Command("impact", {"debiased": True}))
    if result.verdict is Verdict.INCONCLUSIVE and any(each.monte_carlo_error > each.selection_error for each in worst):
        yield Advice("More mocks would narrow this.", Command("impact", {"mocks": 4 * result.mocks}))
    if any(each.selection_error > max(each.monte_carlo_error, open_gates[0].limit * each.sigma / 2) for each in worst):
        yield "The selection limits this result. Use a method that misses less, or mask where the selection is extreme."


def _band_figure(result: Impact) -> Any:
    figure, panels = small_panels(["Bias, in σ", "Missed contamination, in σ"], "")
    for pair in dict.fromkeys((band.field_1, band.field_2) for band in result.spectra):
        own = [band for band in result.spectra if (band.field_1, band.field_2) == pair]
        centres, label = (
            [np.sqrt(band.ell_min * (band.ell_max + 1)) for band in own],
            " × ".join(pair).replace("$", r"\$"),
        )
        for axes, values in zip(panels, np.transpose([(b.bias_sigmas, b.missed_sigmas) for b in own]), strict=True):
            axes.semilogx(centres, values, "o-", label=label)
    for axes in panels:
        axes.set_xlabel("ℓ")
        axes.axhline(0, color="0.7", linewidth=0.8)
    panels[0].legend(fontsize="small")
    return figure


def _rounded(value: float | None, scale: float) -> str:
    """To the second figure of `scale`."""
    if value is None or np.isnan(value):
        return "–"
    digits = 1 - floor(log10(scale)) if isfinite(scale) and scale > 0 else 4
    return number(value, max(digits, 0)) if -5 < digits < 7 else f"{value:.3g}"


def _with_error(value: float, error: float, scale: float | None = None) -> str:
    return f"{_rounded(value, scale or error)} ± {_rounded(error, scale or error)}"


def _estimate(estimate: Estimate | None, scale: float) -> str:
    if estimate is None or np.isnan(estimate.value):
        return "–"
    return _with_error(estimate.value, (estimate.high - estimate.low) / (2 * WIDTH_95), scale)
