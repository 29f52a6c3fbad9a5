"""Long tables in FITS, Parquet or CSV, read a chunk at a time."""

import csv
import gzip
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from darksignal_cli.errors import InputError
from darksignal_cli.io.formats.fits import header_cards, open_fits
from darksignal_cli.io.layouts.tables import check_distinct
from darksignal_cli.io.sources import first_bytes

Chunk = dict[str, NDArray[Any]]

TEXT_SUFFIX = re.compile(r"\.(e?csv|tsv|txt|dat)(\.gz)?$", re.IGNORECASE)
TABLE_SUFFIX = re.compile(r"\.(fits?|parquet|parq|pq|e?csv|tsv)(\.gz)?$", re.IGNORECASE)
CHUNK_ROWS = 500_000
CHUNK_BYTES = 1 << 25
HEADER_LINES = 1000


@dataclass(frozen=True)
class Rows:
    path: Path
    format: str
    stored_names: Sequence[str]
    read: Callable[[list[str], list[str]], Iterator[Chunk]]
    """Chunks of the numeric and the label columns, by their stored names."""
    header: Mapping[str, Any] = field(default_factory=dict)

    @property
    def columns(self) -> dict[str, str]:
        return {_key(name): name for name in self.stored_names if name.strip()}

    def chunks(self, numbers: Collection[str], labels: Collection[str] = ()) -> Iterator[Chunk]:
        """By upper-case name: `numbers` as native float64 with NaN for blanks, and `labels` as they are stored."""
        check_distinct(str(self.path), [_key(name) for name in self.stored_names if name.strip()])
        stored = self.columns
        if absent := [name for name in (*numbers, *labels) if name not in stored]:
            raise InputError(f"{self.path} has no column {absent[0]}. It has: {', '.join(stored)}.")
        numbers, labels = dict.fromkeys(numbers), [name for name in labels if name not in numbers]
        for chunk in self.read([stored[name] for name in numbers], [stored[name] for name in labels]):
            for name in (*numbers, *labels):
                values = chunk[stored[name]]
                if values.ndim != 1 or (name in numbers and values.dtype.kind not in "biuf"):
                    raise InputError(f"{self.path}: the column {name} does not hold one number in each row.")
            yield {name: chunk[stored[name]].astype(float) for name in numbers} | {
                name: chunk[stored[name]] for name in labels
            }


def open_rows(path: Path, is_wanted: Callable[[Collection[str]], bool], wanted: str) -> Rows | None:
    """The table whose upper-case column names satisfy `is_wanted`, or None for a file that may hold maps."""
    start = first_bytes(path)
    if start.startswith(b"PAR1"):
        rows = _parquet_rows(path)
        if not is_wanted(rows.columns):
            raise InputError(f"{path} has no {wanted}. It has: {', '.join(rows.columns)}.")
        return rows
    if TEXT_SUFFIX.search(path.name):
        return _text_rows(path, is_wanted, wanted)
    return _fits_rows(path, is_wanted) if start.startswith((b"SIMPLE", b"\x1f\x8b")) else None


def _fits_rows(path: Path, is_wanted: Callable[[Collection[str]], bool]) -> Rows | None:
    with open_fits(path) as file:
        tables = [hdu for hdu in file if hdu.get_exttype() != "IMAGE_HDU"]
        found = [hdu for hdu in tables if is_wanted([_key(name) for name in hdu.get_colnames()])]
        if not found:
            return None
        if len(found) > 1:
            raise InputError(f"{path} holds {len(found)} tables, and one is expected. Save the right one alone.")
        number, names, header = found[0].get_extnum(), found[0].get_colnames(), header_cards(found[0])

    def read(numbers: list[str], labels: list[str]) -> Iterator[Chunk]:
        # Whole rows are one contiguous read, which is many times faster than picking columns.
        step = max(min(CHUNK_ROWS, CHUNK_BYTES // header["NAXIS1"]), 1)
        with open_fits(path) as file:
            for start in range(0, header["NAXIS2"], step):
                table = file[number][start : start + step]
                yield {name: table[name] for name in (*numbers, *labels)}

    return Rows(path, "FITS", names, read, header)


def _parquet_rows(path: Path) -> Rows:
    import pyarrow.parquet

    def read(numbers: list[str], labels: list[str]) -> Iterator[Chunk]:
        settings = {"buffer_size": 1 << 20, "pre_buffer": False}
        with _decoding(path), pyarrow.parquet.ParquetFile(path, **settings) as file:
            yield from map(_arrays, file.iter_batches(CHUNK_ROWS, columns=numbers + labels, use_threads=False))

    with _decoding(path):
        return Rows(path, "Parquet", pyarrow.parquet.read_schema(path).names, read)


def _text_rows(path: Path, is_wanted: Callable[[Collection[str]], bool], wanted: str) -> Rows:
    """The header is the first line that names the wanted columns, so titles and comments may come before it."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with _decoding(path), opener(path, "rt", encoding="utf-8-sig") as file:
        lines = list(islice(file, HEADER_LINES))
        splits = (
            (number, delimiter, next(csv.reader([line.lstrip("# ").rstrip()], delimiter=delimiter), []))
            for number, line in enumerate(lines)
            for delimiter in ",;\t| "
        )
        headers = [each for each in splits if is_wanted([_key(name) for name in each[2]])]
    if not headers:
        raise InputError(f"{path} has no header line with {wanted}.")
    # A title may mention the columns too, so the last such line counts, unless rows lie between them.
    first_row = next(
        (n for n, line in enumerate(lines) if n > headers[0][0] and re.match(r"\W*\d", line) and line[0] != "#"),
        len(lines),
    )
    number = max(each[0] for each in headers if each[0] < first_row)
    _, delimiter, names = next(each for each in headers if each[0] == number)
    names = [name.strip(' "') for name in names]
    sample = "".join(lines[number + 1 :])
    decimal = (
        "," if delimiter != "," and len(re.findall(r"\d,\d", sample)) > len(re.findall(r"\d\.\d", sample)) else "."
    )

    def read(numbers: list[str], labels: list[str]) -> Iterator[Chunk]:
        import pyarrow.csv

        def on_odd_row(row: Any) -> str:
            return "error" if row.text.strip(delimiter + ' "') and not row.text.startswith("#") else "skip"

        layout = pyarrow.csv.ReadOptions(
            skip_rows=number + 1, column_names=names, block_size=1 << 22, use_threads=False
        )
        parsing = pyarrow.csv.ParseOptions(delimiter=delimiter, invalid_row_handler=on_odd_row)
        types = dict.fromkeys(numbers, pyarrow.float64()) | dict.fromkeys(labels, pyarrow.string())
        conversion = pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types), decimal_point=decimal)
        with _decoding(path), pyarrow.csv.open_csv(path, layout, parsing, conversion) as batches:
            for chunk in map(_arrays, batches):
                # Spreadsheets pad a table with rows of empty cells.
                filled = ~np.all([np.isnan(chunk[name]) for name in numbers], axis=0)
                yield {name: values[filled] for name, values in chunk.items()}

    return Rows(path, "CSV", names, read)


def _key(name: str) -> str:
    """A spreadsheet's "Weight sys" is WEIGHT_SYS."""
    return re.sub(r"[\s-]+", "_", name.strip(' "\t')).upper()


def _arrays(batch: Any) -> Chunk:
    return {name: batch[name].to_numpy(zero_copy_only=False) for name in batch.schema.names}


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    import pyarrow

    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as that.") from error
    except (pyarrow.ArrowException, OSError, EOFError, csv.Error) as error:
        raise InputError(f"{path} cannot be read as a table: {str(error)[:300]}") from error
