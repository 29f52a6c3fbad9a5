"""Documents for several regions and bins."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from darksignal_cli.grading.parts import GradedParts
from darksignal_cli.reports.controls import band_table, closing_notes
from darksignal_cli.reports.document import Document, Notes, Section, Table
from darksignal_cli.reports.methods import graded_paragraph
from darksignal_cli.reports.normalisation import cost_table


def parts_document(result: GradedParts, document_of: Callable[[Any], Document]) -> Document:
    rows = [(p.name, p.result.verdict, f"{p.result.inputs.pixels:,}", p.result.reason) for p in result.parts]
    closing = closing_notes(result)
    merged = {notes.title for notes in closing}
    details = [
        section
        for part in result.parts
        for section in _named(
            part.name, (each for each in document_of(part.result).sections if each.title not in merged)
        )
    ]
    caption = f"The chance of a false FAIL is shared among the {len(rows)}."
    overview = Table("Regions and bins", ["Part", "Verdict", "Pixels", "Why"], rows, caption)
    details = [replace(each, detail=True) for each in details]
    sections = [
        overview,
        band_table(result),
        Notes("What to do next", result.next_steps),
        replace(cost_table(result.normalisation), detail=True),
        *details,
        *closing,
    ]
    return Document(
        result.reason, sections, result.verdict, methods=graded_paragraph(result, "graded each region and bin")
    )


def bins_document(documents: Mapping[str, Document]) -> Document:
    if len(documents) == 1:
        return next(iter(documents.values()))
    sections = [section for name, each in documents.items() for section in _named(name, each.sections)]
    return Document(
        " ".join(each.headline for each in documents.values()),
        sections,
        methods=" ".join(each.methods or "" for each in documents.values()),
    )


def _named(name: str, sections: Iterable[Section]) -> list[Section]:
    return [replace(section, title=f"{name}: {section.title}") for section in sections]
