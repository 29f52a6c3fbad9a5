"""Maps and tables of results as FITS files."""

import errno
import gzip
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fitsio
import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Geometry
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.formats.fits import literal_path
from darksignal_cli.io.write.atomic import atomic_path, check_fits_name

FORMAT_VERSION = 1


@contextmanager
def create_fits(path: Path) -> Iterator[Any]:
    """A file to add extensions to, which appears whole at `path` if the block succeeds."""
    check_fits_name(path)
    with atomic_path(path) as temporary:
        plain = temporary.with_name("unpacked.fits")
        with literal_path(plain) as name:
            with fitsio.FITS(name, "rw") as file:
                yield file
                extensions = len(file)
            # fitsio says nothing if the last blocks fail as the file is closed.
            with fitsio.FITS(name) as file:
                if len(file) != extensions or file[-1].get_offsets()["data_end"] != plain.stat().st_size:
                    raise OSError(errno.ENOSPC, "it was cut short, as by a full disk or quota")
        if path.suffix.lower() == ".gz":
            with plain.open("rb") as source, gzip.open(temporary, "wb", compresslevel=6) as packed:
                shutil.copyfileobj(source, packed)
        else:
            plain.replace(temporary)


def write_fits(path: Path, geometry: Geometry, columns: Mapping[str, Array], cards: Mapping[str, Any]) -> None:
    """A partial-sky HEALPix table, or one image per column."""
    cards = own_cards(cards)
    if bad := np.count_nonzero(~np.isfinite(columns.get("WEIGHT", 1.0))):
        raise InputError(f"{path} was not written: the weight is infinite or undefined in {bad:,} pixels.")
    with create_fits(path) as file:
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
