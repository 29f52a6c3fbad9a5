"""A user's C_ℓ table."""

import re
from pathlib import Path

import numpy as np

from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.errors import InputError

NUMBER = re.compile(r"[-+]?\.?\d|[-+]?(nan|inf)$", re.IGNORECASE)


def read_spectrum(path: str | Path) -> Spectrum:
    """Text with the columns ℓ and C_ℓ, or C_ℓ alone from ℓ = 0. Titles and headers above it are skipped."""
    try:
        lines = Path(path).read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save the C_ℓ table as that.") from error
    rows: list[list[float]] = []
    for number, line in enumerate(lines, 1):
        content = line.partition("#")[0].replace('"', "").replace("−", "-")
        separator = r"[;\s]+" if re.search(r"[;\t]", content) and not re.search(r",\s", content) else r"[,\s]+"
        cells = [cell for cell in re.split(separator, content) if cell]
        if not cells or not (rows or all(NUMBER.match(cell) for cell in cells)):
            continue
        try:
            rows.append([float(cell) for cell in cells])
        except ValueError:
            raise InputError(f"{path}, line {number}: {line.strip()!r} is not numbers with decimal points.") from None
        if len(cells) > 2 or len(cells) != len(rows[0]):
            raise InputError(f"{path}, line {number}: expected the columns ℓ and C_ℓ, and found {len(cells)} values.")
    if len(rows) < 2:
        raise InputError(f"{path} holds no table of ℓ and C_ℓ.")
    table = np.array(rows)
    scales = table[:, 0] if table.shape[1] == 2 else np.arange(float(len(table)))
    order = np.argsort(scales)
    return Spectrum(scales[order], table[order, -1], f"from {path}")
