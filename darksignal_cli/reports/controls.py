"""The document for a graded method."""

from collections.abc import Sequence

from darksignal_cli.core.results import Verdict
from darksignal_cli.experiments.controls.gates import GateResult
from darksignal_cli.experiments.controls.trials import SELECTIONS, SPURIOUS, ZERO
from darksignal_cli.experiments.controls.verdict import Controls, Graded
from darksignal_cli.reports.document import Document, Notes, Table, interval, number
from darksignal_cli.reports.measurements import INTERVALS, input_notes

SEVERITY = [Verdict.PASS, Verdict.INCONCLUSIVE, Verdict.FAIL]


def controls_document(result: Controls) -> Document:
    return Document(result.reason, [*control_sections(result), *closing_notes(result)], result.verdict)


def closing_notes(result: Graded) -> list[Notes]:
    return [Notes("Not tested", result.not_tested), Notes("Assumptions", result.assumptions), input_notes(result)]


def control_sections(result: Controls) -> list[Table | Notes]:
    overview, clean, contaminated = [], [], []
    for figures in result.controls:
        verdicts = [gate.verdict for gate in result.gates if gate.control == figures.name]
        transfer = figures.transfer
        totals = (transfer and transfer.total, transfer and transfer.clean, figures.removal)
        status = str(max(verdicts, key=SEVERITY.index)) if verdicts else "not graded"
        overview.append((figures.name, status, str(figures.mocks), *(number(t.value) if t else "–" for t in totals)))
        for position, row in enumerate(figures.bands):
            start = (
                "" if position else _short(figures.name),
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
    first = ["Control", "Band", "Transfer", "Linear"]
    return [
        Table("Controls", ["With", "Gates", "Mocks", "Transfer", "Clean", "Removal"], overview),
        *gate_notes(result.gates),
        Table(
            "With nothing to remove",
            [*first, "Added (linear)", "Power bias"],
            clean,
            f"{INTERVALS} A PASS is relative to linear regression: the power bias remains in your spectrum.",
        ),
        Table(
            "With a selection",
            [*first, "Leftover power"],
            contaminated,
            "Leftover contamination is shown, and not gated.",
        ),
    ]


def gate_notes(gates: Sequence[GateResult]) -> list[Notes]:
    """The broken gates, or where there is none, the undecided ones."""
    for verdict, title in ((Verdict.FAIL, "Broken gates"), (Verdict.INCONCLUSIVE, "Undecided gates")):
        if lines := [gate.sentence() for gate in gates if gate.verdict is verdict]:
            return [Notes(title, [f"{line[0].upper()}{line[1:]}." for line in lines])]
    return []


def _short(control: str) -> str:
    return SELECTIONS.get(control) or control.split()[0]
