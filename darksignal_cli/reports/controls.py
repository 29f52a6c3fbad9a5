"""The document for a graded method."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from darksignal_cli.core.results import Estimate, Verdict
from darksignal_cli.grading.controls.trials import SPURIOUS, ZERO
from darksignal_cli.grading.controls.verdict import Controls, Graded
from darksignal_cli.grading.gates import GateResult
from darksignal_cli.reports.document import Document, Figure, Notes, Section, Table, interval, number
from darksignal_cli.reports.measurements import INTERVALS, input_notes
from darksignal_cli.reports.methods import graded_paragraph
from darksignal_cli.reports.outliers import outlier_table
from darksignal_cli.reports.plots import draw_by_band, small_panels

GATES_SHOWN = 3
SEVERITY = [Verdict.PASS, Verdict.INCONCLUSIVE, Verdict.FAIL]


def controls_document(result: Controls) -> Document:
    sections = [band_table(result), *control_sections(result), *sky_sections(result), *closing_notes(result)]
    methods = graded_paragraph(result, f"graded {result.method} on up to {result.mocks} mocks of each control")
    return Document(result.reason, sections, result.verdict, methods=methods)


def band_table(result: Graded) -> Table:
    return Table("By scale", ["Band", "Verdict"], [(each.band.label, each.verdict) for each in result.bands])


def sky_sections(result: Graded) -> list[Section]:
    """The outliers, and the mocks beside the data. They are detail unless they withheld a PASS."""
    if result.resemblance is None or result.outliers is None:
        return []
    detail = result.resemblance.problem is None
    rows = [
        (row.band.label, span(row.signal_ratio), number(row.outlier_power, 2), number(row.tail_power, 2))
        for row in result.resemblance.bands
    ]
    caption = "Powers are relative to the mocks' signal. The range is 99.8%."
    columns = ["Band", "The data's signal", "Outliers add", "Far tails add"]
    return [
        outlier_table(result.outliers, detail),
        Table("The mocks beside the data", columns, rows, caption, detail=True),
    ]


def span(estimate: Estimate) -> str:
    return f"{number(estimate.value, 2)} ({number(estimate.low, 2)} to {number(estimate.high, 2)})"


def closing_notes(result: Graded) -> list[Notes]:
    return [
        Notes("Not tested", result.not_tested),
        Notes("Assumptions", result.assumptions, detail=True),
        input_notes(result),
    ]


def control_sections(result: Controls) -> list[Section]:
    overview, clean, contaminated = [], [], []
    for figures in result.controls:
        verdicts = [gate.verdict for gate in result.gates if gate.source == figures.name.id]
        transfer = figures.transfer
        totals = (transfer and transfer.total, transfer and transfer.clean, figures.removal)
        status = str(max(verdicts, key=SEVERITY.index)) if verdicts else "not graded"
        overview.append((figures.name, status, str(figures.mocks), *(number(t.value) if t else "–" for t in totals)))
        for position, row in enumerate(figures.bands):
            start = (
                "" if position else figures.name.id,
                row.band.label,
                interval(row.transfer),
                number(row.linear_transfer.value, 2),
            )
            if figures.name in (ZERO, SPURIOUS):
                assert row.added_power and row.linear_added_power and row.power_bias
                added = f"{number(row.added_power.value, 2)} ({number(row.linear_added_power.value, 2)})"
                clean.append((*start, added, interval(row.power_bias)))
            else:
                contaminated.append((*start, interval(row.leftover_power)))
    stopped = "The run stopped at the first broken gate, so others may be undecided." * (result.verdict is Verdict.FAIL)
    first = ["Control", "Band", "Transfer", "Linear"]
    return [
        Table("Controls", ["With", "Gates", "Mocks", "Transfer", "Clean", "Removal"], overview, stopped),
        *gate_notes(result.gates),
        *([Figure("Transfer and added power by scale", partial(_draw_bands, result))] if clean else []),
        Table(
            "With nothing to remove",
            [*first, "Added (linear)", "Power bias"],
            clean,
            f"{INTERVALS} A PASS is relative to linear regression: the power bias remains in your spectrum.",
            detail=True,
        ),
        Table(
            "With a selection",
            [*first, "Leftover power"],
            contaminated,
            "Leftover contamination is gated only under the selections that the data allow, as fitted.",
            detail=True,
        ),
    ]


def gate_notes(gates: Sequence[GateResult]) -> list[Notes]:
    """The broken gates, or where there is none, the undecided ones."""
    for verdict, title in ((Verdict.FAIL, "Broken gates"), (Verdict.INCONCLUSIVE, "Undecided gates")):
        worst_first = sorted((gate for gate in gates if gate.verdict is verdict), key=lambda gate: -gate.breach)
        if lines := [f"{line[0].upper()}{line[1:]}." for line in map(GateResult.sentence, worst_first)]:
            return [Notes(title, lines[:GATES_SHOWN]), Notes(f"More {title.lower()}", lines[GATES_SHOWN:], detail=True)]
    return []


def _draw_bands(result: Controls) -> Any:
    limits, banded = result.provenance.options["gates"], [figures for figures in result.controls if figures.bands]
    clean = [figures for figures in banded if figures.name in (ZERO, SPURIOUS)]
    titles = [*(f"Transfer with {each.name}" for each in banded), *(f"Added power with {each.name}" for each in clean)]
    figure, panels = small_panels(titles, "Share of the signal", across=3)
    gated, bands = not limits["paper"], [row.band for row in banded[0].bands]
    for axes, figures in zip(panels, banded, strict=False):
        linear = np.array([row.linear_transfer.value for row in figures.bands])
        deficit = limits["max_transfer_deficit" if figures in clean else "max_contaminated_deficit"]
        gates = (linear - deficit, np.full(len(bands), limits["max_transfer"])) if gated else (None, None)
        draw_by_band(axes, bands, [row.transfer for row in figures.bands], linear, *gates)
    for axes, figures in zip(panels[len(banded) :], clean, strict=True):
        linear = np.array([row.linear_added_power.value for row in figures.bands if row.linear_added_power])
        added = [row.added_power for row in figures.bands if row.added_power]
        draw_by_band(axes, bands, added, linear, None, linear + limits["max_added_power_excess"] if gated else None)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure
