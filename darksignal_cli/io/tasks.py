"""The file protocol for correctors outside Python: one folder for each fit, as docs/your-code.md describes."""

import json
import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Literal

import numpy as np

from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Geometry, Index
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.formats.detect import open_rows
from darksignal_cli.io.layouts.read import read_maps
from darksignal_cli.io.options import ReadOptions
from darksignal_cli.io.regrid import matching_rows
from darksignal_cli.io.write.atomic import write_text
from darksignal_cli.io.write.fits import healpix_cards
from darksignal_cli.io.write.rows import SUFFIXES, write_rows

Format = Literal["fits", "csv", "parquet"]
PROTOCOL = 1
RESULT_COLUMNS = ("WEIGHT", "SELECTION", "PREDICTION")


def write_task(
    folder: Path, train: Survey, target: Footprint, seed: int, format: Format, same_templates: Path | None = None
) -> None:
    """`same_templates` is an earlier task whose templates are these too, and need no second copy on disk."""
    names = _column_names(train.template_names)
    data = {"CONTRAST": train.values, "FRACAREA": train.coverage, "PRECISION": train.footprint.precision}
    if train.counts is not None:
        data["COUNTS"] = train.counts
    _write(folder / f"data.{format}", train.geometry, data)
    templates = folder / f"templates.{format}"
    if same_templates:
        _link(same_templates / templates.name, templates)
    else:
        _write(templates, train.geometry, dict(zip(names, train.templates.T, strict=True)))
    if target is train.footprint:
        _link(templates, folder / f"target.{format}")
    else:
        _write(folder / f"target.{format}", target.geometry, dict(zip(names, target.templates.T, strict=True)))
    description: dict[str, object] = {
        "protocol": PROTOCOL,
        "seed": seed,
        "format": format,
        "multiplicative": train.multiplicative,
    }
    description |= {"geometry": train.geometry.describe(), "templates": names}
    write_text(folder / "task.json", json.dumps(description, indent=2) + "\n")


def read_result(folder: Path, target: Footprint, multiplicative: bool) -> Array:
    """The prediction of the contrast's contamination, from whichever form a program wrote it in."""
    found = result_files(folder)
    if len(found) != 1:
        raise InputError(f"{folder} needs one of result{', result'.join(SUFFIXES)}, and holds {len(found)}.")
    column, pixels, values = _result_column(
        found[0], target.geometry, RESULT_COLUMNS if multiplicative else ["PREDICTION"]
    )
    if pixels is not None:
        order = np.argsort(pixels)
        rows, listed = matching_rows(target.geometry.pixels, pixels[order])
        if len(rows) < len(target) or np.any(np.diff(pixels[order]) == 0):
            raise InputError(f"{found[0]} must list each pixel of the target once, with the same numbers (RING).")
        values = values[order][listed]
    elif len(values) != len(target):
        raise InputError(f"{found[0]} has {len(values):,} rows and no PIXEL column; the target has {len(target):,}.")
    if bad := np.count_nonzero(~np.isfinite(values) | ((values <= 0) & (column != "PREDICTION"))):
        raise InputError(f"{found[0]}: {column} is missing, infinite or out of range in {bad:,} pixels.")
    if column == "PREDICTION":
        return values
    selection = 1 / values if column == "WEIGHT" else values
    # Expected counts have any scale. Near 1 the mean is kept, because a fold's own offset is part of its prediction.
    mean = np.average(selection, weights=target.coverage)
    return selection / (1 if 0.5 < mean < 2 else mean) - 1


def result_files(folder: Path) -> list[Path]:
    return [path for suffix in SUFFIXES if (path := folder / f"result{suffix}").exists()]


def _result_column(path: Path, geometry: Geometry, allowed: Collection[str]) -> tuple[str, Index | None, Array]:
    wanted = f"column named {' or '.join(allowed)}"
    rows = open_rows(path, lambda columns: any(name in columns for name in allowed), wanted)
    if rows is None:
        raise InputError(f"{path} is not a table with a {wanted}.")
    column = next(name for name in allowed if name in rows.columns)
    if rows.format == "FITS" and "NSIDE" in rows.header and isinstance(geometry, Sphere):
        maps = read_maps(path, "result", ReadOptions())
        if rows.header["NSIDE"] != geometry.nside:
            raise InputError(f"{path} has Nside {rows.header['NSIDE']}, and the target has {geometry.nside}.")
        return column, maps.geometry.pixels, maps.columns[column]
    index = ["PIXEL"] if "PIXEL" in rows.columns else []
    if unknown := rows.columns.keys() & {"HPIX", "HPXPIXEL"} if not index else None:
        raise InputError(f"{path}: rename {unknown.pop()} to PIXEL, with the target's own pixel numbers (RING).")
    chunks = list(rows.chunks([column, *index]))
    if not sum(len(chunk[column]) for chunk in chunks):
        raise InputError(f"{path} has no rows.")
    joined = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in (column, *index)}
    return column, joined.get("PIXEL"), joined[column]


def _column_names(names: tuple[str, ...]) -> list[str]:
    """Names that any language takes as identifiers, and no spreadsheet as formulas."""
    plain = [re.sub(r"\W", "_", name, flags=re.ASCII)[:60] for name in names]
    return [name if (*plain, "PIXEL").count(name) == 1 else f"{name}_{number}" for number, name in enumerate(plain, 1)]


def _write(path: Path, geometry: Geometry, columns: dict[str, Array]) -> None:
    table = {name: np.ascontiguousarray(values) for name, values in {"PIXEL": geometry.pixels, **columns}.items()}
    write_rows(path, [table], healpix_cards(geometry) if isinstance(geometry, Sphere) else {})


def _link(source: Path, destination: Path) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copyfile(source, destination)
