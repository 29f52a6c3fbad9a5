"""What `inspect` shows: a file's columns, and a picture of one."""

from pathlib import Path

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.experiments.inspection import Inspection
from darksignal_cli.geometry.base import Array
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.geometry.sphere import healpix_base
from darksignal_cli.io.frames import unit_vectors
from darksignal_cli.io.maps import Grid
from darksignal_cli.io.output import atomic_path
from darksignal_cli.io.regrid import matching_rows
from darksignal_cli.reports.document import Document, Notes, Table

SHADES = ".:-=+*#%@"
PLOT_SUFFIXES = (".png", ".pdf", ".svg")
AXES = {"G": ("Galactic l", "Galactic b"), "C": ("RA", "Dec")}
Extent = tuple[float, float, float, float]


def inspection_document(result: Inspection) -> Document:
    rows = [
        (each.name, each.role, f"{each.valid:,}", *(f"{v:.4g}" for v in (each.lowest, each.median, each.highest)))
        for each in result.columns
    ]
    image, (left, right, bottom, top) = _raster(result.maps.geometry, result.maps.columns[result.shown], 90, 22)
    levels = _quantiles(image, np.arange(1, len(SHADES)) / len(SHADES))
    shades = np.where(np.isfinite(image), np.array(list(SHADES))[np.searchsorted(levels, image)], " ")
    across, up = _axis_names(result.maps.geometry)
    caption = f"{across} {left:.0f} to {right:.0f}, {up} {bottom:.0f} to {top:.0f}; low to high: {SHADES}"
    return Document(
        f"{result.maps.name}: {result.layout}; {result.inputs.pixels:,} pixels.",
        [
            Table("Columns", ["Name", "Read as", "Valid", "Lowest", "Median", "Highest"], rows),
            Table("Map", [result.shown], [(f"|{''.join(line)}|",) for line in shades[::-1]], caption),
            Notes("Notes", result.inputs.notes),
        ],
    )


def plot_inspection(result: Inspection, path: Path) -> None:
    from matplotlib.figure import Figure

    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"{path} must end in {', '.join(PLOT_SUFFIXES)}, which gives its format.")
    image, extent = _raster(result.maps.geometry, result.maps.columns[result.shown], 1400, 700)
    low, high = _quantiles(image, np.array([0.01, 0.99]))
    figure = Figure(figsize=(10, 5), layout="compressed")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(image, extent=extent, origin="lower", vmin=low, vmax=high, interpolation="nearest"))
    axes.set(**dict(zip(("xlabel", "ylabel"), _axis_names(result.maps.geometry), strict=True)))
    axes.set_title(f"{Path(result.maps.name).name}: {result.shown}", parse_math=False)
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=150)


def _quantiles(image: Array, shares: Array) -> Array:
    return np.quantile(image[np.isfinite(image)], shares) if np.isfinite(image).any() else shares


def _axis_names(geometry: Grid) -> tuple[str, str]:
    return (
        ("column", "row") if isinstance(geometry, Flat) else AXES.get(geometry.frame or "", ("longitude", "latitude"))
    )


def _raster(geometry: Grid, values: Array, width: int, height: int) -> tuple[Array, Extent]:
    """The map over the box that holds it, with longitude rising to the left."""
    if isinstance(geometry, Flat):
        rows, columns = (
            np.arange(size) * length // size for size, length in zip((height, width), geometry.shape, strict=True)
        )
        return geometry.image(values)[np.ix_(rows, columns)], (0, geometry.shape[1], 0, geometry.shape[0])
    base, margin = healpix_base(geometry.nside), np.degrees(geometry.pixel_area**0.5)
    valid = geometry.pixels[np.isfinite(values)] if np.isfinite(values).any() else geometry.pixels
    colatitude, longitude = np.degrees(base.pix2ang(valid[:: len(valid) // 100_000 + 1])).T
    # The box starts after the widest gap in longitude, so that a footprint across 0° stays in one piece.
    longitude = np.sort(longitude)
    gaps = np.diff(longitude, append=longitude[0] + 360)
    west, east = longitude[(gaps.argmax() + 1) % len(gaps)] - margin, longitude[gaps.argmax()] + margin
    west, east = (0, 360) if gaps.max() < 2 * margin else (west - 360 * (west > east), east)
    south, north = max(90 - colatitude.max() - margin, -90), min(90 - colatitude.min() + margin, 90)
    across, up = np.meshgrid(np.linspace(east, west, width), np.linspace(south, north, height))
    cells, found = matching_rows(base.vec2pix(unit_vectors(across.ravel(), up.ravel())), geometry.pixels)
    image = np.full(width * height, np.nan)
    image[cells] = values[found]
    return image.reshape(height, width), (east, west, south, north)
