"""Small text tables of theory: n(z), b(z), and the derivatives of spectra."""

from pathlib import Path

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array

MAX_BYTES = 20_000_000


def read_curves(path: str | Path) -> Array:
    """The numbers, with axes (column, row), in ascending order of the first column if there are several."""
    from astropy.io import ascii

    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB, too large for a table of theory.")
        lines = Path(path).read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save the table as that.") from error
    # Without its comments, a table's first line is either its header or its first row.
    rows = [row for line in lines if (row := line.partition("#")[0].replace("\t", " ").strip(" ,;"))]
    delimiter = next((each for each in ";," if rows and each in rows[-1]), " ")
    try:
        table = ascii.read([*rows, ""], delimiter=delimiter)
        columns = np.array([np.ma.filled(column.astype(float), np.nan) for column in table.itercols()])
    except (ValueError, TypeError, IndexError):
        raise InputError(
            f"{path} is not a table of numbers with decimal points, under at most one header. Start other lines with #."
        ) from None
    if columns.ndim != 2 or columns.shape[1] < 2 or not np.isfinite(columns).all():
        raise InputError(f"{path} needs two or more rows, with a finite number in every cell.")
    if len(columns) == 1:
        return columns
    if any(name.lower() in ("z", "redshift", "ell", "l") for name in table.colnames[1:]):
        raise InputError(f"{path} has the columns {', '.join(table.colnames)}. Put z or ℓ first.")
    if abs(np.sign(np.diff(columns[0])).sum()) < columns.shape[1] - 1:
        raise InputError(f"{path}: the first column must be z or ℓ, in order and with no repeats.")
    return columns[:, np.argsort(columns[0])]


def read_redshift_curve(path: str | Path) -> tuple[Array, Array]:
    """z and a function of it, from two columns; or from a histogram's lower edges, upper edges and counts."""
    columns = read_curves(path)
    if len(columns) == 3 and np.allclose(columns[0, 1:], columns[1, :-1]) and np.all(columns[1] > columns[0]):
        return columns[:2].mean(axis=0), columns[2] / (columns[1] - columns[0])
    if len(columns) != 2:
        raise InputError(
            f"{path} has {len(columns)} columns. Give z and one value, or a histogram's z_low, z_high and counts, "
            "in one file for each bin."
        )
    return columns[0], columns[1]
