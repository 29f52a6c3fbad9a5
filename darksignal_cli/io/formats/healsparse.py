"""HealSparse maps, plain or of records, in FITS, HDF5 or Parquet. None is ever expanded to the full sky."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.io.formats.fits import literal_path
from darksignal_cli.io.formats.values import as_float

PIXELS_PER_READ = 1 << 22


@dataclass(frozen=True)
class SparsePiece:
    """Some of a map's tiles: NESTED pixels, and columns with NaN where a field is unset."""

    pixels: Index
    columns: dict[str, Array]
    header: dict[str, Any]


@dataclass(frozen=True)
class SparseFile:
    path: Path
    group: str | None = None
    """Where the map lies in an HDF5 file."""

    def nsides(self) -> tuple[int, int]:
        """The Nside of the tiles, and of the pixels."""
        with self._open() as (_, coverage):
            return int(coverage.nside_coverage), int(coverage.nside_sparse)

    def pieces(self) -> Iterator[SparsePiece]:
        import healsparse

        with self._open() as (name, coverage):
            tiles = np.flatnonzero(coverage.coverage_mask)
            step = max(PIXELS_PER_READ // coverage.nfine_per_cov, 1)
            for start in range(0, len(tiles), step):
                piece = healsparse.HealSparseMap.read(name, pixels=tiles[start : start + step].tolist(), **self._where)
                if piece.is_wide_mask_map:
                    raise InputError(
                        f"{self.path} is a wide mask of bits. Save the pixels to keep as a boolean or fractional map."
                    )
                header = {str(key).upper(): value for key, value in (piece.metadata or {}).items()}
                yield SparsePiece(*_columns(piece), header)

    @property
    def _where(self) -> dict[str, str]:
        return {} if self.group is None else {"hdf5_group": self.group or "/"}

    @contextmanager
    def _open(self) -> Iterator[tuple[str, Any]]:
        import healsparse

        try:
            with literal_path(self.path) as name:
                yield name, healsparse.HealSparseCoverage.read(name, **self._where)
        except InputError:
            raise
        except (OSError, RuntimeError, ValueError, TypeError, KeyError, IndexError) as error:
            raise InputError(f"{self.path} is truncated, or is not a valid HealSparse file ({error}).") from error


def _columns(piece: Any) -> tuple[Index, dict[str, Array]]:
    pixels = piece.valid_pixels.astype(np.int64)
    values = piece.get_values_pix(pixels)
    if not piece.is_rec_array:
        return pixels, {"VALUE": as_float(values)}
    columns = {}
    for name in values.dtype.names:
        # The primary field decides which pixels are valid. Any other integer is unset at its type's lowest value.
        unset = np.iinfo(values[name].dtype).min if values[name].dtype.kind in "iu" and name != piece.primary else None
        if values[name].dtype.kind in "biuf":
            columns[name.upper()] = as_float(values[name], unset)
    return pixels, columns
