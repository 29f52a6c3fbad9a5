"""HealSparse maps, plain or of records. None is ever expanded to the full sky."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.io.coverage import COVERAGE_COLUMNS
from darksignal_cli.io.layouts.healpix import check_nside, healpix_maps
from darksignal_cli.io.maps import MAX_FILE_NSIDE, MapSet, as_float
from darksignal_cli.io.options import ReadOptions

MAX_SPARSE_NSIDE = 131_072
REDUCED_NSIDE = 4096
PIXELS_PER_READ = 1 << 22


def read_healsparse(path: Path, literal: str, header: Mapping[str, Any], role: str, options: ReadOptions) -> MapSet:
    """`literal` is the name to open the file by."""
    import healsparse

    nside = header.get("NSIDE")
    if header.get("EXTNAME") != "SPARSE" or not isinstance(nside, int):
        raise InputError(f"{path} is a HealSparse file without its SPARSE extension. It may be truncated.")
    if header.get("WIDEMASK"):
        raise InputError(f"{path} is a wide mask of bits. Save the pixels to keep as a boolean or fractional map.")
    limit = MAX_SPARSE_NSIDE if role in ("template", "mask") else MAX_FILE_NSIDE
    if nside > limit:
        raise InputError(f"{path} has Nside {nside}; the limit is {limit}.")
    kept = nside
    if nside > MAX_FILE_NSIDE:
        kept = min(REDUCED_NSIDE, 4 * check_nside("`nside`", options.nside or REDUCED_NSIDE))
    parts = []
    try:
        coverage = healsparse.HealSparseCoverage.read(literal)
        kept = max(kept, coverage.nside_coverage)
        tiles = np.flatnonzero(coverage.coverage_mask)
        step = max(PIXELS_PER_READ // coverage.nfine_per_cov, 1)
        for start in range(0, len(tiles), step):
            piece = healsparse.HealSparseMap.read(literal, pixels=tiles[start : start + step].tolist())
            parts.append(_degraded(*_columns(piece), (nside // kept) ** 2, role == "mask"))
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise InputError(f"{path} is truncated, or is not a valid HealSparse file ({error}).") from error
    if not parts or not parts[0][1]:
        raise InputError(f"{path} has no valid pixels of numbers.")
    pixels = np.concatenate([part[0] for part in parts])
    columns = {key: np.concatenate([part[1][key] for part in parts]) for key in parts[0][1]}
    maps = healpix_maps(str(path), pixels, columns, {**header, "NSIDE": kept, "ORDERING": "NESTED"}, options)
    origin = "HealSparse" if kept == nside else f"HealSparse of Nside {nside}, averaged on reading to"
    return replace(maps, layout=f"{origin} {maps.layout.removeprefix('HEALPix ')}")


def _columns(piece: Any) -> tuple[Index, dict[str, Array]]:
    pixels = piece.valid_pixels.astype(np.int64)
    values = piece.get_values_pix(pixels)
    named = {key: values[key] for key in values.dtype.names} if piece.is_rec_array else {"VALUE": values}
    return pixels, {key.upper(): as_float(each) for key, each in named.items() if each.dtype.kind in "biuf"}


def _degraded(pixels: Index, columns: dict[str, Array], children: int, is_mask: bool) -> tuple[Index, dict[str, Array]]:
    """Coverage is averaged over all sub-pixels, and anything else over the observed ones."""
    if children == 1:
        return pixels, columns
    parents, rows = np.unique(pixels // children, return_inverse=True)
    stated = next((np.nan_to_num(columns[key]) for key in COVERAGE_COLUMNS if key in columns), 1.0)
    degraded: dict[str, Array] = {}
    for key, values in columns.items():
        if is_mask or key in COVERAGE_COLUMNS:
            degraded[key] = np.bincount(rows, np.nan_to_num(values)) / children
        else:
            weights = np.isfinite(values) * stated
            with np.errstate(invalid="ignore"):
                degraded[key] = np.bincount(rows, np.nan_to_num(values) * weights) / np.bincount(rows, weights)
    return parents, degraded
