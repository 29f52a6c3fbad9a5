"""HDF5: a table is a compound data set, or the data sets of one length in a group."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.io.formats import rows
from darksignal_cli.io.formats.rows import Chunk, Rows, astropy_metadata

ASTROPY_METADATA = ".__table_column_meta__"
# A data set's attributes speak for its table only on these points.
GRID_KEYS = ("NSIDE", "HPXNSIDE", "ORDERING", "NEST", "NESTED", "HPXNEST", "COORDSYS", "COORD")


def hdf5_tables(path: Path) -> list[Rows]:
    """Each has the attributes of the groups above it as its header. A HealSparse map is a table with no columns."""
    with _open(path) as file:
        return list(_tables_in(path, file, {}, set()))


def _tables_in(path: Path, group: Any, inherited: dict[str, Any], seen: set[Any]) -> Iterator[Rows]:
    import h5py

    seen.add(group.id)
    header = inherited | _attributes(group) | {"EXTNAME": group.name.strip("/")}
    if "PANDAS_TYPE" in header:
        raise InputError(f"{path} is a pandas HDF5 store. Save the table with to_parquet.")
    if "cov_index_map" in group:
        yield Rows(path, "HealSparse", [], lambda numbers, labels: iter(()), header)
        return
    by_length: dict[int, dict[str, Any]] = {}
    for name, item in group.items():
        if isinstance(item, h5py.Group):
            if item.id not in seen:
                yield from _tables_in(path, item, header, seen)
        elif not isinstance(item, h5py.Dataset) or item.shape is None or name.endswith(ASTROPY_METADATA):
            continue
        elif item.shape == ():
            header.setdefault(name.upper(), _plain(item[()]))
        elif item.dtype.names:
            yield _compound(path, item, header)
        else:
            by_length.setdefault(len(item), {})[name] = item
    for length, items in by_length.items():
        yield _columns(path, group.name, items, header, length)


def _compound(path: Path, item: Any, header: dict[str, Any]) -> Rows:
    address, length, units = item.name, len(item), dict[str, str]()
    header = header | _attributes(item) | {"EXTNAME": address.strip("/")}
    if (described := item.file.get(address + ASTROPY_METADATA)) is not None:
        stated, units = astropy_metadata(path, [line.decode() for line in described])
        header = stated | header

    def read(numbers: list[str], labels: list[str]) -> Iterator[Chunk]:
        with _open(path) as file:
            table = file[address].fields([*numbers, *labels])
            for start in range(0, length, rows.CHUNK_ROWS):
                piece = table[start : start + rows.CHUNK_ROWS]
                yield {name: piece[name] for name in (*numbers, *labels)}

    return Rows(path, "HDF5", item.dtype.names, read, header, units, length)


def _columns(path: Path, address: str, items: dict[str, Any], header: dict[str, Any], length: int) -> Rows:
    attributes = {name: _attributes(item) for name, item in items.items()}
    for key in GRID_KEYS:
        if len(said := {str(each[key]): each[key] for each in attributes.values() if key in each}) > 1:
            raise InputError(f"{path}: the data sets of {address} differ in {key} ({', '.join(said)}).")
        header = header | ({key: said.popitem()[1]} if said else {})

    def read(numbers: list[str], labels: list[str]) -> Iterator[Chunk]:
        with _open(path) as file:
            columns = {name: file[address][name] for name in (*numbers, *labels)}
            for start in range(0, length, rows.CHUNK_ROWS):
                yield {
                    name: _decoded(column[start : start + rows.CHUNK_ROWS], attributes[name])
                    for name, column in columns.items()
                }

    units = {name: str(unit) for name, each in attributes.items() if (unit := each.get("UNIT", each.get("UNITS")))}
    return Rows(path, "HDF5", list(items), read, header, units, length, [item.shape for item in items.values()])


def _decoded(values: Any, attributes: dict[str, Any]) -> Any:
    """HDF5 has no rule for missing or packed values, so files follow those of netCDF or of HEALPix."""
    if values.dtype.kind == "O":
        return np.array([_plain(each) for each in values], object)
    for key in attributes.keys() & {"_FILLVALUE", "MISSING_VALUE", "BAD_DATA"}:
        values = np.ma.array(values, mask=values == attributes[key])
    if attributes.keys() & {"SCALE_FACTOR", "ADD_OFFSET"}:
        values = values.astype(float) * attributes.get("SCALE_FACTOR", 1) + attributes.get("ADD_OFFSET", 0)
    return values


def _attributes(item: Any) -> dict[str, Any]:
    return {key.upper(): _plain(value) for key, value in item.attrs.items() if np.size(value) == 1}


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.ndarray | np.generic) and value.size == 1 else value
    return value.decode(errors="replace") if isinstance(value, bytes) else value


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    import h5py

    # Importing it registers Blosc, with which DESI compresses its catalogues.
    import hdf5plugin  # noqa: F401

    try:
        # Cluster file systems often refuse locks, and reading needs none.
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, KeyError, RuntimeError) as error:
        raise InputError(f"{path} is truncated, or is not a valid HDF5 file ({error}).") from error
