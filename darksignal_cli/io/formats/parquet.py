"""Parquet: one file, or a folder of them that is one table, as HATS, Hive, dask and Spark write."""

import configparser
import json
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.io.formats import rows
from darksignal_cli.io.formats.rows import Chunk, Rows, astropy_metadata

PARQUET_SUFFIX = re.compile(r"\.(parquet|parq|pq)$", re.IGNORECASE)
HATS_PROPERTIES = ("hats.properties", "properties", "collection.properties")
SIGNS_OF_ONE_TABLE = (*HATS_PROPERTIES, "_metadata", "_common_metadata", "*=*/**/*.parq*", "part[-.]*.parquet")


def is_parquet_folder(path: Path) -> bool:
    """Whether a folder is one table, rather than a collection of files."""
    return path.is_dir() and (
        bool(PARQUET_SUFFIX.search(path.name))
        or any(any(path.glob(sign)) for sign in (*SIGNS_OF_ONE_TABLE, "dataset/Norder=*"))
    )


def parquet_files(path: Path) -> list[Path]:
    """The files that hold the rows, each row once, in order of name."""
    if not path.is_dir():
        return [path]
    path, _ = _hats_catalogue(path)
    # Beside its tiles, a HATS catalogue keeps a thumbnail and indexes that repeat some of its rows.
    tiles = [*path.glob("Norder=*/**/*"), *path.glob("dataset/Norder=*/**/*")]
    files = [
        file
        for file in tiles or path.rglob("*")
        if PARQUET_SUFFIX.search(file.name)
        and file.is_file()
        and not any(part.startswith(("_", ".")) and "=" not in part for part in file.relative_to(path).parts)
    ]
    if not files:
        raise InputError(f"{path} holds no Parquet file.")
    return sorted(files, key=str)


def parquet_table(path: Path) -> Rows:
    import pyarrow.parquet

    files = parquet_files(path)
    with decoding(path):
        schema, length = pyarrow.parquet.read_schema(files[0]), 0
        for file in files:
            metadata = pyarrow.parquet.read_metadata(file)
            if set(metadata.schema.to_arrow_schema().names) != set(schema.names):
                raise InputError(f"{file} and {files[0]} have different columns, so {path} is not one table.")
            length += metadata.num_rows
        partitions = _partition_keys(path, files)

    def read(numbers: list[str], labels: list[str]) -> Iterator[Chunk]:
        stored = [name for name in (*numbers, *labels) if name in schema.names]
        for file, keys in zip(files, partitions, strict=True):
            with decoding(file), pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as opened:
                for batch in opened.iter_batches(rows.CHUNK_ROWS, columns=stored, use_threads=False):
                    from_folders = [name for name in (*numbers, *labels) if name not in stored]
                    yield arrow_arrays(batch) | {name: np.full(len(batch), keys.get(name)) for name in from_folders}

    header, units = _metadata(path, schema.metadata or {})
    names = [*schema.names, *(name for name in partitions[0] if name not in schema.names)]
    return Rows(path, "Parquet", names, read, header | _hats_catalogue(path)[1], units, length)


def arrow_arrays(batch: Any) -> Chunk:
    """Arrow columns as NumPy's, masked where null. Integers stay integers, and lists of one length gain an axis."""
    import pyarrow as pa

    def converted(column: Any) -> Any:
        column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if pa.types.is_decimal(column.type):
            column = column.cast(pa.float64())
        is_list = isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)
        if is_list and len(column.value_lengths().unique()) == 1:
            return converted(column.flatten()).reshape(len(column), -1)
        if column.null_count and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
            filled = column.fill_null(pa.scalar(0).cast(column.type))
            return np.ma.array(converted(filled), mask=converted(column.is_null()))
        return column.to_numpy(zero_copy_only=False)

    return {name: converted(batch[name]) for name in batch.schema.names}


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    import pyarrow

    try:
        yield
    except (pyarrow.ArrowException, OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path} cannot be read as a table: {str(error)[:300]}") from error


def _partition_keys(path: Path, files: list[Path]) -> list[dict[str, Any]]:
    """For each file, the columns that its folders state, as PHOTSYS=N/ does."""
    if not path.is_dir() or "Norder=" in str(files[0]):
        return [{}] * len(files)
    import pyarrow.dataset

    table = pyarrow.dataset.dataset(list(map(str, files)), partitioning="hive", partition_base_dir=str(path))
    return [pyarrow.dataset.get_partition_keys(each.partition_expression) for each in table.get_fragments()]


def _metadata(path: Path, stored: dict[bytes, bytes]) -> tuple[dict[str, Any], dict[str, str]]:
    header: dict[str, Any] = {}
    for key, value in stored.items():
        header[name := key.decode(errors="replace").upper()] = value.decode(errors="replace")
        with suppress(ValueError):
            header[name] = json.loads(value)
    header |= {key.upper(): value for key, value in header.get("PANDAS_ATTRS", {}).items()}
    if "TABLE_META_YAML" not in header:
        return header, {}
    stated, units = astropy_metadata(path, header["TABLE_META_YAML"].splitlines())
    return header | stated, units


def _hats_catalogue(folder: Path) -> tuple[Path, dict[str, str]]:
    """The folder with the objects, which in a collection lies beside its margins, and that folder's properties."""
    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    for file in (folder / name for name in HATS_PROPERTIES):
        if file.is_file():
            try:
                parser.read_string("[DEFAULT]\n" + file.read_text(errors="replace"))
            except (OSError, configparser.Error) as error:
                raise InputError(f"{file} is not a HATS properties file.") from error
    stated = {key.upper(): value for key, value in parser.defaults().items()}
    if stated.get("DATAPRODUCT_TYPE") in ("margin", "index", "association"):
        raise InputError(f"{folder} is a HATS {stated['DATAPRODUCT_TYPE']} table. Give the catalogue of objects.")
    primary = Path(stated.get("HATS_PRIMARY_TABLE_URL") or "").name
    return _hats_catalogue(folder / primary) if primary and (folder / primary).is_dir() else (folder, stated)
