"""Maps in FITS files: HEALPix tables and flat images."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import fitsio
import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Geometry
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.healpix import check_nside, healpix_maps
from darksignal_cli.io.maps import MAX_TEMPLATES, MapSet, ReadOptions, as_float, image_maps
from darksignal_cli.io.output import atomic_path

PIXEL_COLUMNS = ("PIXEL", "HPXPIXEL", "HPIX")
FORMAT_VERSION = 1


def read_fits(path: Path, options: ReadOptions) -> MapSet:
    try:
        with fitsio.FITS(str(path.absolute())) as file:
            hdus = [hdu for hdu in file if hdu.has_data()]
            if not hdus:
                raise InputError(f"{path} holds no table or image. It may be truncated.")
            tables = [hdu for hdu in hdus if hdu.get_exttype() != "IMAGE_HDU"]
            healpix = [hdu for hdu in tables if "NSIDE" in _cards(hdu)]
            if healpix or len(tables) == len(hdus):
                maps = _read_table(str(path), healpix or tables, _cards(file[0]), options)
            else:
                maps = _read_images(str(path), [hdu for hdu in hdus if hdu not in tables], _cards(file[0]))
    except (OSError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path} is truncated, or is not a FITS file ({cause}).") from error
    if maps.header.get("DSFORMAT", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer DarkSignal (format {maps.header['DSFORMAT']}). Upgrade.")
    return maps


def write_fits(path: Path, geometry: Geometry, columns: Mapping[str, Array], cards: Mapping[str, Any]) -> None:
    """A partial-sky HEALPix table, or one image per column."""
    cards = {"DSFORMAT": FORMAT_VERSION} | {
        key: header_text(value) if isinstance(value, str) else value
        for key, value in cards.items()
        if value is not None
    }
    with atomic_path(path) as temporary, fitsio.FITS(str(temporary), "rw") as file:
        if isinstance(geometry, Flat):
            for name, values in columns.items():
                file.write(
                    geometry.image(values), extname=header_text(name), header=cards | {"PERIODIC": geometry.periodic}
                )
        else:
            assert isinstance(geometry, Sphere)
            layout = {"PIXTYPE": "HEALPIX", "ORDERING": "RING", "NSIDE": geometry.nside}
            layout |= {"INDXSCHM": "EXPLICIT", "OBJECT": "PARTIAL"}
            layout |= {"COORDSYS": geometry.frame} if geometry.frame else {}
            table = {"PIXEL": geometry.pixels} | {header_text(name): values for name, values in columns.items()}
            file.write(table, header=layout | cards)


def header_text(text: str) -> str:
    """Printable ASCII, which is all that a header can hold."""
    return text.encode("unicode_escape").decode()


def _cards(hdu: Any) -> dict[str, Any]:
    header = hdu.read_header()
    return {str(key).upper(): header[key] for key in header.keys()}  # noqa: SIM118


def _read_table(name: str, hdus: list[Any], primary: dict[str, Any], options: ReadOptions) -> MapSet:
    if len(hdus) > 1:
        raise InputError(f"{name} holds {len(hdus)} tables, and one is expected. Save the map alone.")
    header = primary | _cards(hdus[0])
    if header.get("NSIDE") is not None:
        check_nside(name, header["NSIDE"])
    _check_count(name, header["TFIELDS"])
    table = hdus[0].read()
    pixels, columns = None, {}
    for number, field in enumerate(table.dtype.names, 1):
        values = table[field].ravel()
        if field.upper() in PIXEL_COLUMNS:
            if values.dtype.kind not in "iuf" or np.any(values % 1 != 0):
                raise InputError(f"{name}: the column {field} does not hold whole pixel numbers.")
            pixels = values.astype(np.int64)
        elif values.dtype.kind in "biuf":
            columns[field.upper()] = as_float(values, header.get("BAD_DATA"), header.get(f"TNULL{number}"))
    if not columns:
        raise InputError(f"{name} has no numeric column of map values.")
    lengths = {len(values) for values in columns.values()} | (set() if pixels is None else {len(pixels)})
    if len(lengths) > 1:
        raise InputError(f"{name} has columns with different numbers of values: {sorted(lengths)}.")
    return healpix_maps(name, pixels, columns, header, options)


def _read_images(name: str, hdus: list[Any], primary: dict[str, Any]) -> MapSet:
    images: dict[str, Array] = {}
    for hdu in hdus:
        dimensions = hdu.get_dims()
        if len(dimensions) not in (2, 3):
            raise InputError(f"{name} holds a {len(dimensions)}-dimensional image; maps need 2, or 3 for a stack.")
        _check_count(name, len(images) + (dimensions[0] if len(dimensions) == 3 else 1))
        cards = _cards(hdu)
        blank = None if "BLANK" not in cards else cards["BLANK"] * cards.get("BSCALE", 1) + cards.get("BZERO", 0)
        planes = as_float(hdu.read(), blank).reshape(-1, *dimensions[-2:])
        label = hdu.get_extname().upper() or "IMAGE"
        for plane in planes:
            images[label if len(planes) == 1 and label not in images else f"{label}_{len(images) + 1}"] = plane
    return image_maps(name, images, primary | _cards(hdus[0]))


def _check_count(name: str, count: int) -> None:
    # A few columns are pixel numbers, coverage or truth.
    if count > MAX_TEMPLATES + 10:
        raise InputError(f"{name} holds {count} maps; the limit is {MAX_TEMPLATES}.")
