"""HealSparse maps on our pixels. One that is too fine to hold is averaged as it is read."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.io.coverage import COVERAGE_COLUMNS, check_is_no_bit_mask
from darksignal_cli.io.formats.healsparse import SparseFile, SparsePiece
from darksignal_cli.io.layouts.healpix import check_nside, healpix_maps
from darksignal_cli.io.maps import MAX_FILE_NSIDE, MapSet
from darksignal_cli.io.options import ReadOptions

MAX_SPARSE_NSIDE = 131_072
REDUCED_NSIDE = 4096


def sparse_maps(file: SparseFile, header: Mapping[str, Any], role: str, options: ReadOptions) -> MapSet:
    name, (tile_nside, nside) = str(file.path), file.nsides()
    limit = MAX_SPARSE_NSIDE if role in ("template", "mask") else MAX_FILE_NSIDE
    if nside > limit:
        raise InputError(f"{name} has Nside {nside}; the limit is {limit}.")
    kept = nside
    if nside > MAX_FILE_NSIDE:
        kept = max(min(REDUCED_NSIDE, 4 * check_nside("`nside`", options.nside or REDUCED_NSIDE)), tile_nside)
    parts = []
    for piece in file.pieces():
        if role == "mask" and "VALUE" in piece.columns:
            check_is_no_bit_mask(name, "VALUE", piece.columns["VALUE"])
        parts.append(_degraded(piece, (nside // kept) ** 2, role == "mask"))
        header = {**header, **piece.header}
    if not parts or not parts[0][1]:
        raise InputError(f"{name} has no valid pixels of numbers.")
    pixels = np.concatenate([part[0] for part in parts])
    columns = {key: np.concatenate([part[1].pop(key) for part in parts]) for key in list(parts[0][1])}
    # TXPipe's own `nest` attribute describes the map before it became sparse.
    grid = {"NSIDE": kept, "ORDERING": "NESTED", "NEST": True}
    maps = healpix_maps(name, pixels, columns, {**header, **grid}, options)
    origin = "HealSparse" if kept == nside else f"HealSparse of Nside {nside}, averaged on reading to"
    return replace(maps, layout=f"{origin} {maps.layout.removeprefix('HEALPix ')}")


def _degraded(piece: SparsePiece, children: int, is_mask: bool) -> tuple[Index, dict[str, Array]]:
    """Coverage is averaged over all sub-pixels, and anything else over the observed ones."""
    columns = piece.columns
    if children == 1:
        return piece.pixels, columns
    parents, rows = np.unique(piece.pixels // children, return_inverse=True)
    stated = next((np.nan_to_num(columns[key]) for key in COVERAGE_COLUMNS if key in columns), 1.0)
    degraded: dict[str, Array] = {}
    for key, values in columns.items():
        if is_mask or key in COVERAGE_COLUMNS:
            degraded[key] = np.bincount(rows, np.nan_to_num(values)) / children
        else:
            observed = np.isfinite(values) * stated
            with np.errstate(invalid="ignore"):
                degraded[key] = np.bincount(rows, np.nan_to_num(values) * observed) / np.bincount(rows, observed)
    return parents, degraded
