"""The document for an exported transfer function."""

from typing import Any

import numpy as np

from darksignal_cli.core.advice import Advice, Needed, correct_then_audit
from darksignal_cli.core.results import Verdict
from darksignal_cli.experiments.transfer.result import BandBias, CrossBias, RingBias, TransferFunction
from darksignal_cli.reports.document import Document, Figure, Notes, Table, number
from darksignal_cli.reports.measurements import input_notes
from darksignal_cli.reports.methods import methods_paragraph
from darksignal_cli.reports.plots import small_panels


def transfer_document(result: TransferFunction, path: str) -> Document:
    scale, unit = ("ℓ", "degrees") if result.inputs.geometry["kind"] == "sphere" else ("k", "pixels")
    names = list(dict.fromkeys(band.bin for band in result.bands))
    several, which = len(names) > 1, ["Bin"] * (len(names) > 1)
    band_rows = [
        (
            *[b.bin] * several,
            *_band_cells(b),
            f"{b.bias:.2e}".replace("nan", "–"),
            _in_sigmas(b),
            *(number(shift / b.sigma, 2) for shift in (b.shift_if_doubled, b.shift_if_steeper)),
        )
        for b in result.bands
    ]
    cross_rows = [(_spectrum(c), *_band_cells(c), _in_sigmas(c)) for c in result.cross]
    ring_rows = [
        (*[r.bin] * several, f"{r.theta_min:.3g}–{r.theta_max:.3g}", f"{r.bias:.2e}".replace("nan", "–"), _in_sigmas(r))
        for r in result.separations
    ]
    every: list[BandBias | CrossBias] = [*result.bands, *result.cross]
    worst = {_spectrum(row): row for row in sorted(every, key=lambda row: abs(row.bias_sigmas))}
    worst_rows = [
        (name, *_band_cells(worst[name]), _in_sigmas(worst[name])) for name in dict.fromkeys(map(_spectrum, every))
    ]

    def draw() -> Any:
        figure, (kept, power, correlation) = small_panels(["Transfer", "Bias on power, in σ", "Bias on w(θ), in σ"], "")
        for name in names:
            bands, rings = [b for b in result.bands if b.bin == name], [r for r in result.separations if r.bin == name]
            centres = [np.sqrt(band.ell_min * (band.ell_max + 1)) for band in bands]
            kept.errorbar(
                centres,
                [b.transfer for b in bands],
                [b.transfer_err for b in bands],
                fmt="o-",
                label=name.replace("$", r"\$"),
            )
            power.errorbar(centres, [b.bias_sigmas for b in bands], [b.bias_err / b.sigma for b in bands], fmt="o-")
            separations = [np.sqrt(ring.theta_min * ring.theta_max) for ring in rings]
            correlation.errorbar(
                separations, [r.bias_sigmas for r in rings], [r.bias_err / r.sigma for r in rings], fmt="o-"
            )
        for axes, label in ((kept, scale), (power, scale), (correlation, f"θ, {unit}")):
            axes.set(xscale="log", xlabel=label)
        for axes in (power, correlation):
            axes.axhline(0, color="0.7", linewidth=0.8)
        if several:
            kept.legend(fontsize="small")
        return figure

    top = max(every, key=lambda row: abs(row.bias_sigmas))
    finding = f"{result.method} biases the power by up to {number(top.bias_sigmas, 2)}σ, "
    finding += f"at {scale} = {top.ell_min}–{top.ell_max}"
    headline = f"{finding}; subtract the BIAS column of {path} from your band powers."
    if result.withheld:
        finding = "There is no bias to subtract"
        headline = f"there is no bias to subtract, and {path} holds only the transfer, because {result.withheld}"
    errors = f"± is the Monte Carlo error of {result.mocks} mocks; contamination: {result.contamination}."
    figures = [scale, "Transfer", "Added / signal"]
    checks = correct_then_audit(result.provenance.options["method"]["name"], templates=Needed("TEMPLATES"))
    not_tested: list[str] = [Advice("Contamination that the method misses.", *checks)]
    not_tested += [] if result.sky else ["Whether your mocks resemble your data."]
    return Document(
        headline,
        [
            Table(
                "The worst band of each spectrum",
                ["Spectrum", *figures, "Bias / σ"],
                worst_rows * bool(result.cross),
                errors,
            ),
            Table(
                "By band",
                [*which, *figures, "Bias", "Bias / σ", "If doubled", "If steeper"],
                band_rows,
                f"{errors} The last two columns are the change in bias / σ for twice the signal power, or 0.5 steeper.",
                detail=bool(result.cross),
            ),
            Table("Cross-spectra", ["Spectrum", *figures, "Bias / σ"], cross_rows, detail=True),
            Table("By separation", [*which, f"θ, {unit}", "Bias", "Bias / σ"], ring_rows, detail=True),
            Figure("Transfer and bias", draw),
            Notes("Not tested", not_tested),
            input_notes(result, result.sky),
        ],
        Verdict.INCONCLUSIVE if result.withheld else None,
        "these spectra, on mocks that know nothing of the templates",
        methods=methods_paragraph(
            result,
            f"measured the transfer of {result.method} on {result.mocks} mocks",
            f"{finding}.",
            not_tested=not_tested,
        ),
    )


def _spectrum(row: BandBias | CrossBias) -> str:
    return row.bin if isinstance(row, BandBias) else f"{row.field_1} × {row.field_2}"


def _band_cells(row: BandBias | CrossBias) -> tuple[str, str, str]:
    transfer = f"{number(row.transfer)} ± {number(row.transfer_err)}"
    return f"{row.ell_min}–{row.ell_max}", transfer, number(row.added / row.signal)


def _in_sigmas(row: BandBias | CrossBias | RingBias) -> str:
    return "–" if np.isnan(row.bias) else f"{number(row.bias_sigmas, 2)} ± {number(row.bias_err / row.sigma, 2)}"
