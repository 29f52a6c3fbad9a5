"""The figures that show the data before and after weighting."""

from typing import Any

import numpy as np

from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.grading.diagnosis.view import SkyView
from darksignal_cli.reports.document import Figure
from darksignal_cli.reports.plots import band_axis, band_centres, sky_caption, sky_maps, small_panels
from darksignal_cli.statistics.outliers import Outliers

# More rings than this would hide the map.
MOST_MARKED = 200
# Maps are averaged until their shot noise is below this, or this few cells are left.
SHOWN_NOISE, FEWEST_CELLS = 0.05, 2000


def sky_figures(view: SkyView | None, outliers: Outliers | None, after: str) -> list[Figure]:
    """`after` names the weights."""
    if view is None:
        return []
    assert outliers is not None
    geometry = view.setup.footprint.geometry
    marked = outliers.rows[np.argsort(-np.abs(outliers.sigmas[outliers.rows]))[:MOST_MARKED]]
    maps = {"Density contrast, as observed": view.before, f"With {after}": view.after}
    nside = _clear_nside(view)
    averaged = f" They are averaged to Nside {nside}, to show more than shot noise." if nside else ""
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
            lambda: sky_maps(
                geometry, maps, marked, one_scale=True, nside=nside, coverage=view.setup.footprint.coverage
            ),
            f"{sky_caption(geometry)} Both maps have one colour scale.{averaged}{rings}",
        ),
        Figure(
            "Power before and after",
            draw_spectra,
            "The mocks have perfect weights, less the loss forced on any fit. Their spectrum is assumed, or is fitted "
            "to these data on small scales, so they cannot show an error that is the same on every scale.",
        ),
    ]


def _clear_nside(view: SkyView) -> int | None:
    geometry, noise, merged = view.setup.footprint.geometry, view.setup.recipe.noise, 1
    while noise / merged**2 > SHOWN_NOISE**2 and len(geometry.pixels) / (2 * merged) ** 2 >= FEWEST_CELLS:
        merged *= 2
    return geometry.nside // merged if isinstance(geometry, Sphere) and merged > 1 else None
