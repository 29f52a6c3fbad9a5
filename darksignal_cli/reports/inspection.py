"""What `inspect` shows: a file's columns, and a picture of one."""

from pathlib import Path

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.experiments.inspection import Inspection
from darksignal_cli.geometry.base import Array, Geometry
from darksignal_cli.io.write.atomic import atomic_path
from darksignal_cli.reports.document import Document, Notes, Table
from darksignal_cli.reports.plots import footprint_view, sky_maps

SHADES = ".:-=+*#%@"
PLOT_SUFFIXES = (".png", ".pdf", ".svg")
TEXT_SIZE = (22, 90)


def inspection_document(result: Inspection) -> Document:
    rows = [
        (each.name, each.role, f"{each.valid:,}", *(f"{v:.4g}" for v in (each.lowest, each.median, each.highest)))
        for each in result.columns
    ]
    picture, caption = text_picture(*_shown(result))
    return Document(
        f"{result.maps.name}: {result.layout}; {result.inputs.pixels:,} pixels.",
        [
            Table("Columns", ["Name", "Read as", "Valid", "Lowest", "Median", "Highest"], rows),
            Table("Map", [result.shown], [(f"|{line}|",) for line in picture], caption),
            Notes("Notes", result.inputs.notes),
        ],
    )


def plot_inspection(result: Inspection, path: Path) -> None:
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"{path} must end in {', '.join(PLOT_SUFFIXES)}, which gives its format.")
    geometry, values = _shown(result)
    with atomic_path(path) as temporary:
        sky_maps(geometry, {f"{Path(result.maps.name).name}: {result.shown}": values}).savefig(temporary, dpi=150)


def text_picture(geometry: Geometry, values: Array) -> tuple[list[str], str]:
    """Lines from top to bottom, with longitude rising to the left, and their caption."""
    rows, extent = footprint_view(geometry)
    picked = [
        ((np.arange(size) + 0.5) * length / size).astype(int)
        for size, length in zip(TEXT_SIZE, rows.shape, strict=True)
    ]
    rows, caption = rows[np.ix_(*picked)][::-1, :: -1 if extent else 1], f"Low to high: {SHADES}"
    levels = np.quantile(values, np.arange(1, len(SHADES)) / len(SHADES))
    shades = np.where(rows >= 0, np.array(list(SHADES))[np.searchsorted(levels, values[rows])], " ")
    if extent:
        south, north = np.degrees(np.arcsin(extent[2:]))
        across = f"Longitude {extent[1] % 360:.0f}° to {extent[0] % 360:.0f}°"
        caption = f"{across}, latitude {south:.0f}° to {north:.0f}°. {caption}"
    return ["".join(line) for line in shades], caption


def _shown(result: Inspection) -> tuple[Geometry, Array]:
    values = result.maps.columns[result.shown]
    valid = np.flatnonzero(np.isfinite(values))
    if len(valid) == 0:
        raise InputError(f"{result.maps.name}: {result.shown} is missing in every pixel. Choose another `column`.")
    return result.maps.geometry.subset(valid), values[valid]
