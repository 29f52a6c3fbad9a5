"""The sections that show the data: before and after weighting, their outliers, and how like the mocks they are."""

from typing import Any

import numpy as np

from darksignal_cli.core.results import Estimate
from darksignal_cli.grading.diagnosis.view import SkyView
from darksignal_cli.grading.resemblance import Resemblance
from darksignal_cli.reports.document import Figure, Table, number
from darksignal_cli.reports.plots import band_axis, band_centres, sky_caption, sky_maps, small_panels
from darksignal_cli.statistics.outliers import Outliers

# More rings than this would hide the map.
MOST_MARKED = 200


def sky_figures(view: SkyView | None, outliers: Outliers | None, after: str) -> list[Figure]:
    """`after` names the weights."""
    if view is None:
        return []
    assert outliers is not None
    geometry = view.setup.footprint.geometry
    marked = outliers.rows[np.argsort(-np.abs(outliers.sigmas[outliers.rows]))[:MOST_MARKED]]
    maps = {"Density contrast, as observed": view.before, f"With {after}": view.after}
    rings = f" Rings mark {'the worst ' * (len(marked) < outliers.count)}outliers." if len(marked) else ""

    def draw_spectra() -> Any:
        spectra = view.spectra
        figure, (power, ratio) = small_panels(["Power, with shot noise", "Over the mocks' typical power"], "", 2, 3.4)
        centres, edges = band_centres(spectra.bands), [spectra.bands[0].low, *(band.high for band in spectra.bands)]
        for axes, unit in ((power, 1.0), (ratio, spectra.typical)):
            axes.stairs(
                spectra.high / unit, edges, baseline=spectra.low / unit, fill=True, color="0.85", label="Mocks, 95%"
            )
            axes.plot(centres, spectra.before / unit, "o--", color="0.4", markersize=4, label="Before")
            axes.plot(centres, spectra.after / unit, "o-", markersize=4, label="After")
            if spectra.without_outliers is not None:
                axes.plot(centres, spectra.without_outliers / unit, "s-", markersize=4, label="After, without outliers")
            axes.set_yscale("log")
            band_axis(axes, spectra.bands)
        power.set_ylabel(f"Pseudo-C({geometry.scale_name})", fontsize=9)
        ratio.set_ylim(*np.clip(ratio.get_ylim(), [0, 3], [1 / 3, np.inf]))
        ratio.yaxis.set_major_formatter("{x:g}")
        ratio.yaxis.set_minor_formatter(lambda value, _: f"{value:g}" if round(value, 2) in (0.5, 2, 5) else "")
        figure.legend(*power.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
        return figure

    return [
        Figure(
            "The sky before and after",
            lambda: sky_maps(geometry, maps, marked, one_scale=True),
            f"{sky_caption(geometry)} Both maps have one colour scale.{rings}",
        ),
        Figure(
            "Power before and after",
            draw_spectra,
            "The mocks have perfect weights, less the loss forced on any fit. Their spectrum is assumed, or is fitted "
            "to these data on small scales, so they cannot show an error that is the same on every scale.",
        ),
    ]


def outlier_table(outliers: Outliers | None) -> Table:
    rows = [
        (
            str(each.pixel),
            f"{each.longitude:.2f}",
            f"{each.latitude:.2f}",
            number(each.contrast, 2),
            f"{each.sigmas:+.1f}",
        )
        for each in (outliers.worst if outliers else ())
    ]
    caption = f"The worst {len(rows)} of {outliers.count:,}, in the frame of the data." if outliers else ""
    return Table("Outlying pixels", ["Pixel", "Longitude", "Latitude", "Contrast", "σ"], rows, caption)


def resemblance_table(resemblance: Resemblance | None) -> Table:
    rows = [
        (
            row.band.label,
            bounded(row.signal_ratio),
            number(row.outlier_power, 2),
            number(row.tail_power, 2),
        )
        for row in (resemblance.bands if resemblance else ())
        if not np.isnan(row.signal_ratio.value)
    ]
    caption = "Powers over the mocks' signal, with 99.8% intervals."
    return Table("The data against the mocks", ["Band", "Signal", "From outliers", "From heavy tails"], rows, caption)


def bounded(estimate: Estimate) -> str:
    """For an interval that is not symmetric."""
    return f"{number(estimate.value, 2)} ({number(estimate.low, 2)} to {number(estimate.high, 2)})"
