"""A table of labels: TAU, and optionally FILE and BOX."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from darksignal_cli import InputError
from darksignal_cli.plugin import Array, Index, open_rows
from darksignal_tau.settings import MAX_CUBES


@dataclass(frozen=True, eq=False)
class Labels:
    tau: Array
    box: Index
    """The simulation behind each cube. With no BOX column, cubes of equal τ are taken to share one."""
    files: list[str] | None


def read_columns(path: Path, names: Sequence[str]) -> Array:
    """Axes (cube, name)."""
    wanted = [name.upper() for name in names]
    rows = open_rows(path, lambda found: set(wanted) <= set(found), f"columns {', '.join(wanted)}")
    if rows is None or not set(wanted) <= set(rows.columns):
        raise InputError(f"{path} lacks one of the columns {', '.join(wanted)}.")
    return np.concatenate([np.column_stack([chunk[name] for name in wanted]) for chunk in rows.chunks(wanted, [])])


def read_labels(path: Path) -> Labels:
    rows = open_rows(path, lambda names: "TAU" in names, "column TAU")
    if rows is None:
        raise InputError(f"{path} is not a CSV, FITS or Parquet table with a column TAU.")
    named, chunks = [name for name in ("FILE", "BOX") if name in rows.columns], []
    for chunk in rows.chunks(["TAU"], named):
        chunks.append(chunk)
        if sum(len(each["TAU"]) for each in chunks) > MAX_CUBES:
            raise InputError(f"{path} has more than {MAX_CUBES:,} labels, which is the limit.")
    tau = np.concatenate([[], *(chunk["TAU"] for chunk in chunks)])
    if not len(tau):
        raise InputError(f"{path} has no labels.")
    if len(wrong := np.flatnonzero(~((tau > 0) & (tau < 1)))):
        raise InputError(f"{path}: label {wrong[0] + 1} is {tau[wrong[0]]:g}. Give τ unscaled, between 0 and 1.")
    texts = {name: [text.strip() for chunk in chunks for text in chunk[name].astype(str).tolist()] for name in named}
    for name, column in texts.items():
        if "" in column:
            raise InputError(f"{path}: label {column.index('') + 1} has no {name}.")
    _, first, box = np.unique(texts.get("BOX", tau), return_index=True, return_inverse=True)
    return Labels(tau, first[box], texts.get("FILE"))
