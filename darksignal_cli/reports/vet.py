"""The document for vetted inputs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from darksignal_cli.experiments.vet.part import VettedPart
from darksignal_cli.experiments.vet.survey import AdviceCost, Vetted
from darksignal_cli.experiments.vet.templates import VettedTemplate
from darksignal_cli.grading.controls.verdict import Graded
from darksignal_cli.reports.controls import sky_sections
from darksignal_cli.reports.document import Document, Figure, Notes, Section, Table, number
from darksignal_cli.reports.measurements import input_notes
from darksignal_cli.reports.methods import methods_paragraph
from darksignal_cli.reports.outliers import outlier_table
from darksignal_cli.reports.plots import mask_map, sky_caption
from darksignal_cli.reports.sky import sky_figures

TEMPLATES_ON_SCREEN = 8
FINDINGS_ON_SCREEN = 5
# A smaller change in what a fit keeps of the dipole is not worth a line on the screen.
DIPOLE_CHANGE = 0.02
SIGNAL = {True: "YES", False: "no", None: "not tested"}


def vet_document(result: Vetted, mask: Path | None = None) -> Document:
    count, cost = len(result.findings), result.cost
    headline = f"Found {count} {'thing' if count == 1 else 'things'} to mend." if count else "Found nothing to mend."
    headline += f" Wrote the advised mask to {mask}; it costs {cost.area_lost:.2%} of the area." if mask else ""
    findings = [f"{line if len(result.parts) > 1 else line[0].upper() + line[1:]}." for line in result.findings]
    ranked = sorted(result.templates, key=lambda each: (not each.holds_signal, -each.removes))
    templates, more = _template_table(ranked, result.parts), len(ranked) - TEMPLATES_ON_SCREEN
    dipole = [cost.dipole.sentence()] if cost.dipole else []
    costly = cost.dipole and cost.dipole.change > DIPOLE_CHANGE
    sections: list[Section] = [
        Notes("Findings", findings[:FINDINGS_ON_SCREEN]),
        Notes("More findings", findings[FINDINGS_ON_SCREEN:], detail=True),
        replace(templates, rows=templates.rows[:TEMPLATES_ON_SCREEN]),
        replace(templates, title=f"{more} more templates", rows=templates.rows[TEMPLATES_ON_SCREEN:], detail=True),
        Notes("What to do next", [*result.next_steps, *(dipole if costly else [])]),
        Notes("What the advice costs", [_masking_sentence(cost), *dipole], detail=True),
        replace(outlier_table(result.outliers), detail=True),
        *_mask_figure(result),
        *(each for part in result.parts for each in _part_sections(part, len(result.parts) > 1)),
        Notes("Not tested", result.not_tested, detail=True),
        replace(input_notes(result), detail=True),
    ]
    return Document(
        headline, sections, scope="the inputs to a correction, and grades no weights", methods=_methods(result)
    )


def _template_table(templates: Sequence[VettedTemplate], parts: Sequence[VettedPart]) -> Table:
    rows = [
        (
            each.name,
            SIGNAL[each.holds_signal],
            number(each.noise, 2),
            f"{each.most_like} ({number(each.correlation, 2)})" if each.most_like else "–",
            f"{each.trend:.2%}",
            f"{each.removes:.2%}",
            number(each.forced_loss),
        )
        for each in templates
    ]
    worst = max(parts, key=lambda part: part.forced_loss)
    caption = (
        f"Noise is over its s.d. Trends are rms contrasts. Together the templates cost {worst.forced_loss:.2f} of the "
        f"signal at {worst.band.label}."
    )
    columns = ["Template", "Holds signal", "Noise", "Most like", "Trend", "Only it removes", "Forced loss"]
    return Table("Templates", columns, rows, caption)


def _part_sections(part: VettedPart, several: bool) -> list[Section]:
    cuts = [(cut.reason, f"{cut.pixels:,}", f"{cut.area:.2%}") for cut in part.cuts]
    tails = [(t.template, f"{t.side} {t.cut:.4g}", f"{t.offset:+.1%}", number(t.scatter, 1)) for t in part.tails]
    steps = [(s.where, number(s.size), number(s.error), "YES" if s.significant else "no") for s in part.steps]
    dipole = f" The corrected map's dipole is {part.dipole}, which may be real." if part.dipole else ""
    _, resemblance = sky_sections(cast(Graded, part))
    sections: list[Section] = [
        *([_template_table(part.templates, [part])] if several else []),
        Table("Pixels to mask", ["Why", "Pixels", "Area"], cuts),
        Table("Bad tails", ["Template", "Where", "Offset", "Variance over the rest's"], tails),
        Table(
            "Steps that no template traces",
            ["Side", "Step", "Error", "Advised"],
            steps,
            f"Each is fitted with the templates and a free dipole.{dipole}",
        ),
        replace(resemblance, title=f"{resemblance.title}, with the advised mask and regions, and every template"),
        *sky_figures(part.sky, part.outliers, "the default corrector's weights"),
    ]
    prefix = f"{part.name}: " if several else ""
    return [replace(each, title=prefix + each.title, detail=True) for each in sections]


def _mask_figure(result: Vetted) -> list[Figure]:
    layout = result.layout
    if layout.kept.all() and len(layout.regions) == 1:
        return []
    caption = sky_caption(layout.geometry)
    return [
        Figure(
            "The advised mask", lambda: mask_map(layout.geometry, layout.kept, layout.labels, layout.regions), caption
        )
    ]


def _masking_sentence(cost: AdviceCost) -> str:
    erased = f" Choosing outliers from the data erases {number(cost.signal_erased)} of mock signals added to them."
    return f"The mask takes {cost.masked_pixels:,} pixels, {cost.area_lost:.2%} of the area." + erased * bool(
        cost.signal_erased
    )


def _methods(result: Vetted) -> str:
    tests = {each.signal_test for each in result.templates}
    how = (
        "by its correlation with an independent tracer" if "tracer" in tests else "by how its slope changes with scale"
    )
    return methods_paragraph(
        result,
        "examined our map and templates",
        f"We tested each template for signal {how}." if tests != {None} else "",
        "We searched the map for outlying pixels, for bad tails of the templates, and for steps in latitude, each "
        "fitted jointly with a dipole.",
        f"The findings were: {'; '.join(result.findings)}." if result.findings else "No fault was found.",
        _masking_sentence(result.cost) if result.cost.masked_pixels else "",
        not_tested=result.not_tested,
    )
