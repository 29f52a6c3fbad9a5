"""A user's C_ℓ table."""

import re
from pathlib import Path

import numpy as np

from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.errors import InputError
from darksignal_cli.io.formats.text import COMMENT
from darksignal_cli.io.sources import record_file

NUMBER = re.compile(r"[-+]?(\.?\d[\d.,e+-]*|nan|inf)", re.IGNORECASE)
SCALE_NAME = re.compile(r"(ell?s?|l|ℓ|k|multipole)(_?eff)?", re.IGNORECASE)
POWER_NAME = re.compile(r"c_?\(?(ell|l|ℓ)s?\)?|power|p_?\(?k\)?", re.IGNORECASE)
SCALED_NAME = re.compile(r"d_?\(?(ell|l|ℓ)s?\)?|.*(l|ℓ)\+1.*", re.IGNORECASE)


def read_spectrum(path: str | Path) -> Spectrum:
    """Text with the columns ℓ and C_ℓ, or C_ℓ alone from ℓ = 0. A header may name them among others."""
    try:
        lines = Path(path).read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save the C_ℓ table as that.") from error
    header: list[str] = []
    rows: dict[int, list[str]] = {}
    for number, line in enumerate(lines, 1):
        cells = _cells(COMMENT.sub("", line))
        if cells and (rows or _is_data(cells, header)):
            rows[number] = cells
        elif not rows and any(
            SCALE_NAME.fullmatch(name) or POWER_NAME.fullmatch(name) for name in _cells(line.lstrip("# "))
        ):
            header = _cells(line.lstrip("# "))
    if len(rows) < 2:
        raise InputError(f"{path} holds no table of ℓ and C_ℓ.")
    first, width = next((number, len(cells)) for number, cells in rows.items())
    columns = _columns(path, header, first, width)
    table = np.array([_values(path, number, cells, width, columns) for number, cells in rows.items()])
    file = record_file(Path(path), "spectrum")
    if len(columns) == 1:
        return Spectrum(np.arange(float(len(table))), table[:, 0], f"from {path}", file=file)
    written = [cells[columns[0]] for cells in rows.values()]
    if any(map(str.isdecimal, written)) and (
        odd := [cell for cell in written if re.fullmatch(r"\d{1,3}\.\d{3}", cell)]
    ):
        raise InputError(f"{path}: ℓ = {odd[0]} may have a thousands separator. Write it without one.")
    scales, power = table[np.argsort(table[:, 0])].T
    return Spectrum(scales, power, f"from {path}", file=file)


def _cells(line: str) -> list[str]:
    line = line.replace('"', "").replace("−", "-")
    separator = r"[;\s]+" if re.search(r"[;\t]", line) and not re.search(r",\s", line) else r"[,\s]+"
    return [cell for cell in re.split(separator, line) if cell]


def _is_data(cells: list[str], header: list[str]) -> bool:
    """A title may hold a number too, but only above the header."""
    numeric = [bool(NUMBER.fullmatch(cell)) for cell in cells]
    return all(numeric) or (bool(header) and any(numeric))


def _columns(path: str | Path, header: list[str], line: int, width: int) -> list[int]:
    if any(map(SCALED_NAME.fullmatch, header)) and not any(map(POWER_NAME.fullmatch, header)):
        raise InputError(f"{path} seems to hold ℓ(ℓ + 1)C_ℓ/2π. Give C_ℓ itself.")
    scale, power = ([i for i, name in enumerate(header) if kind.fullmatch(name)] for kind in (SCALE_NAME, POWER_NAME))
    if len(header) == width and len(scale) == len(power) == 1:
        return scale + power
    if width > 2 or (width == 1 and scale and len(header) <= 2):
        raise InputError(
            f"{path}, line {line}: expected the columns ell and cl, and found {width}. Name them in a header."
        )
    return list(range(width))


def _values(path: str | Path, line: int, cells: list[str], width: int, columns: list[int]) -> list[float]:
    if len(cells) != width:
        raise InputError(f"{path}, line {line}: found {len(cells)} values, where the first row has {width}.")
    try:
        return [float(cells[column]) for column in columns]
    except ValueError:
        raise InputError(f"{path}, line {line}: {' '.join(cells)!r} is not numbers with decimal points.") from None
