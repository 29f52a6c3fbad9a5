"""The documents for the P(k) multipoles."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from darksignal_cli.core.advice import Advice, Command, NewFile
from darksignal_cli.experiments.multipoles.controls import NAMES, SOURCE, MultipoleControls
from darksignal_cli.experiments.multipoles.impact import SELECTIONS, MultipoleImpact
from darksignal_cli.experiments.multipoles.transfer import MultipoleBias, MultipoleTransfer
from darksignal_cli.experiments.multipoles.trials import NOT_TESTED, TARGET_ERROR
from darksignal_cli.reports.controls import closing_notes
from darksignal_cli.reports.document import Document, Figure, Notes, Table, interval, number
from darksignal_cli.reports.impact import parameter_table
from darksignal_cli.reports.measurements import input_notes
from darksignal_cli.reports.methods import graded_paragraph, methods_paragraph
from darksignal_cli.reports.plots import small_panels

BINS_ON_SCREEN = 8
# In σ, on the monopole's last bin. Mocks with other small scales change such a bias by up to a quarter.
OVERFIT = 0.5
SCOPE = "the P(k) multipoles of one sample. It says nothing of cross-correlations"
RADIAL = "Radial is the change from drawing the randoms' redshifts from the data, which is not the weights' doing."


def multipole_transfer_document(result: MultipoleTransfer, path: str) -> Document:
    by_ell = {
        ell: [row for row in result.multipoles if row.ell == ell] for ell in sorted({r.ell for r in result.multipoles})
    }
    worst = max(result.multipoles, key=lambda row: abs(row.bias_sigmas))
    size = _in_sigmas(worst.bias.value, worst.bias_err, worst.sigma)
    finding = f"by up to {size}σ, in {NAMES[worst.ell]} at k = {_bin(worst)} h/Mpc"
    summary = [
        (
            _bin(rows[0]),
            *(_in_sigmas(r.bias.value, r.bias_err, r.sigma) for r in rows),
            *(number(r.radial_sigmas, 2) for r in rows),
        )
        for rows in zip(*by_ell.values(), strict=True)
    ]
    whole = [
        (
            NAMES[r.ell],
            _bin(r),
            *(f"{each:,.1f}" for each in (r.bias.value, r.bias_err, r.template, r.radial.value, r.radial_err, r.sigma)),
        )
        for r in result.multipoles
    ]
    assumed = [result.volume.sentence(), SELECTIONS[result.contamination]]
    return Document(
        f"{result.method} biases the multipoles {finding}; subtract the BIAS or TEMPLATE column of {path} from yours.",
        [
            Table(
                "Bias in σ"
                + f", in the lowest {BINS_ON_SCREEN} of {len(summary)} bins" * (len(summary) > BINS_ON_SCREEN),
                ["k, h/Mpc", *(NAMES[ell] for ell in by_ell), *(f"Radial {NAMES[ell]}" for ell in by_ell)],
                summary[:BINS_ON_SCREEN],
                f"± is the Monte Carlo error of {result.mocks} mocks. {RADIAL}",
            ),
            *([Notes("Take care", lines)] if (lines := _warnings(result)) else []),
            Figure("Bias and smooth template", partial(_draw, by_ell)),
            Table("Every bin, in (Mpc/h)³", ["", "k", "Bias", "±", "Template", "Radial", "±", "σ"], whole, detail=True),
            Notes("Assumptions", assumed),
            Notes("Not tested", NOT_TESTED, detail=True),
            replace(input_notes(result), detail=True),
        ],
        scope=SCOPE,
        methods=methods_paragraph(
            result,
            f"measured the bias of {result.method} on the power spectrum multipoles, on {result.mocks} paired mocks,",
            f"The weights change them {finding}.",
            *assumed,
            not_tested=NOT_TESTED,
        ),
    )


def multipole_impact_document(result: MultipoleImpact) -> Document:
    scales = f"{result.k_min:g} ≤ k < {result.k_max:g} h/Mpc"
    weights = replace(parameter_table(result.parameters), caption=f"± is 1σ, from {result.mocks} mocks at {scales}.")
    radial = replace(parameter_table(result.radial), title="Radial", caption=f"{RADIAL} It is not gated.")
    return Document(
        result.reason,
        [weights, radial, *closing_notes(result)],
        result.verdict,
        SCOPE,
        methods=graded_paragraph(
            result, f"propagated the weights of {result.method} to a fit of the multipoles at {scales}"
        ),
    )


def multipole_controls_document(result: MultipoleControls, angular: Document) -> Document:
    rows = [
        (gate.quantity.removesuffix(", in σ,"), interval(gate.estimate), f"{gate.limit:g}", str(gate.verdict))
        for gate in result.gates
        if gate.source == SOURCE
    ]
    caption = (
        f"The most σ by which the bias can move a parameter, with the 95% interval of {result.multipole_mocks} mocks."
    )
    closing = closing_notes(result)
    titles = {notes.title for notes in closing}
    return Document(
        result.reason,
        [
            Table("Multipoles", ["Gate", "Size", "Limit", "Verdict"], rows, caption),
            *(section for section in angular.sections if section.title not in titles),
            *closing,
        ],
        result.verdict,
        f"the angular clustering and {SCOPE}",
        methods=graded_paragraph(result, "graded our method on mocks of the survey's maps and volume"),
    )


def _warnings(result: MultipoleTransfer) -> list[str]:
    lines: list[str] = [
        f"No smooth template follows the {each.source} bias of {NAMES[each.ell]}: use the table's bins."
        for each in result.templates
        if not each.follows_bias
    ]
    own = result.provenance.options["own_mocks"]
    if not own and abs([row for row in result.multipoles if row.ell == 0][-1].bias_sigmas) > OVERFIT:
        lines.append(
            "A bias that reaches the highest k is an overfit, and its size depends on small-scale clustering that "
            "log-normal mocks only approximate. Confirm it with `own_mocks` before you subtract it."
        )
    if (error := max(row.bias_err / row.sigma for row in result.multipoles)) > TARGET_ERROR:
        needed = int(np.ceil(1.2 * result.mocks * (error / TARGET_ERROR) ** 2))
        sentence = f"The Monte Carlo error reaches {error:.2f}σ, and {TARGET_ERROR:g}σ needs about {needed} mocks."
        lines.append(
            sentence
            if own
            else Advice(sentence, Command("transfer", {"mocks": needed, "out": NewFile("transfer.fits")}))
        )
    return lines


def _draw(by_ell: dict[int, list[MultipoleBias]]) -> Any:
    figure, panels = small_panels([NAMES[ell] for ell in by_ell], "Bias, in σ")
    for axes, rows in zip(panels, by_ell.values(), strict=True):
        k, sigma = np.array([(row.k, row.sigma) for row in rows]).T
        series = {
            "Weights": [(row.bias.value, row.bias_err, row.template) for row in rows],
            "Radial": [(row.radial.value, row.radial_err, row.radial_template) for row in rows],
        }
        for colour, (label, columns) in enumerate(series.items()):
            value, error, smooth = np.transpose(columns) / sigma
            axes.errorbar(k, value, error, fmt=".", color=f"C{colour}", label=label)
            axes.plot(k, smooth, color=f"C{colour}")
        axes.axhline(0, color="grey", linewidth=0.5)
        axes.set_xlabel("k, h/Mpc")
    panels[0].legend(frameon=False)
    return figure


def _bin(row: MultipoleBias) -> str:
    return f"{row.k_min:g}–{row.k_max:g}"


def _in_sigmas(value: float, error: float, sigma: float) -> str:
    return f"{number(value / sigma, 2)} ± {number(error / sigma, 2)}"
