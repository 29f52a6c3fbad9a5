"""Results as FITS tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from darksignal_cli.geometry.base import Array
from darksignal_cli.io.write.fits import create_fits, own_cards


def write_tables(path: Path, tables: Mapping[str, Mapping[str, Array]], cards: Mapping[str, Any]) -> None:
    """One extension for each table, in order."""
    with create_fits(path) as file:
        for name, columns in tables.items():
            file.write(dict(columns), extname=name, header=own_cards(cards))
