"""Maps and tables of results as FITS files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fitsio

from darksignal_cli.geometry.base import Array, Geometry
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.literal_paths import literal_path
from darksignal_cli.io.write.atomic import atomic_path

FORMAT_VERSION = 1


@contextmanager
def create_fits(path: Path) -> Iterator[Any]:
    with literal_path(path) as name, fitsio.FITS(name, "rw") as file:
        yield file


def write_fits(path: Path, geometry: Geometry, columns: Mapping[str, Array], cards: Mapping[str, Any]) -> None:
    """A partial-sky HEALPix table, or one image per column."""
    cards = own_cards(cards)
    with atomic_path(path) as temporary, create_fits(temporary) as file:
        if isinstance(geometry, Flat):
            for name, values in columns.items():
                file.write(
                    geometry.image(values), extname=header_text(name), header=cards | {"PERIODIC": geometry.periodic}
                )
        else:
            assert isinstance(geometry, Sphere)
            table = {"PIXEL": geometry.pixels} | {header_text(name): values for name, values in columns.items()}
            file.write(table, header=healpix_cards(geometry) | cards)


def own_cards(cards: Mapping[str, Any]) -> dict[str, Any]:
    return {"DSFORMAT": FORMAT_VERSION} | {
        key: header_text(value) if isinstance(value, str) else value
        for key, value in cards.items()
        if value is not None
    }


def healpix_cards(geometry: Sphere) -> dict[str, Any]:
    cards = {"PIXTYPE": "HEALPIX", "ORDERING": "RING", "NSIDE": geometry.nside}
    return (
        cards | {"INDXSCHM": "EXPLICIT", "OBJECT": "PARTIAL"} | ({"COORDSYS": geometry.frame} if geometry.frame else {})
    )


def header_text(text: str) -> str:
    """Printable ASCII, which is all that a header can hold."""
    return text.encode("unicode_escape").decode()
