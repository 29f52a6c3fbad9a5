"""The document for an exported transfer function."""

from typing import Any

import numpy as np

from darksignal_cli.experiments.transfer.result import TransferFunction
from darksignal_cli.reports.document import Document, Figure, Notes, Table, number
from darksignal_cli.reports.measurements import input_notes
from darksignal_cli.reports.plots import small_panels


def transfer_document(result: TransferFunction, path: str) -> Document:
    bands, rings = result.bands, result.separations
    worst = max(bands, key=lambda band: abs(band.bias_sigmas))
    scale, unit = ("ℓ", "degrees") if result.inputs.geometry["kind"] == "sphere" else ("k", "pixels")
    band_rows = [
        (
            f"{b.ell_min}–{b.ell_max}",
            f"{number(b.transfer)} ± {number(b.transfer_err)}",
            number(b.added / b.signal),
            f"{b.bias:.2e}",
            f"{number(b.bias_sigmas, 2)} ± {number(b.bias_err / b.sigma, 2)}",
            *(number(shift / b.sigma, 2) if result.sky else "–" for shift in (b.shift_if_doubled, b.shift_if_steeper)),
        )
        for b in bands
    ]
    ring_rows = [
        (
            f"{r.theta_min:.3g}–{r.theta_max:.3g}",
            f"{r.bias:.2e}",
            f"{number(r.bias_sigmas, 2)} ± {number(r.bias_err / r.sigma, 2)}",
        )
        for r in rings
    ]

    def draw() -> Any:
        figure, (kept, power, correlation) = small_panels(["Transfer", "Bias on power, in σ", "Bias on w(θ), in σ"], "")
        centres = [np.sqrt(band.ell_min * (band.ell_max + 1)) for band in bands]
        kept.errorbar(centres, [b.transfer for b in bands], [b.transfer_err for b in bands], fmt="o-")
        power.errorbar(centres, [b.bias_sigmas for b in bands], [b.bias_err / b.sigma for b in bands], fmt="o-")
        separations = [np.sqrt(ring.theta_min * ring.theta_max) for ring in rings]
        correlation.errorbar(
            separations, [r.bias_sigmas for r in rings], [r.bias_err / r.sigma for r in rings], fmt="o-"
        )
        for axes, label in ((kept, scale), (power, scale), (correlation, f"θ, {unit}")):
            axes.set(xscale="log", xlabel=label)
        return figure

    return Document(
        f"{result.method} biases the power by up to {number(worst.bias_sigmas, 2)}σ, at {scale} = {worst.ell_min}–"
        f"{worst.ell_max}; subtract the BIAS column of {path} from your band powers.",
        [
            Table(
                "By band",
                [scale, "Transfer", "Added / signal", "Bias", "Bias / σ", "If doubled", "If steeper"],
                band_rows,
                f"± is the Monte Carlo error of {result.mocks} mocks; contamination: {result.contamination}. "
                "The last two columns are the change in bias / σ for a signal with twice the power or 0.5 steeper.",
            ),
            Table("By separation", [f"θ, {unit}", "Bias", "Bias / σ"], ring_rows),
            Figure("Transfer and bias", draw),
            Notes(
                "Not tested",
                ["Contamination that the method misses. Run: darksignal audit WEIGHTS --templates FILE --data DATA"],
            ),
            input_notes(result, result.sky),
        ],
    )
