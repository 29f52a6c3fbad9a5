"""The plots of the HTML report. Matplotlib loads only when one is drawn."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from darksignal_cli.core.results import Estimate
from darksignal_cli.geometry.bands import Band
from darksignal_cli.geometry.base import Array, Geometry
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.geometry.sphere import Sphere, healpix_base

PANELS_ACROSS = 4
MAP_SAMPLES = 700


def small_panels(
    titles: Sequence[str], ylabel: str, across: int = PANELS_ACROSS, height: float = 2.6
) -> tuple[Any, list[Any]]:
    from matplotlib.figure import Figure

    from darksignal_cli.reports.figures import as_text

    columns = min(len(titles), across)
    rows = -(-len(titles) // columns)
    figure = Figure((11, height * rows + 0.3), layout="constrained")
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(len(titles))]
    for number, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        axes.set_title(as_text(title), fontsize=10)
        axes.set_ylabel("" if number % columns else ylabel, fontsize=9)
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def sky_maps(geometry: Geometry, maps: dict[str, Array]) -> Any:
    """Each map about its median, in an equal-area view of the footprint."""
    figure, panels = small_panels(list(maps), "", across=2, height=3.2)
    rows, extent = footprint_view(geometry)
    for axes, values in zip(panels, maps.values(), strict=True):
        centre = np.median(values)
        reach = max(np.quantile(np.abs(values - centre), 0.99), 1e-6)
        picture = np.where(rows >= 0, values[rows], np.nan)
        shown = axes.imshow(
            picture,
            "RdBu_r",
            vmin=centre - reach,
            vmax=centre + reach,
            origin="lower",
            extent=extent,
            aspect="auto" if extent else "equal",
            interpolation="nearest",
        )
        axes.set_facecolor("#d8d8d8")
        figure.colorbar(shown, ax=axes).ax.tick_params(labelsize=8)
        if extent:
            axes.invert_xaxis()
            axes.xaxis.set_major_formatter(lambda longitude, _: f"{longitude % 360:.0f}°")
            latitudes = np.unique(np.degrees(np.arcsin(np.linspace(extent[2], extent[3], 7)[1:-1])).round())
            axes.set_yticks(np.sin(np.radians(latitudes)), [f"{latitude:.0f}°" for latitude in latitudes + 0.0])
    return figure


def footprint_view(geometry: Geometry) -> tuple[Any, tuple[float, ...] | None]:
    """The row of the map to show at each point, or −1, and on the sphere the limits of longitude and sin(latitude)."""
    if isinstance(geometry, Flat):
        return geometry.image(np.arange(len(geometry.pixels), dtype=float), -1).astype(int), None
    assert isinstance(geometry, Sphere)
    x, y, z = geometry.positions.T
    longitudes, margin = np.sort(np.arctan2(y, x)), np.sqrt(geometry.pixel_area)
    gaps = np.diff(longitudes, append=longitudes[0] + 2 * np.pi)
    # The view starts after the widest gap, so that a footprint across longitude 0 stays in one piece.
    start = longitudes[(gaps.argmax() + 1) % len(gaps)] - margin if gaps.max() > 0.2 else -np.pi
    stop = start + min(2 * np.pi - gaps.max() + 2 * margin, 2 * np.pi)
    low, high = max(z.min() - margin, -1), min(z.max() + margin, 1)
    phi, height = np.meshgrid(np.linspace(start, stop, MAP_SAMPLES), np.linspace(low, high, MAP_SAMPLES // 2))
    pixels = healpix_base(geometry.nside).ang2pix(
        np.stack([np.arccos(height), np.minimum(phi % (2 * np.pi), 2 * np.pi - 1e-9)], axis=-1)
    )
    rows = np.minimum(np.searchsorted(geometry.pixels, pixels), len(z) - 1)
    return np.where(geometry.pixels[rows] == pixels, rows, -1), (np.degrees(start), np.degrees(stop), low, high)


def draw_by_band(
    axes: Any,
    bands: Sequence[Band],
    estimates: Sequence[Estimate],
    linear: Array,
    lowest: Array | None,
    highest: Array | None,
) -> None:
    """A method's estimates, over linear regression's and the limits of the gates."""
    edges = [bands[0].low, *(band.high for band in bands)]
    axes.stairs(linear, edges, baseline=None, color="0.4", label="Linear regression")
    for number, limit in enumerate(each for each in (lowest, highest) if each is not None):
        axes.stairs(limit, edges, baseline=None, color="#b3261e", linestyle="--", label=None if number else "Gate")
    centres, margins = [np.sqrt(band.low * band.high) for band in bands], [each.high - each.value for each in estimates]
    axes.errorbar(centres, [each.value for each in estimates], margins, fmt="o", capsize=3, label="Measured, 95%")
    axes.set(xscale="log", xlabel=bands[0].label.split()[2])
    axes.minorticks_off()
    axes.set_xticks(edges, list(map(str, edges)))
