"""A fitted model's account of itself."""

from typing import Any

from darksignal_cli.experiments.saved_model import Evaluated
from darksignal_cli.methods.whitened.explain import Explanation
from darksignal_cli.reports.document import Document, Figure, Notes, Section, Table, number
from darksignal_cli.reports.plots import small_panels


def explanation_sections(explanation: Explanation) -> list[Section]:
    rows = [
        (
            term.kind + (" at " if term.thresholds else "") + ", ".join(f"{each:.4g}" for each in term.thresholds),
            " × ".join(term.templates),
            number(term.log_evidence, 1),
            number(term.degrees_of_freedom, 1),
        )
        for term in explanation.terms
    ]
    linear = explanation.degrees_of_freedom - sum(term.degrees_of_freedom for term in explanation.terms)

    def draw() -> Any:
        figure, panels = small_panels([curve.template for curve in explanation.curves], "Change in density")
        for axes, curve in zip(panels, explanation.curves, strict=True):
            axes.fill_between(curve.values, curve.low, curve.high, alpha=0.25, linewidth=0)
            axes.plot(curve.values, curve.response)
        return figure

    return [
        Table(
            "The fitted model",
            ["Term", "In", "Log evidence", "Degrees of freedom"],
            [("linear", "every template", "–", number(linear, 1)), *rows],
            f"{number(explanation.degrees_of_freedom, 1)} effective degrees of freedom in all.",
        ),
        Figure(
            "Response curves",
            draw,
            "Each template moves with the others at their medians. Bands are 95%, given the terms kept.",
        ),
    ]


def evaluation_document(result: Evaluated, path: str) -> Document:
    name, values = next(iter(result.maps.items()))
    beyond = f"In {result.extrapolated_pixels:,} pixels a template lies outside its range in the fit."
    return Document(
        f"Wrote {name} from {number(values.min())} to {number(values.max())} on {len(values):,} pixels to {path}.",
        [Notes("Warnings", [beyond] if result.extrapolated_pixels else []), Notes("Inputs", result.inputs.notes)],
    )
