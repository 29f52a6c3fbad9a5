"""The document and the figure for a case study."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from darksignal_cli.core.corrector import SELECTION_FLOOR
from darksignal_cli.geometry.bands import Band
from darksignal_cli.paper.case_study.compare import CaseStudy, Injected
from darksignal_cli.reports.document import Document, Notes, Table, interval, number
from darksignal_cli.reports.ensemble import grade_first
from darksignal_cli.reports.figures import add_legend, draw_estimates, log_x, method_styles, panels
from darksignal_cli.reports.measurements import input_notes
from darksignal_cli.reports.methods import methods_paragraph


def case_study_document(result: CaseStudy) -> Document:
    cases, factors = result.methods, result.power_disagreement
    variances = [
        (case.method, *map(interval, (case.surviving_variance, case.block_surviving_variance, case.block_r_squared)))
        for case in cases
    ]
    columns = {case.method: case.power_ratios for case in cases} | ({"Largest / smallest": factors} if factors else {})
    powers = [(band.label, *(number(each[i]) for each in columns.values())) for i, band in enumerate(result.bands)]
    injections = [(case.method, *_injection_cells(each)) for case in cases for each in case.injections]
    floored = [
        f"{case.method} predicted a selection below {SELECTION_FLOOR} in {case.floored_pixels:,} pixels in-sample and "
        f"{case.block_floored_pixels:,} cross-fitted. Their tenfold weights can dominate the variance."
        for case in cases
        if case.floored_pixels or case.block_floored_pixels
    ]
    scatter = result.disagreement
    by_pixel = f" Pixel by pixel, the methods disagree by {scatter.relative:.1%} of the map's s.d." if scatter else ""
    return Document(
        _headline(result),
        [
            Table(
                "Variance",
                ["Method", "Surviving", "Surviving, cross-fitted", "Block-CV R²"],
                variances,
                "± is a 95% interval from leaving out spatial blocks.",
            ),
            Table(
                "Band power, corrected over uncorrected",
                ["Band", *columns],
                powers,
                f"Pseudo-power, with shot noise and without mask deconvolution.{by_pixel}",
                detail=True,
            ),
            Table(
                "Transfer of an injected field",
                ["Method", "ρ", "Folds", "Total", "Clean", "1 − ρ²"],
                injections,
                f"± is a 95% interval over {result.mocks} fields.",
            ),
            Notes("Warnings", floored),
            Notes(
                "Not tested",
                ["No corrected map is the truth, and less variance may be less signal.", grade_first(result)],
            ),
            input_notes(result, result.sky),
        ],
        methods=methods_paragraph(
            result,
            f"compared {', '.join(case.method for case in cases)}",
            _headline(result),
            not_tested=["Whether any of the methods passes the controls."],
        ),
    )


def case_study_figure(result: CaseStudy) -> Figure:
    rho = result.methods[0].injections[0].rho
    figure, (power, injected) = panels(["Band power after correction", f"A field injected at ρ = {rho:g}"])
    styles = method_styles([case.method for case in result.methods])
    for case in result.methods:
        power.plot(_centres(result.bands), case.power_ratios, **styles[case.method])
        rows = case.injections[0].bands
        draw_estimates(
            injected, _centres([row.band for row in rows]), [row.transfer for row in rows], styles[case.method]
        )
    for axes, label in ((power, "Corrected / uncorrected"), (injected, "Transfer")):
        log_x(axes, result.survey.geometry.scale_name)
        axes.axhline(1, color="grey", linewidth=0.8)
        axes.set_ylabel(label)
    add_legend(figure, styles)
    return figure


def _headline(result: CaseStudy) -> str:
    kept = [(case.injections[0].transfer.clean or case.injections[0].transfer.total).value for case in result.methods]
    worst = f"{result.methods[int(np.argmin(kept))].method} keeps {number(min(kept))} of an injected clean signal"
    if not result.power_disagreement:
        return f"{worst}, and leaves {result.methods[0].surviving_variance.value:.1%} of the map's variance."
    widest = int(np.argmax(result.power_disagreement))
    return (
        f"The corrected band powers differ by up to a factor of {result.power_disagreement[widest]:.2f}, at "
        f"{result.bands[widest].label}; {worst}, the least of these methods."
    )


def _injection_cells(found: Injected) -> tuple[str, ...]:
    transfer, folds = found.transfer, "blocks" if found.block_crossfitted else ""
    return f"{found.rho:g}", folds, interval(transfer.total), interval(transfer.clean), number(found.linear_closed_form)


def _centres(bands: Sequence[Band]) -> list[float]:
    return [(band.low * (band.high - 1)) ** 0.5 for band in bands]
