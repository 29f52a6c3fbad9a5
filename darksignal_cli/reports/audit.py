"""The document for audited weights."""

from dataclasses import astuple
from typing import Any

import numpy as np

from darksignal_cli.grading.audit.data_tier import DataEvidence
from darksignal_cli.grading.audit.verdict import Audit
from darksignal_cli.grading.audit.weights_tier import USUAL_RANGE
from darksignal_cli.reports.controls import closing_notes, control_sections, gate_notes
from darksignal_cli.reports.document import Document, Figure, Notes, Section, Table, interval, number
from darksignal_cli.reports.plots import draw_by_band, sky_maps, small_panels

TIERS = {1: "weights and templates", 2: "weights, templates and data", 3: "weights, templates, data and corrector"}
REMAINDERS = {
    "negligible": "The remainder is negligible.",
    "flexible": "The remainder is a flexible function of these templates.",
    "unclear": "The remainder follows these templates only in part: one may be missing.",
    "unexplained": "The remainder follows none of these templates: a template seems to be missing, or it is noise.",
}
TEMPLATES_SHOWN = 12


def audit_document(result: Audit) -> Document:
    sections: list[Section] = [_summary(result), *gate_notes([g for g in result.gates if g.source == "data"])]
    if result.data:
        sections += _data_sections(result, result.data)
    sections += _weight_sections(result)
    if result.controls:
        sections += control_sections(result.controls)
    untested, *rest = closing_notes(result)
    return Document(
        result.reason, [*sections, untested, Notes("What to do next", result.next_steps), *rest], result.verdict
    )


def _summary(result: Audit) -> Notes:
    weights, extremes = result.weights, result.weights.extremes
    lines = [
        f"Tier {result.tier}: {TIERS[result.tier]}.",
        f"Risk of erasure, from the weights alone: {result.risk}; {result.risk_reason}.",
        f"A smooth function of the templates ({weights.basis}, in {weights.link}; {weights.degrees_of_freedom} degrees "
        f"of freedom) explains {weights.explained:.1%} of the weights. {REMAINDERS[weights.remainder]}",
        f"The weights run from {extremes.lowest:.3g} to {extremes.highest:.3g}, and raise the shot noise by "
        f"{extremes.shot_noise_factor - 1:.1%}.",
    ]
    if extremes.pixels_outside_usual_range:
        lines.append(
            f"Extreme weights: {extremes.pixels_outside_usual_range:,} pixels lie outside {USUAL_RANGE[0]:g} to "
            f"{USUAL_RANGE[1]:g}. Most surveys mask or clip them."
        )
    if check := result.reproduction:
        lines.append(
            f"The method {'reproduces' if check.reproduced else 'does not reproduce'} the weights: they differ from "
            f"its own by {check.difference:.2g} rms, and its seeds from each other by {check.seed_scatter:.2g}."
        )
    return Notes("Evidence", lines)


def _weight_sections(result: Audit) -> list[Section]:
    bounds = [
        (
            row.band.label,
            interval(row.forced_loss),
            interval(row.basis_loss),
            *map(number, (row.whole_bound, row.remainder_bound, row.remainder_added_power)),
        )
        for row in result.weights.bands
    ]
    drivers = [(d.template, number(d.correlation), f"{d.own_share:.1%}") for d in result.weights.drivers]
    return [
        Table(
            "What the weights can have erased",
            ["Band", "Linear fit loses", "Smooth fit loses", "Bound, whole", "Bound, remainder", "Remainder can add"],
            bounds,
            "Shares of the signal. The losses are forced on any least-squares fit. A bound is a worst case, and a "
            "large one is no evidence of erasure.",
        ),
        Table(
            "What drives the weights",
            ["Template", "Correlation", "Explained by it alone"],
            drivers[:TEMPLATES_SHOWN],
            f"The strongest {TEMPLATES_SHOWN} of {len(drivers)}." if len(drivers) > TEMPLATES_SHOWN else "",
        ),
        Figure(
            "Sky maps",
            lambda: sky_maps(result.footprint.geometry, result.maps),
            "Equal-area views. Grey is outside the footprint.",
        ),
    ]


def _data_sections(result: Audit, data: DataEvidence) -> list[Section]:
    trends, blind = sorted(data.trends, key=lambda trend: trend.p_after)[:TEMPLATES_SHOWN], not data.bands
    bands = [
        (
            row.band.label,
            interval(row.transfer),
            interval(row.erased),
            "{} ({} to {})".format(*(number(each, 2) for each in astuple(row.added_power))),
        )
        for row in data.bands
    ]

    def draw_trends() -> Any:
        figure, panels = small_panels(
            [trend.template for trend in trends], "Contrast, in σ" if blind else "Density contrast"
        )
        for axes, trend in zip(panels, trends, strict=True):
            deciles = np.arange(1, len(trend.centres) + 1)
            axes.fill_between(deciles, -trend.error, trend.error, color="0.85", label="Mocks, ±1σ")
            axes.plot(deciles, trend.before, "o--", color="0.45", markersize=3, label="Before")
            axes.plot(deciles, trend.after, "o-", markersize=3, label="After")
            axes.set_xticks(deciles[::3], [f"{centre:.3g}" for centre in trend.centres[::3]])
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
        return figure

    def draw_transfer() -> Any:
        figure, (axes,) = small_panels(["Estimated transfer"], "Share of the signal kept", height=3.2)
        linear = np.array([row.transfer.value + row.erased.value for row in data.bands])
        rows = [row.band for row in data.bands], [row.transfer for row in data.bands]
        draw_by_band(axes, *rows, linear, linear - result.limits.max_unproved_deficit, None)
        edges = [data.bands[0].band.low, *(row.band.high for row in data.bands)]
        fails = linear - result.limits.max_contaminated_deficit
        axes.stairs(fails, edges, baseline=None, color="#b3261e", linestyle=":", label="FAIL if shown to be below")
        axes.legend(frameon=False, fontsize=9)
        return figure

    low, high = data.chi_squared_range
    joint = (
        f"Jointly χ² = {data.chi_squared:.0f}, where sound weights give {low:.0f} to {high:.0f}: p = "
        f"{data.p_contamination_left:.2g} for contamination left, and {data.p_overfitted:.2g} for overfitting. "
        f"For a trend with the weights themselves, p = {data.p_own_trend:.2g}."
    )
    if not data.reference_passes:
        joint += " The default corrector leaves trends in these data too, so erasure cannot FAIL the weights."
    return [
        Table(
            "Trends with the templates",
            ["Template", "p before", "p after"],
            [(t.template, _p(t.p_before), _p(t.p_after)) for t in trends],
            joint,
        ),
        Figure("Density in deciles of each template", draw_trends),
        Table(
            "Against the selections that the data allow",
            ["Band", "Transfer", "Lost beyond linear", "Added beyond linear"],
            bands,
            "Estimates from one sky, with 95% intervals. Added power runs from what is proved to what is possible.",
        ),
        *([] if blind else [Figure("Transfer by scale", draw_transfer)]),
    ]


def _p(value: float) -> str:
    return f"{value:.2g}" if value >= 1e-6 else "< 1e-6"
