"""Documents for several regions and bins."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from darksignal_cli.experiments.regions.cost import MOCKS, NormalisationCost
from darksignal_cli.experiments.regions.verdict import GradedParts
from darksignal_cli.reports.controls import closing_notes
from darksignal_cli.reports.document import Document, Table, interval


def parts_document(result: GradedParts, document_of: Callable[[Any], Document]) -> Document:
    rows = [(p.name, p.result.verdict, f"{p.result.inputs.pixels:,}", p.result.reason) for p in result.parts]
    closing = closing_notes(result)
    details = [
        replace(section, title=f"{part.name}: {section.title}")
        for part in result.parts
        for section in document_of(part.result).sections
        if section.title not in (notes.title for notes in closing)
    ]
    caption = f"The chance of a false FAIL is shared among the {len(rows)}."
    overview = Table("Regions and bins", ["Part", "Verdict", "Pixels", "Why"], rows, caption)
    return Document(result.reason, [overview, cost_table(result.normalisation), *details, *closing], result.verdict)


def cost_table(costs: Mapping[str, Sequence[NormalisationCost]]) -> Table:
    rows = [
        (f"{name} {cost.band.label}".strip(), interval(cost.transfer), interval(cost.power_kept))
        for name, by_band in costs.items()
        for cost in by_band
    ]
    caption = (
        f"Against one mean for the whole footprint, on {MOCKS} mocks. Every method loses this, and it is not gated."
    )
    return Table("Signal left after normalising each region", ["Band", "Transfer", "Power kept"], rows, caption)


def bins_document(documents: Mapping[str, Document]) -> Document:
    sections = [
        replace(section, title=f"{name}: {section.title}")
        for name, each in documents.items()
        for section in each.sections
    ]
    return Document(" ".join(each.headline for each in documents.values()), sections)
