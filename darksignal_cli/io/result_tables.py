"""Results as FITS tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import fitsio

from darksignal_cli.geometry.base import Array
from darksignal_cli.io.fits import own_cards
from darksignal_cli.io.output import atomic_path


def write_tables(path: Path, tables: Mapping[str, Mapping[str, Array]], cards: Mapping[str, Any]) -> None:
    """One extension for each table, in order."""
    with atomic_path(path) as temporary, fitsio.FITS(str(temporary), "rw") as file:
        for name, columns in tables.items():
            file.write(dict(columns), extname=name, header=own_cards(cards))
