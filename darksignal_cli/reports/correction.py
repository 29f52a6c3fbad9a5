"""The document for new weights."""

from dataclasses import replace
from functools import partial

from darksignal_cli.core.advice import Advice, Command
from darksignal_cli.experiments.correct import Corrected
from darksignal_cli.reports.document import Document, Figure, Notes, Table, number
from darksignal_cli.reports.measurements import grade_it, input_notes
from darksignal_cli.reports.methods import methods_paragraph
from darksignal_cli.reports.model import explanation_sections
from darksignal_cli.reports.normalisation import cost_table
from darksignal_cli.reports.outliers import outlier_table
from darksignal_cli.reports.plots import sky_caption, sky_maps
from darksignal_cli.reports.tracer import left_out_sentence, template_sections

TEMPLATES_ON_SCREEN = 12
UNTESTED = "Whether these weights are sound: a cleaner map may have lost signal."


def correction_document(result: Corrected, path: str, out: str) -> Document:
    """`path` is this bin's file, and `out` the name that the user gave for them all."""
    what = "the corrected map"
    if result.weight_range:
        what = f"weights from {number(result.weight_range[0])} to {number(result.weight_range[1])}"
    rows = [(trend.template, number(trend.before), number(trend.after)) for trend in result.trends]
    maps = {"Prediction": result.correction.prediction} if result.weights is None else {"Weights": result.weights}
    geometry, skies = result.survey.geometry, {"As observed": result.survey.values, "Corrected": result.corrected}
    left = f"{result.method} leaves {result.surviving_variance:.1%} of the map's variance."
    dipole, dropped = [str(result.dipole)] if result.dipole else [], left_out_sentence(result.tracer)
    explained = explanation_sections(result.explanation) if result.explanation else []
    findings = [f"The fit gave {what}; {left}", dropped, *dipole, *_warnings(result)]
    return Document(
        " ".join(filter(None, [f"Wrote {what} to {path}; {left}", dropped])),
        [
            Table(
                "Correlation with each template",
                ["Template", "Before", "After"],
                rows,
                detail=len(rows) > TEMPLATES_ON_SCREEN,
            ),
            *(replace(section, detail=not isinstance(section, Notes)) for section in explained),
            *(replace(section, detail=True) for section in template_sections(result.tracer)),
            Notes("The dipole", dipole),
            cost_table({"": result.normalisation}),
            Figure("The weights on the sky", partial(sky_maps, geometry, maps), sky_caption(geometry)),
            Figure(
                "The sky before and after",
                partial(sky_maps, geometry, skies, result.outliers.rows, one_scale=True),
                sky_caption(geometry),
            ),
            Notes("Warnings", _warnings(result)),
            outlier_table(result.outliers, detail=not result.outliers_left_out),
            Notes("Not tested", [_next_step(result, out)]),
            input_notes(result),
        ],
        methods=methods_paragraph(result, f"fitted {result.method}", *findings, not_tested=[UNTESTED]),
    )


def _warnings(result: Corrected) -> list[str]:
    lines = [f"This fit failed: {result.failure}."] if result.failure else []
    if result.floored_pixels:
        lines.append(
            f"In {result.floored_pixels:,} pixels the predicted selection was below 0.1, and was raised to it."
        )
    if result.outliers.count:
        fitted = " They were left out of the fit, and are still in the map: mask them." * result.outliers_left_out
        lines.append(result.outliers.sentence() + fitted)
    return lines


def _next_step(result: Corrected, path: str) -> Advice:
    if result.weights is None or result.inputs.simulated or result.provenance.options["method"]["oracle"]:
        return grade_it(result)
    return Advice(UNTESTED, Command("audit", {"weights": path}))
