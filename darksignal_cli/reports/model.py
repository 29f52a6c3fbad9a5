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
            (", " if term.kind in ("network", "polynomial") else " × ").join(term.templates),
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
            axes.set_xlabel("Template value", fontsize=8)
        for axes in panels[1:]:
            axes.sharey(panels[0])
        return figure

    return [
        Table(
            "The fitted model",
            ["Term", "In", "Log evidence", "Degrees of freedom"],
            [("linear", "every template", "–", number(linear, 1)), *rows],
            f"{number(explanation.degrees_of_freedom, 1)} effective degrees of freedom in all.",
        ),
        _noise_section(explanation),
        Figure(
            "Response curves",
            draw,
            "Each template moves with the others at their medians. Bands are 95%, given the terms kept.",
        ),
    ]


def _noise_section(explanation: Explanation) -> Section:
    if explanation.steepening:
        warning = (
            f"The slope on {', '.join(explanation.steepening)} is steeper on small scales than on large ones, as if it "
            "counted these galaxies. No template was smoothed, since that would erase more of them. Check with `vet`."
        )
        return Notes("Noise in the templates", [warning])
    noisy = [each for each in explanation.noise if each.log_evidence is not None]
    rows = [
        (each.template, number(each.relative_noise, 2), number(each.smoothing, 1), number(each.log_evidence or 0, 1))
        for each in noisy
    ]
    if len(noisy) < len(explanation.noise):
        rows.append(("every other" if noisy else "every template", "none found", "–", "–"))
    header = ["Template", "Noise, over its s.d.", "Smoothed over (pixels)", "Log evidence"]
    caption = "Noise is found only in templates that the galaxies respond to."
    return Table("Noise in the templates", header, rows, caption, detail=not noisy)


def evaluation_document(result: Evaluated, path: str) -> Document:
    name, values = next(iter(result.maps.items()))
    beyond = f"In {result.extrapolated_pixels:,} pixels a template lies outside its range in the fit."
    notes = list(result.inputs.notes)
    if result.smoothed_templates:
        notes.append(f"Smoothed on the grid of the fit, as the model records: {', '.join(result.smoothed_templates)}.")
    return Document(
        f"Wrote {name} from {number(values.min())} to {number(values.max())} on {len(values):,} pixels to {path}.",
        [Notes("Warnings", [beyond] if result.extrapolated_pixels else []), Notes("Inputs", notes)],
    )
