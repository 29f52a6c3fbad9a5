"""The document for audited weights."""

from dataclasses import replace
from math import isfinite, isnan
from typing import Any

import numpy as np

from darksignal_cli.grading.audit.data_tier import DataEvidence
from darksignal_cli.grading.audit.verdict import Audit
from darksignal_cli.grading.audit.weights_tier import USUAL_RANGE
from darksignal_cli.reports.controls import closing_notes, control_sections, gate_notes, sky_sections, span
from darksignal_cli.reports.document import Document, Figure, Notes, Section, Table, interval, number
from darksignal_cli.reports.methods import graded_paragraph
from darksignal_cli.reports.plots import draw_by_band, is_constant, sky_caption, sky_maps, small_panels
from darksignal_cli.reports.sky import sky_figures
from darksignal_cli.reports.tracer import tracer_scope, tracer_sections

TIERS = {1: "weights and templates", 2: "weights, templates and data", 3: "weights, templates, data and corrector"}
REMAINDERS = {
    "negligible": "The remainder is negligible.",
    "smoothed": "The remainder follows smoothed versions of these templates.",
    "flexible": "The remainder is a flexible function of these templates.",
    "unclear": "The remainder follows these templates only in part: one may be missing.",
    "unexplained": "The remainder follows none of these templates: a template seems to be missing, or it is noise.",
}
TEMPLATES_SHOWN = 12
STEPS_ON_SCREEN = 2
NOTABLE = 0.05
FROM_ONE_SKY = "Estimates from one sky, against the selections that the data allow."


def audit_document(result: Audit) -> Document:
    """The screen has the deciding table and the first steps. Everything else is detail."""
    table, of_signal = _deciding_table(result), tracer_sections(result)
    shown: list[Section] = [table]
    if result.tracer:
        # Where a template holds signal, the tracer sees what the data alone cannot.
        traced = of_signal.pop(0)
        shown = [traced, table] if result.data and not _holding(result) else [traced]
        of_signal += [table] * bool(result.data and _holding(result))
    on_screen = STEPS_ON_SCREEN + 1 - len(shown)
    steps = Notes("What to do next", result.next_steps[:on_screen])
    details: list[Section] = [Notes("Other steps", result.next_steps[on_screen:]), _summary(result)]
    details += gate_notes([gate for gate in result.gates if not result.controls or gate not in result.controls.gates])
    details += [*of_signal, *sky_sections(result)]
    if result.sky:
        details += sky_figures(result.sky, result.outliers, "these weights")
    if result.data:
        details += _data_sections(result, result.data)
    details += _weight_sections(result)
    if result.controls:
        details += control_sections(result.controls)
    rest = [*details, *closing_notes(result)]
    sections = [*shown, steps, *(replace(each, detail=True) for each in rest)]
    scope = tracer_scope(result) or Document.scope
    return Document(result.reason, sections, result.verdict, scope=scope, methods=_methods(result))


def _deciding_table(result: Audit) -> Table:
    if result.data is None:
        return _loss_table(result)
    data, estimates = result.data, {row.band: row for row in result.data.bands}
    rows = []
    for band, verdict in ((each.band, each.verdict) for each in result.bands):
        row = estimates.get(band)
        figures = (interval(row.transfer), interval(row.erased), span(row.added_power)) if row else ("withheld",) * 3
        rows.append((band.label, str(verdict), *figures))
    worst = min((trend for trend in data.trends if not isnan(trend.p_after)), key=lambda t: t.p_after, default=None)
    most = f" (most in {worst.template})" if worst and worst.p_after < NOTABLE else ""
    caption = (
        f"Over all scales, p = {_p(data.p_contamination_left)} for trends left in{most}, {_p(data.p_own_trend)} for a "
        f"trend with the weights, and {_p(data.p_overfitted)} for overfitting."
    )
    if holding := _holding(result):
        caption += f" These figures miss what is erased through {', '.join(holding)}."
    return Table(
        "By scale", ["Band", "Verdict", "Transfer", "Lost beyond linear", "Added beyond linear"], rows, caption
    )


def _holding(result: Audit) -> list[str]:
    """The templates through which the weights erase real signal, or may."""
    found = result.tracer.holding if result.tracer else result.slopes.suspects if result.slopes else ()
    return [name for name in found if name not in result.left_out]


def _loss_table(result: Audit) -> Table:
    """A bound of the whole signal or more says nothing, so it is left out, and so is a column of those."""
    bands = result.weights.bands
    columns = {
        "Band": [row.band.label for row in bands],
        "Verdict": [str(row.verdict) for row in result.bands],
        "Expected loss": [interval(row.basis_loss) for row in bands],
        "A linear fit's loss": [interval(row.forced_loss) for row in bands],
    }
    bounds = {
        "Worst case": [row.whole_bound for row in bands],
        "Worst case, beyond the smooth part": [row.remainder_bound for row in bands],
    }
    shown = {name: [number(b) if b < 1 else "no limit" for b in each] for name, each in bounds.items() if min(each) < 1}
    if result.data or result.tracer:
        del columns["Verdict"]
    caption = "Shares of the signal. The expected loss is that of a least-squares fit as flexible as their smooth part"
    caption += "." if result.weights.remainder == "negligible" else "; the rest of them may lose more."
    return Table(
        "What weights like these erase",
        [*columns, *shown],
        list(zip(*(columns | shown).values(), strict=True)),
        caption,
    )


def _methods(result: Audit) -> str:
    figures = []
    if result.data and result.data.bands and not _holding(result):
        kept = ", ".join(f"{interval(row.transfer)} at {row.band.label}" for row in result.data.bands)
        figures.append(f"We estimate that the weights keep {kept} of the signal (95% intervals).")
    elif not result.data:
        lost = ", ".join(f"{interval(row.basis_loss)} at {row.band.label}" for row in result.weights.bands)
        figures.append(f"A least-squares fit as flexible as their smooth part loses {lost} of the signal.")
    if result.data:
        figures.append(f"The p-value for trends left with the templates was {_p(result.data.p_contamination_left)}.")
    if (tracer := result.tracer) and isfinite(tracer.erased.high):
        share = f"{span(tracer.erased)} of the sample's correlation with an independent tracer"
        figures.append(f"The weights erase {share} at {tracer.overall.band.label} (95% interval).")
    return graded_paragraph(result, f"audited our systematics weights, given the {TIERS[result.tier]},", *figures)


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
    maps = {name: each for name, each in result.maps.items() if name == "Weights" or not is_constant(each)}
    same = " These are the default corrector's weights." * (len(maps) < len(result.maps))
    drivers = [(d.template, number(d.correlation), f"{d.own_share:.1%}") for d in result.weights.drivers]
    return [
        *([_loss_table(result)] if result.data or result.tracer else []),
        Table(
            "What drives the weights",
            ["Template", "Correlation", "Explained by it alone"],
            drivers[:TEMPLATES_SHOWN],
            f"The strongest {TEMPLATES_SHOWN} of {len(drivers)}." if len(drivers) > TEMPLATES_SHOWN else "",
        ),
        Figure(
            "The weights on the sky",
            lambda: sky_maps(result.footprint.geometry, maps),
            sky_caption(result.footprint.geometry) + same,
        ),
    ]


def _data_sections(result: Audit, data: DataEvidence) -> list[Section]:
    listed = sorted(data.trends, key=lambda trend: (isnan(trend.p_after), trend.p_after))
    trends, blind = [trend for trend in listed if not isnan(trend.p_after)][:TEMPLATES_SHOWN], not data.bands

    def draw_trends() -> Any:
        figure, panels = small_panels(
            [trend.template for trend in trends], "Contrast, in σ" if blind else "Density contrast"
        )
        for axes, trend in zip(panels, trends, strict=True):
            deciles = np.arange(1, len(trend.centres) + 1)
            axes.fill_between(deciles, -trend.error, trend.error, color="0.85", label="Chance, ±1σ")
            axes.plot(deciles, trend.before, "o--", color="0.45", markersize=3, label="Before")
            axes.plot(deciles, trend.after, "o-", markersize=3, label="After")
            axes.set_xticks(deciles[::3], [f"{centre:.3g}" for centre in trend.centres[::3]])
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
        return figure

    def draw_transfer() -> Any:
        figure, (axes,) = small_panels(["Estimated transfer"], "Share of the signal kept", height=3.2)
        linear = np.array([row.transfer.value + row.erased.value for row in data.bands])
        rows = [row.band for row in data.bands], [row.transfer for row in data.bands]
        draw_by_band(axes, *rows, linear, None, None)
        edges = [data.bands[0].band.low, *(row.band.high for row in data.bands)]
        fails = linear - result.limits.max_contaminated_deficit
        passes = linear - result.limits.max_unproved_deficit
        axes.stairs(passes, edges, baseline=None, color="#17692f", linestyle="--", label="PASS if shown to be above")
        axes.stairs(fails, edges, baseline=None, color="#b3261e", linestyle=":", label="FAIL if shown to be below")
        figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9)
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
            [(t.template, _p(t.p_before), _p(t.p_after)) for t in listed],
            joint,
        ),
        *(
            [Figure("Density in deciles of each template", draw_trends, "Ticks give the template's mean in a decile.")]
            if trends
            else []
        ),
        *([] if blind or _holding(result) else [Figure("Transfer by scale", draw_transfer, FROM_ONE_SKY)]),
    ]


def _p(value: float) -> str:
    if isnan(value):
        return "not tested"
    return f"{value:.2g}" if value >= 1e-6 else "< 1e-6"
