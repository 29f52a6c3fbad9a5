"""A table in any format, read a chunk at a time."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from darksignal_cli.errors import InputError
from darksignal_cli.io.formats.values import as_float

Chunk = dict[str, NDArray[Any]]
IsWanted = Callable[[Collection[str]], bool]
"""Whether a table with these upper-case column names is the one sought."""

BINARY_SUFFIXES = "fits?|fts|h5|hdf5?|parquet|parq|pq"
TABLE_SUFFIX = re.compile(rf"\.({BINARY_SUFFIXES}|e?csv|tsv|dat)(\.gz)?$", re.IGNORECASE)
CHUNK_ROWS = 500_000
CHUNK_BYTES = 1 << 25
# astropy may store a column's mask as a second column, with this after its name.
MASK_SUFFIX = ".mask"


@dataclass(frozen=True)
class Rows:
    path: Path
    format: str
    stored_names: Sequence[str]
    read: Callable[[list[str], list[str]], Iterator[Chunk]]
    """Chunks of the numeric and the label columns, by their stored names, masked where the format says missing."""
    header: Mapping[str, Any] = field(default_factory=dict)
    """With upper-case keys. EXTNAME is the table's name within its file."""
    units: Mapping[str, str] = field(default_factory=dict)
    """By stored name."""
    length: int | None = None
    shapes: Sequence[tuple[int, ...]] = ()
    """Where the columns are arrays in their own right, as in HDF5, the shape of each."""

    @property
    def columns(self) -> dict[str, str]:
        """The stored name of each column, by its upper-case name."""
        return {column_key(name): name for name in self._names}

    def chunks(self, numbers: Collection[str], labels: Collection[str] = ()) -> Iterator[Chunk]:
        """By upper-case name: `numbers` as native float64 with NaN for blanks, and `labels` as they are stored."""
        stored = self.columns
        if absent := [name for name in (*numbers, *labels) if name not in stored]:
            raise InputError(f"{self.path} has no column {absent[0]}. It has: {', '.join(stored)}.")
        numbers, labels = dict.fromkeys(numbers), [name for name in labels if name not in numbers]
        for chunk in self._masked([stored[name] for name in numbers], [stored[name] for name in labels]):
            for name in (*numbers, *labels):
                values = chunk[stored[name]]
                if values.ndim != 1 or (name in numbers and values.dtype.kind not in "biuf"):
                    raise InputError(f"{self.path}: the column {name} does not hold one number in each row.")
            yield {name: as_float(chunk[stored[name]]) for name in numbers} | {
                name: chunk[stored[name]] for name in labels
            }

    def whole(self, labels: Collection[str] = ()) -> Chunk:
        """Every column at full length, by stored name. Text has no types, so there all but `labels` are numbers."""
        numbers = [name for name in self._names if self.format == "text" and column_key(name) not in labels]
        parts: dict[str, list[NDArray[Any]]] = {name: [] for name in self._names}
        for chunk in self._masked(numbers, [name for name in self._names if name not in numbers]):
            for name, pieces in parts.items():
                # A copy, since a view of one column would keep the whole chunk alive.
                pieces.append(chunk[name].copy())
        if not any(len(piece) for pieces in parts.values() for piece in pieces):
            raise InputError(f"{self.path} has no rows.")
        try:
            return {name: _joined(parts.pop(name)) for name in self._names}
        except ValueError as error:
            raise InputError(f"{self.path} has a column with more values in some rows than in others.") from error

    @property
    def _names(self) -> list[str]:
        masks = {name + MASK_SUFFIX for name in self.stored_names}
        return [name for name in self.stored_names if name.strip() and name not in masks]

    def _masked(self, numbers: list[str], labels: list[str]) -> Iterator[Chunk]:
        check_distinct(str(self.path), [column_key(name) for name in self._names])
        masked = [name for name in (*numbers, *labels) if name + MASK_SUFFIX in self.stored_names]
        for chunk in self.read(numbers, labels + [name + MASK_SUFFIX for name in masked]):
            for name in masked:
                mask = chunk.pop(name + MASK_SUFFIX)
                chunk[name] = np.ma.array(chunk[name], mask=mask == "True" if mask.dtype == object else mask)
            yield chunk


def column_key(name: str) -> str:
    """A spreadsheet's "Weight sys" is WEIGHT_SYS, and its "RA (deg)" is RA."""
    bare = re.sub(r"(?<=\w)\s*[(\[]deg(rees?)?[)\]]$", "", name.strip(' "\t'), flags=re.IGNORECASE)
    return re.sub(r"[\s-]+", "_", bare).upper()


def check_distinct(name: str, columns: Sequence[str]) -> None:
    seen: set[str] = set()
    for column in map(str.upper, columns):
        if column in seen:
            raise InputError(f"{name} has two columns named {column}, and letter case does not tell them apart.")
        seen.add(column)


def astropy_metadata(path: Path, lines: Sequence[str]) -> tuple[dict[str, Any], dict[str, str]]:
    """The header and the units in the YAML that astropy puts beside a table in ECSV, Parquet or HDF5."""
    from astropy.table.meta import YamlParseError, get_header_from_yaml

    try:
        stated = get_header_from_yaml(lines) or {}
        header = {str(key).upper(): value for key, value in dict(stated.get("meta") or {}).items()}
        return header, {each["name"]: each["unit"] for each in stated.get("datatype", ()) if "unit" in each}
    except (YamlParseError, AttributeError, TypeError, ValueError, KeyError) as error:
        raise InputError(f"{path} has a damaged astropy header.") from error


def _joined(pieces: list[NDArray[Any]]) -> NDArray[Any]:
    if any(map(np.ma.is_masked, pieces)):
        return np.ma.concatenate(pieces)
    return np.concatenate([np.asarray(piece) for piece in pieces])
