"""Documents for the commands that measure and give no verdict."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from darksignal_cli.core.advice import Advice, Needed, grade_method
from darksignal_cli.core.results import Result
from darksignal_cli.experiments.crossfit import CrossfitComparison
from darksignal_cli.experiments.decompose import Decomposed, Outcome
from darksignal_cli.experiments.inject import Injection
from darksignal_cli.experiments.simulate import Simulation
from darksignal_cli.grading.controls.verdict import sky_sentence
from darksignal_cli.methods.registry import MethodListing
from darksignal_cli.mocks.recipe import SkySummary
from darksignal_cli.reports.document import Document, Figure, Notes, Table, interval, number
from darksignal_cli.reports.plots import small_panels
from darksignal_cli.statistics.decomposition import Transfer

INTERVALS = "± is a 95% interval. Powers are relative to the signal's."


def input_notes(result: Result, sky: SkySummary | None = None) -> Notes:
    templates = f"Templates: {', '.join(result.inputs.templates)}."
    return Notes(
        "Inputs",
        [*result.inputs.notes, templates, *([sky_sentence(sky)] if sky else [])],
        detail=not result.inputs.simulated,
    )


def grade_it(result: Result, **changes: Any) -> Advice:
    method = result.provenance.options.get("method", {}).get("name", Needed("NAME"))
    return grade_method("Whether the method passes the gates.", method, **changes)


def simulation_document(result: Simulation, path: str) -> Document:
    rows = [(name, number(sd)) for name, sd in result.standard_deviations.items()]
    return Document(
        f"Wrote a world of {result.inputs.pixels:,} pixels with {result.contamination} contamination "
        f"and ρ = {number(result.rho)} to {path}.",
        [Table("Parts", ["Map", "s.d."], rows), input_notes(result, result.sky)],
    )


def injection_document(result: Injection) -> Document:
    bands = [(row.band.label, interval(row.transfer)) for row in result.bands]
    return Document(
        f"{result.method} keeps {number(result.transfer.total.value)} of a field injected at ρ = {result.rho:g}; "
        f"linear regression must keep 1 − ρ² = {number(result.linear_closed_form)}.",
        [
            Table(
                "Transfer",
                ["Part", "Kept"],
                _transfer_rows(result.transfer),
                f"± is a 95% interval over {result.mocks} fields.",
            ),
            Table("By scale", ["Band", "Kept"], bands),
            Notes("Not tested", [grade_it(result)]),
            input_notes(result, result.sky),
        ],
    )


def decomposition_document(result: Decomposed) -> Document:
    removed = f" and removes {number(result.removal.value)} of the contamination" if result.removal else ""
    over = (
        f"on {result.mocks} mocks with {result.contamination} contamination" if result.mocks else "on the stored world"
    )
    bands = [(b.band.label, *map(interval, (b.transfer, b.added_power, b.power_bias))) for b in result.bands]
    others = {
        "Aggregate loss (for ranking only)": result.loss,
        "Two-point ratio": result.two_point_ratio,
        "Aperture flux of events": result.aperture_flux,
    }
    terms = [*_outcome_rows(result), *((name, interval(term)) for name, term in others.items() if term)]
    return Document(
        f"{result.method} keeps {number(result.transfer.total.value)} of the signal{removed}, {over}.",
        [
            Table("Split decomposition", ["Term", "Estimate"], terms),
            Table("By scale", ["Band", "Transfer", "Added power", "Power bias"], bands, INTERVALS),
            Notes("Not tested", [grade_it(result)]),
            input_notes(result, result.sky),
        ],
    )


def crossfit_document(result: CrossfitComparison) -> Document:
    columns = [
        [
            (f"R² on the {result.r_squared_on}", interval(scheme.r_squared)),
            *_outcome_rows(scheme),
            *((f"Transfer, {b.band.label}", interval(b.transfer)) for b in scheme.bands),
            *((f"Added, {b.band.label}", interval(b.added_power)) for b in scheme.bands),
        ]
        for scheme in result.schemes
    ]
    rows = [(cells[0][0], *(value for _, value in cells)) for cells in zip(*columns, strict=True)]
    own, blocks, pixels = (number((s.transfer.clean or s.transfer.total).value) for s in result.schemes)
    caption = f"R² is cross-validated, except in-sample. The rest is from {result.mocks} mocks. {INTERVALS}"
    return Document(
        f"{result.method} keeps {own} of the clean signal in-sample, {blocks} cross-fitted over blocks, "
        f"and {pixels} over random pixels.",
        [
            Table("Schemes", ["", *(scheme.scheme for scheme in result.schemes)], rows, caption),
            Figure("Transfer and added power by scale", partial(_draw_schemes, result)),
            Notes("Not tested", [grade_it(result, crossfit="blocks")]),
            input_notes(result, result.sky),
        ],
    )


def methods_document(listings: Sequence[MethodListing]) -> Document:
    rows = [
        (
            each.name,
            f"BROKEN. {each.error}" if each.error else each.summary,
            " ".join(f"{key}={value}" for key, value in each.parameters.items()),
            each.source.partition(" (")[0],
        )
        for each in listings
    ]
    return Document(
        f"Found {len(listings)} correctors; `method` also takes your own module:function.",
        [Table("Methods", ["Name", "What it does", "Parameters", "From"], rows)],
    )


def _draw_schemes(result: CrossfitComparison) -> Any:
    figure, panels = small_panels(["Transfer", "Added power"], "Share of the signal", height=3.2)
    for scheme in result.schemes:
        for axes, quantity in zip(panels, ("transfer", "added_power"), strict=True):
            estimates = [getattr(row, quantity) for row in scheme.bands]
            values, margins = [each.value for each in estimates], [each.high - each.value for each in estimates]
            axes.errorbar([row.band.label for row in scheme.bands], values, margins, fmt="o-", label=scheme.scheme)
    panels[0].legend(frameon=False)
    return figure


def _transfer_rows(transfer: Transfer) -> list[tuple[str, str]]:
    parts = {"Total": transfer.total, "Clean": transfer.clean, "Degenerate": transfer.degenerate}
    return [(f"{name} transfer", interval(part)) for name, part in parts.items()]


def _outcome_rows(outcome: Outcome) -> list[tuple[str, str]]:
    terms = {"Leakage": outcome.leakage, "Noise transfer": outcome.noise_transfer, "Unexplained": outcome.unexplained}
    return [*_transfer_rows(outcome.transfer), *((name, interval(term)) for name, term in terms.items())]
