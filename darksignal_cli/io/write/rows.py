"""Writing a long table a chunk at a time, as FITS, Parquet or CSV."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from darksignal_cli.errors import InputError
from darksignal_cli.io.formats.rows import Chunk
from darksignal_cli.io.write.atomic import atomic_path
from darksignal_cli.io.write.fits import create_fits, own_cards

SUFFIXES = (".fits", ".parquet", ".csv")


def check_table_name(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} must end in {', '.join(SUFFIXES)}, which gives its format.")


def write_rows(path: Path, chunks: Iterable[Chunk], cards: Mapping[str, Any]) -> None:
    """CSV has no place for the cards."""
    check_table_name(path)
    (_write_fits if path.suffix.lower() == ".fits" else _write_arrow)(path, chunks, own_cards(cards))


def _write_fits(path: Path, chunks: Iterable[Chunk], cards: dict[str, Any]) -> None:
    with create_fits(path) as file:
        for number, chunk in enumerate(chunks):
            if number == 0:
                file.write(chunk, header=cards)
            else:
                file[-1].append(chunk)


def _write_arrow(path: Path, chunks: Iterable[Chunk], cards: dict[str, Any]) -> None:
    import pyarrow.csv
    import pyarrow.parquet

    opener = pyarrow.csv.CSVWriter if path.suffix.lower() == ".csv" else pyarrow.parquet.ParquetWriter
    with atomic_path(path) as temporary, ExitStack() as stack:
        writer = None
        for chunk in chunks:
            table = pyarrow.table(chunk, metadata={key: str(value) for key, value in cards.items()})
            writer = writer or stack.enter_context(opener(temporary, table.schema))
            writer.write_table(table)
