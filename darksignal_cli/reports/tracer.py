"""What a tracer, or the slopes, show of real signal in the weights and the templates."""

from collections.abc import Sequence
from math import isfinite, isnan
from typing import TYPE_CHECKING, Any

import numpy as np

from darksignal_cli.core.results import Estimate, Verdict
from darksignal_cli.grading.slopes import SlopeEvidence
from darksignal_cli.grading.tracer.erasure import ErasedShare
from darksignal_cli.grading.tracer.evidence import CrossSpectra, TracerEvidence
from darksignal_cli.grading.tracer.templates import TemplateSignal, TemplateSignals
from darksignal_cli.reports.document import Figure, Section, Table, number
from darksignal_cli.reports.plots import small_panels

if TYPE_CHECKING:
    from darksignal_cli.grading.audit.verdict import Audit

TEMPLATES_SHOWN = 12


def tracer_sections(result: "Audit") -> list[Section]:
    sections: list[Section] = []
    if tracer := result.tracer:
        sections += [_erasure_table(tracer, result.limits.max_transfer_deficit), _template_table(tracer.templates)]
        if spectra := tracer.spectra:
            caption = "Pseudo-C_ℓ, with 1σ errors. Weights that erase nothing do not correlate with the tracer."
            sections.append(Figure("Cross-spectra with the tracer", lambda: _draw_spectra(spectra), caption))
    if result.slopes and result.slopes.templates:
        sections += _slope_sections(result.slopes)
    return sections


def tracer_scope(result: "Audit") -> str | None:
    """What a verdict covers, where a tracer changes that."""
    if result.tracer is None:
        return None
    if result.data is None:
        return "the sample's correlation with this tracer. It says nothing of the auto-spectrum or of contamination"
    return (
        "the angular clustering of one sample, and its correlation with this tracer. It says nothing of P(k) multipoles"
    )


def left_out_sentence(found: TemplateSignals | None) -> str:
    """For the headline of a correction."""
    if found is None:
        return ""
    if not found.holding:
        return "The tracer finds signal in no template."
    return " ".join(f"Left out: {each.sentence()}." for each in found.templates if each.holds_signal)


def template_sections(found: TemplateSignals | None) -> list[Section]:
    return [] if found is None else [_template_table(found.templates)]


def _erasure_table(tracer: TracerEvidence, limit: float) -> Table:
    imprinted = tracer.overall.as_stored is not None

    def line(label: str, row: ErasedShare) -> tuple[str, ...]:
        verdict = Verdict.INCONCLUSIVE if tracer.untestable and row.verdict is Verdict.PASS else row.verdict
        stored = [number(row.as_stored or 0.0)] * imprinted
        said = f"{verdict}: a foreground?" if row.foreground_explains else verdict
        return label, number(row.erased.value), _limits(row.erased), *stored, number(row.chance_loss), said

    by_scale = {row.band.low: line(row.band.label, row) for row in tracer.bands}
    by_scale |= {band.low: (band.label, *["–"] * (3 + imprinted), "not tested") for band in tracer.untested}
    rows = [by_scale[low] for low in sorted(by_scale)]
    rows += [line("All tested", tracer.overall)] if len(tracer.bands) > 1 else []
    detected = (
        f" The data correlate with it at {tracer.detection:.0f}σ." if isfinite(tracer.detection or np.nan) else ""
    )
    return Table(
        "Erased share of the correlation with the tracer",
        ["Band", "Erased", "95% interval", *["With the mask's imprint"] * imprinted, "Chance loss", "Verdict"],
        rows,
        f"PASS excludes a share, of either sign, more than {limit:g} beyond the chance loss. FAIL shows one.{detected}",
    )


def _limits(estimate: Estimate) -> str:
    if isnan(estimate.value):
        return "–"
    return f"{number(estimate.low)} to {number(estimate.high)}" if isfinite(estimate.high) else "unbounded"


def _template_table(templates: Sequence[TemplateSignal]) -> Table:
    ranked = sorted(templates, key=lambda each: (not each.holds_signal, -abs(each.significance)))
    rows = [
        (
            each.name,
            f"{each.significance:+.1f}σ",
            each.band.label,
            number(each.implied_erasure),
            "foreground" if each.foreground else "yes" if each.holds_signal else "no",
        )
        for each in ranked[:TEMPLATES_SHOWN]
    ]
    return Table(
        "Templates against the tracer",
        ["Template", "Correlation", "Most at", "Its slope erases", "Erases signal"],
        rows,
        "A template counts if its correlation is significant, and its slope erases more than 0.02.",
        detail=True,
    )


def _draw_spectra(spectra: CrossSpectra) -> Any:
    figure, (sample, weights) = small_panels(["The sample × the tracer", "1/weight × the tracer"], "ℓ·C_ℓ", 2, 3.2)
    ell = spectra.scales
    if spectra.after is None:
        sample.plot(ell, ell * spectra.before[0], color="0.45", label="The cross-spectrum given")
    else:
        sample.errorbar(ell * 0.98, *(ell * spectra.before), fmt="s", color="0.45", markersize=4, label="Before")
        sample.errorbar(ell * 1.02, *(ell * spectra.after), fmt="o", markersize=4, label="After")
    weights.errorbar(ell, *(ell * spectra.selection), fmt="o", markersize=4, label="Taken by the weights")
    for axes in (sample, weights):
        axes.axhline(0, color="0.7", linewidth=0.8)
        axes.set(xscale="log", xlabel="ℓ")
        axes.legend(frameon=False, fontsize=9)
    return figure


def _slope_sections(slopes: SlopeEvidence) -> list[Section]:
    tested = (each for each in slopes.templates if not isnan(each.p_value))
    ranked = sorted(tested, key=lambda each: (not each.suspect, each.p_value))[:TEMPLATES_SHOWN]
    rows = [
        (
            each.name,
            number(each.noise, 2),
            f"{each.p_value:.2g}",
            number(each.implied_erasure),
            "yes" if each.suspect else "no",
        )
        for each in ranked
    ]

    def draw() -> Any:
        figure, panels = small_panels([each.name for each in ranked], "Slope for one s.d.")
        centres = [np.sqrt(band.low * band.high) for band in slopes.bands]
        for axes, each in zip(panels, ranked, strict=True):
            axes.axhline(0, color="0.7", linewidth=0.8)
            colour = "#b3261e" if each.suspect else None
            axes.errorbar(centres, each.slopes, np.nan_to_num(each.errors), fmt="o", markersize=4, color=colour)
            axes.set(xscale="log", xlabel=slopes.bands[0].label.split()[2])
        return figure

    return [
        Table(
            "Slopes that change with scale",
            ["Template", "Its noise", "p", "Erased, if signal", "Suspect"],
            rows,
            "A plain systematic has one slope, and noise in a template only weakens it on small scales.",
            detail=True,
        ),
        Figure(
            "Slope of the density on each template, by scale", draw, "A joint linear fit in each band, with 1σ errors."
        ),
    ]
