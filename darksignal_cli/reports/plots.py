"""The plots of the HTML report. Matplotlib loads only when one is drawn."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from darksignal_cli.core.results import Estimate
from darksignal_cli.geometry.bands import Band
from darksignal_cli.geometry.base import Array, Flags, Geometry, Index
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.geometry.sphere import Sphere, degraded, healpix_base

PANELS_ACROSS = 4
MAP_SAMPLES = 700
# Finer maps are averaged, since one pixel in many would show only its noise.
SHOWN_NSIDE = 128
# A smaller footprint would be lost in a view of the whole sky.
MIN_MOLLWEIDE_SKY = 0.05
# A map that varies by less than this share of its value shows only rounding.
CONSTANT = 1e-6
UNOBSERVED = "#d8d8d8"
FRAMES = {"G": "Galactic", "C": "Equatorial", "E": "Ecliptic"}
# While this is set, panels are stacked to suit a phone.
narrow_page = ContextVar("narrow_page", default=False)


def small_panels(
    titles: Sequence[str], ylabel: str, across: int = PANELS_ACROSS, height: float = 2.6, projection: str | None = None
) -> tuple[Any, list[Any]]:
    from matplotlib.figure import Figure

    from darksignal_cli.reports.figures import as_text

    width, columns = (4.6, 1) if narrow_page.get() else (11, min(len(titles), across))
    rows = -(-len(titles) // columns)
    figure = Figure((width, height * rows + 0.3), layout="constrained")
    panels = [figure.add_subplot(rows, columns, number + 1, projection=projection) for number in range(len(titles))]
    for number, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        axes.set_title(as_text(title), fontsize=10)
        axes.set_ylabel("" if number % columns else ylabel, fontsize=9)
        axes.tick_params(labelsize=8)
        if projection is None:
            axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def sky_maps(
    geometry: Geometry,
    maps: dict[str, Array],
    marked: Index | None = None,
    *,
    one_scale: bool = False,
    nside: int | None = None,
    coverage: Array | None = None,
) -> Any:
    """Each map about its median, in an equal-area view, with rings on the `marked` rows.

    With `one_scale` every map takes the colours of the first, so that they can be compared. With `nside` they are
    averaged to it, by their `coverage`.
    """
    figure, panels, shown, cells = _map_panels(geometry, list(maps), nside)
    coverage = np.ones(len(cells)) if coverage is None else coverage
    averaged = [np.bincount(cells, coverage * values) / np.bincount(cells, coverage) for values in maps.values()]
    for axes, values in zip(panels, averaged, strict=True):
        style = _colours(averaged[0] if one_scale else values)
        picture = _draw_map(axes, shown, values, style)
        if marked is not None and len(marked):
            axes.plot(*_places(geometry, marked, axes), "o", color="black", fillstyle="none", markersize=6, mew=0.8)
        if is_constant(values):
            axes.set_title(f"{axes.get_title()}: {values[0]:.3g} everywhere", fontsize=10)
            continue
        share = 0.4 if len(maps) == 1 and not narrow_page.get() else 0.7
        bar = figure.colorbar(picture, ax=axes, location="bottom", extend="both", shrink=share, aspect=30, pad=0.03)
        bar.ax.tick_params(labelsize=8)
        bar.ax.ticklabel_format(useOffset=False)
        bar.ax.locator_params(nbins=5)
    return figure


def mask_map(geometry: Geometry, kept: Flags, labels: Index, regions: Sequence[str]) -> Any:
    """Masked pixels in black, and each region, labelled from 1, in a colour of its own."""
    from matplotlib import colormaps
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    from darksignal_cli.reports.figures import as_text

    figure, (axes,), shown, cells = _map_panels(geometry, [""])
    colours: list[Any] = ["black", *(colormaps["Set2"](number % 7) for number in range(len(regions)))]
    lowest = np.full(len(shown.pixels), float(len(regions)))
    np.minimum.at(lowest, cells, labels * kept)
    _draw_map(axes, shown, lowest, {"cmap": ListedColormap(colours), "clim": (-0.5, len(regions) + 0.5)})
    names = ["Masked", *(map(as_text, regions) if len(regions) > 1 else ["Kept"])]
    keys = [Patch(color=colour, label=name) for colour, name in zip(colours, names, strict=True)]
    figure.legend(handles=keys[int(kept.all()) :], loc="outside lower center", ncols=3, frameon=False)
    return figure


def sky_caption(geometry: Geometry) -> str:
    frame = FRAMES.get(getattr(geometry, "frame", None) or "")
    return f"{f'{frame} coordinates, in equal-area views. ' if frame else ''}Grey is outside the footprint."


def is_constant(values: Array) -> bool:
    return bool(np.ptp(values) <= CONSTANT * np.abs(values).max())


def _colours(values: Array) -> dict[str, Any]:
    centre = np.median(values)
    reach = np.quantile(np.abs(values - centre), 0.99)
    # Where nearly every pixel is the same, the few that differ set the scale.
    reach = next((each for each in (reach, np.ptp(values)) if each > CONSTANT * abs(centre)), 1.0)
    return {"cmap": "RdBu_r", "clim": (centre - reach, centre + reach)}


def _map_panels(
    geometry: Geometry, titles: Sequence[str], nside: int | None = None
) -> tuple[Any, list[Any], Geometry, Index]:
    """The figure, its panels, the cells that they show, and each pixel's cell."""
    if isinstance(geometry, Sphere) and geometry.sky_fraction >= MIN_MOLLWEIDE_SKY:
        return *small_panels(titles, "", 2, 3.1, "mollweide"), *degraded(
            geometry, min(nside or SHOWN_NSIDE, SHOWN_NSIDE)
        )
    return *small_panels(titles, "", 2, 3.5), *degraded(geometry, nside or getattr(geometry, "nside", 1))


def _draw_map(axes: Any, geometry: Geometry, values: Array, style: dict[str, Any]) -> Any:
    axes.set_facecolor(UNOBSERVED)
    return (_draw_mollweide if axes.name == "mollweide" else _draw_footprint)(axes, geometry, values, style)


def _draw_mollweide(axes: Any, geometry: Any, values: Array, style: dict[str, Any]) -> Any:
    """Longitude 0 is in the middle, and grows to the left, as the sky is seen from inside."""
    from matplotlib.image import AxesImage

    across, up = ((np.arange(count) + 0.5) / count for count in (MAP_SAMPLES, MAP_SAMPLES // 2))
    points = np.stack(np.meshgrid(across, up), axis=-1)
    to_sky = axes.transAxes + axes.transData.inverted()
    longitude, latitude = np.moveaxis(to_sky.transform(points.reshape(-1, 2)).reshape(points.shape), -1, 0)
    rows = _rows_at(geometry, -longitude, np.sin(latitude))
    # One image draws a hundred times faster than a mesh of projected cells.
    picture = AxesImage(axes, cmap=style["cmap"], interpolation="nearest", origin="lower", extent=(0, 1, 0, 1))
    picture.set(data=np.where(rows >= 0, values[rows], np.nan), clim=style["clim"], transform=axes.transAxes)
    picture.set_clip_path(axes.patch)
    axes.add_image(picture)
    axes.set_xticks(np.radians([-120, -60, 0, 60, 120]), ["120°", "60°", "0°", "300°", "240°"])
    axes.set_yticks(np.radians([-60, -30, 0, 30, 60]))
    axes.grid(color="black", alpha=0.15, linewidth=0.5)
    return picture


def _draw_footprint(axes: Any, geometry: Geometry, values: Array, style: dict[str, Any]) -> Any:
    rows, extent = footprint_view(geometry)
    picture = axes.imshow(
        np.where(rows >= 0, values[rows], np.nan),
        origin="lower",
        extent=extent,
        aspect="auto" if extent else "equal",
        interpolation="nearest",
        **style,
    )
    if extent:
        axes.invert_xaxis()
        axes.xaxis.set_major_formatter(lambda longitude, _: f"{longitude % 360:.0f}°")
        latitudes = np.unique(np.degrees(np.arcsin(np.linspace(extent[2], extent[3], 7)[1:-1])).round())
        axes.set_yticks(np.sin(np.radians(latitudes)), [f"{latitude:.0f}°" for latitude in latitudes + 0.0])
    return picture


def _places(geometry: Geometry, rows: Index, axes: Any) -> tuple[Array, Array]:
    """Where these rows lie on the axes."""
    if isinstance(geometry, Flat):
        return geometry.positions[rows, 1], geometry.positions[rows, 0]
    x, y, z = geometry.positions[rows].T
    if axes.name == "mollweide":
        return -np.arctan2(y, x), np.arcsin(z)
    start = min(axes.get_xlim())
    return (np.degrees(np.arctan2(y, x)) - start) % 360 + start, z


def _rows_at(geometry: Sphere, longitude: Array, height: Array) -> Index:
    """The row of the map at each longitude and sin(latitude), or −1."""
    angles = np.stack([np.arccos(height), np.minimum(longitude % (2 * np.pi), 2 * np.pi - 1e-9)], axis=-1)
    pixels = healpix_base(geometry.nside).ang2pix(angles)
    rows = np.minimum(np.searchsorted(geometry.pixels, pixels), len(geometry.pixels) - 1)
    return np.where(geometry.pixels[rows] == pixels, rows, -1)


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
    return _rows_at(geometry, phi, height), (np.degrees(start), np.degrees(stop), low, high)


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
    draw_intervals(axes, bands, estimates, "Measured, 95%")
    band_axis(axes, bands)


def band_centres(bands: Sequence[Band]) -> Array:
    return np.sqrt([band.low * band.high for band in bands])


def draw_intervals(axes: Any, bands: Sequence[Band], estimates: Sequence[Estimate], label: str) -> None:
    values, lows, highs = np.array([(each.value, each.low, each.high) for each in estimates]).T
    axes.errorbar(band_centres(bands), values, np.abs([values - lows, highs - values]), fmt="o", capsize=3, label=label)


def band_axis(axes: Any, bands: Sequence[Band]) -> None:
    """A logarithmic axis of scale, with ticks on the bands' edges."""
    edges = [bands[0].low, *(band.high for band in bands)]
    axes.set(xscale="log", xlabel=bands[0].label.split()[2])
    axes.xaxis.minorticks_off()
    axes.set_xticks(ticks := edges[:: 1 + len(edges) // 8], list(map(str, ticks)))


def with_plain_ticks(figure: Any) -> Any:
    """On a short logarithmic axis, Matplotlib's own labels run into each other."""
    from matplotlib.ticker import LogFormatter, LogLocator, NullFormatter

    for axes in figure.axes:
        if isinstance(axes.xaxis.get_major_formatter(), LogFormatter):
            decades = np.ptp(np.log10(axes.get_xlim()))
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 2.2 else (1,)))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter(NullFormatter())
    return figure
