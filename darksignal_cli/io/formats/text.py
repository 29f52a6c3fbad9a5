"""Text tables with a header line: delimited, or aligned with spaces. pyarrow parses the rows."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

from darksignal_cli.errors import InputError
from darksignal_cli.io.formats.parquet import arrow_arrays, decoding
from darksignal_cli.io.formats.rows import Chunk, IsWanted, Rows, astropy_metadata, column_key
from darksignal_cli.io.sources import open_unpacked

HEADER_LINES = 1000
BLOCK_CHARACTERS = 1 << 23
DELIMITERS = ",;\t| "
# A spreadsheet's error, such as #N/A, starts no comment.
COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")
# A comment, or the rule that some writers draw under the header.
NO_ROW = re.compile(rf"^[ \t]*({COMMENT.pattern}|[-=+| \t]*[-=]{{3}}[-=+| \t]*)$", re.MULTILINE)


def text_table(path: Path, is_wanted: IsWanted) -> Rows | None:
    """The header is a line that names the wanted columns, so titles and comments may come before it."""
    with _open(path) as file:
        lines = [line[:100_000] for line in islice(file, HEADER_LINES)]
    if (found := _header(lines, is_wanted)) is None:
        return None
    number, delimiter, names = found
    sample = "".join(lines[number + 1 :])
    commas, points = (len(re.findall(pattern, sample)) for pattern in (r"\d,\d", r"\d\.\d"))
    decimal = "," if delimiter != "," and commas > points else "."

    def read(numbers: list[str], labels: list[str]) -> Iterator[Chunk]:
        import pyarrow.csv

        def on_odd_row(row: Any) -> str:
            return "error" if row.text.strip(delimiter + ' \t"') else "skip"

        layout = pyarrow.csv.ReadOptions(column_names=names, block_size=2 * BLOCK_CHARACTERS, use_threads=False)
        parsing = pyarrow.csv.ParseOptions(delimiter=delimiter, invalid_row_handler=on_odd_row)
        types = dict.fromkeys(numbers, pyarrow.float64()) | dict.fromkeys(labels, pyarrow.string())
        conversion = pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types), decimal_point=decimal)
        conversion.null_values = [*conversion.null_values, "--", " ", "None"]
        done = 0
        for block in _blocks(path, number + 1, is_aligned=delimiter == " "):
            try:
                table = pyarrow.csv.read_csv(io.BytesIO(block), layout, parsing, conversion)
            except pyarrow.ArrowException as error:
                raise InputError(f"{path} cannot be read as a table: {_located(str(error), names, done)}") from error
            done += len(table)
            yield arrow_arrays(table)

    if not lines[0].startswith("# %ECSV"):
        return Rows(path, "text", names, read)
    described = [line[2:].rstrip() for line in lines[1:number] if line.startswith("# ")]
    return Rows(path, "text", names, read, *astropy_metadata(path, described))


def _header(lines: list[str], is_wanted: IsWanted) -> tuple[int, str, list[str]] | None:
    """The header's line number, its delimiter and its names."""
    found: list[tuple[int, str]] = []
    first_row = ""
    for number, line in enumerate(lines):
        if found and re.match(r"\W*\d", line) and not NO_ROW.match(line):
            first_row = line
            break
        for delimiter in DELIMITERS:
            if is_wanted([column_key(name) for name in _cells(line.lstrip("# "), delimiter)]):
                found.append((number, delimiter))
                break

    def likelihood(candidate: tuple[int, str]) -> tuple[bool, bool, int]:
        """A title or a comment may mention the columns too."""
        line, delimiter = lines[candidate[0]], candidate[1]
        fits = len(_cells(line.lstrip("# "), delimiter)) == len(_cells(first_row, delimiter))
        return fits, not line.startswith("#"), candidate[0]

    if not found:
        return None
    number, delimiter = max(found, key=likelihood)
    return number, delimiter, _cells(lines[number].lstrip("# "), delimiter)


def _cells(line: str, delimiter: str) -> list[str]:
    text = " ".join(line.split()) if delimiter == " " else line.rstrip("\n")
    return [cell.strip(' "') for cell in next(csv.reader([text], delimiter=delimiter), [])]


def _blocks(path: Path, skipped: int, is_aligned: bool) -> Iterator[bytes]:
    """Whole lines without their comments, and where aligned, with one space between values."""
    with _open(path) as file:
        for _ in range(skipped):
            file.readline()
        while block := file.read(BLOCK_CHARACTERS) + file.readline():
            if "#" in block or "---" in block or "===" in block:
                block = NO_ROW.sub("", block)
            if is_aligned:
                block = "\n".join(map(" ".join, map(str.split, block.split("\n"))))
            if not block.isspace() and block:
                yield block.replace("−", "-").encode()


def _located(message: str, names: list[str], done: int) -> str:
    """pyarrow numbers the columns, and counts rows from the start of the block."""
    message = re.sub(r"CSV column #(\d+)", lambda match: f"column {names[int(match[1])]}", message[:300])
    return re.sub(r"Row #(\d+)", lambda match: f"row {int(match[1]) + done:,}", message)


@contextmanager
def _open(path: Path) -> Iterator[IO[str]]:
    # Only names and numbers are read, so a stray byte in a column of notes does no harm.
    with decoding(path), io.TextIOWrapper(open_unpacked(path), encoding="utf-8-sig", errors="replace") as file:
        yield file
