"""Maps in FITS files: HEALPix tables and flat images."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fitsio

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.io.formats.healsparse import read_healsparse
from darksignal_cli.io.layouts.healpix import stated_nside
from darksignal_cli.io.layouts.tables import table_maps
from darksignal_cli.io.literal_paths import literal_path
from darksignal_cli.io.maps import MapSet, as_float, check_image_size, check_map_count, check_map_length, image_maps
from darksignal_cli.io.options import ReadOptions
from darksignal_cli.io.write.fits import FORMAT_VERSION
from darksignal_cli.io.write.fits import healpix_cards as healpix_cards
from darksignal_cli.io.write.fits import write_fits as write_fits


@contextmanager
def open_fits(path: Path) -> Iterator[Any]:
    try:
        with literal_path(path) as name, fitsio.FITS(name) as file:
            yield file
    except (OSError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path} is truncated, or is not a FITS file ({cause}).") from error


def read_fits(path: Path, role: str, options: ReadOptions) -> MapSet:
    with open_fits(path) as file:
        hdus = [hdu for hdu in file if hdu.has_data()]
        if not hdus:
            raise InputError(f"{path} holds no table or image. It may be truncated.")
        if header_cards(hdus[0]).get("PIXTYPE") == "HEALSPARSE":
            with literal_path(path) as literal:
                return read_healsparse(path, literal, header_cards(hdus[-1]), role, options)
        tables = [hdu for hdu in hdus if hdu.get_exttype() != "IMAGE_HDU"]
        healpix = [hdu for hdu in tables if header_cards(hdu).keys() & {"NSIDE", "HPXNSIDE"}]
        primary = header_cards(file[0])
        if healpix or len(tables) == len(hdus):
            maps = _read_table(str(path), healpix or tables, primary, options)
        elif len(hdus) == 1 and len(hdus[0].get_dims()) == 1:
            header = primary | header_cards(hdus[0])
            stated_nside(str(path), header)
            check_map_length(str(path), hdus[0].get_dims()[0])
            maps = table_maps(str(path), [("VALUE", hdus[0].read())], header, options)
        else:
            maps = _read_images(str(path), [hdu for hdu in hdus if hdu not in tables], primary)
    if maps.header.get("DSFORMAT", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer DarkSignal (format {maps.header['DSFORMAT']}). Upgrade.")
    return maps


def header_nside(path: Path) -> int | None:
    with open_fits(path) as file:
        return stated_nside(str(path), header_cards(file[-1]))


def header_cards(hdu: Any) -> dict[str, Any]:
    header = hdu.read_header()
    return {str(key).upper(): header[key] for key in header.keys()}  # noqa: SIM118


def _read_table(name: str, hdus: list[Any], primary: dict[str, Any], options: ReadOptions) -> MapSet:
    if len(hdus) > 1:
        raise InputError(f"{name} holds {len(hdus)} tables, and one is expected. Save the map alone.")
    header = primary | header_cards(hdus[0])
    stated_nside(name, header)
    check_map_count(name, header["TFIELDS"])
    check_map_length(name, header["NAXIS2"])
    table = hdus[0].read()
    return table_maps(name, [(field, table[field]) for field in table.dtype.names], header, options)


def _read_images(name: str, hdus: list[Any], primary: dict[str, Any]) -> MapSet:
    images: dict[str, Array] = {}
    for hdu in hdus:
        dimensions = hdu.get_dims()
        if len(dimensions) not in (2, 3):
            raise InputError(f"{name} holds a {len(dimensions)}-dimensional image; maps need 2, or 3 for a stack.")
        check_image_size(name, dimensions[-2:])
        check_map_count(name, len(images) + (dimensions[0] if len(dimensions) == 3 else 1))
        cards = header_cards(hdu)
        blank = None if "BLANK" not in cards else cards["BLANK"] * cards.get("BSCALE", 1) + cards.get("BZERO", 0)
        planes = as_float(hdu.read(), blank).reshape(-1, *dimensions[-2:])
        label = hdu.get_extname().upper() or "IMAGE"
        for plane in planes:
            images[label if len(planes) == 1 and label not in images else f"{label}_{len(images) + 1}"] = plane
    return image_maps(name, images, primary | header_cards(hdus[0]))
