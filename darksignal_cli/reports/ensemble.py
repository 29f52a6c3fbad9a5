"""The document for ensemble spread and disagreement."""

from pathlib import Path

from darksignal_cli.core.advice import Advice, grade_method
from darksignal_cli.core.results import Result
from darksignal_cli.paper.ensemble import Ensemble, Scatter
from darksignal_cli.reports.document import Document, Notes, Table, number
from darksignal_cli.reports.measurements import input_notes
from darksignal_cli.reports.methods import methods_paragraph


def ensemble_document(result: Ensemble, path: Path | None) -> Document:
    widest = max(result.spreads, key=lambda spread: spread.relative)
    rows = [(f"Spread of {spread.method}", *_cells(spread), spread.column) for spread in result.spreads]
    headline = f"{widest.method} moves by {widest.relative:.1%} of the map's s.d. when its training sky is resampled"
    if result.disagreement:
        rows.append(("Disagreement", *_cells(result.disagreement), "DISAGREEMENT"))
        headline += f", the most of these methods; they disagree by {result.disagreement.relative:.1%}"
    caption = f"Spread is the s.d. among {result.members} fits, each to 75% of the spatial blocks. "
    caption += f"The maps are in {path}." if path else "`out=FILE` writes the maps."
    pairs = [(*each.methods, number(each.rms, 4)) for each in result.differences]
    return Document(
        f"{headline}.",
        [
            Table(
                "Scatter of the corrected map", ["", "rms", "Over map s.d.", "99th percentile", "Column"], rows, caption
            ),
            Table("Differences", ["Between", "And", "rms"], pairs, detail=True),
            Notes(
                "Not tested",
                ["Scatter is a warning, not an error bar: methods can agree and be wrong.", grade_first(result)],
            ),
            input_notes(result),
        ],
        methods=methods_paragraph(
            result,
            f"refitted each method {result.members} times to 75% of the sky",
            f"{headline}.",
            not_tested=["Whether any of the methods passes the controls."],
        ),
    )


def grade_first(result: Result) -> Advice:
    """The user's parameters may be for any of several methods, so they are left out."""
    name = result.provenance.options["methods"][0]["name"]
    return grade_method(
        f"Whether {name} passes the gates at its default settings.", name, param=None, crossfit=None, folds=None
    )


def _cells(scatter: Scatter) -> tuple[str, ...]:
    return number(scatter.rms, 4), number(scatter.relative), number(scatter.percentile_99, 4)
