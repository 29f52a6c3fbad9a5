"""FITS tables and images. fitsio reads them, and astropy those with scaled values, which fitsio misreads."""

import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import fitsio
import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.io.formats import rows
from darksignal_cli.io.formats.rows import Chunk, Rows
from darksignal_cli.io.formats.values import as_float, without_nulls
from darksignal_cli.io.sources import UNPACKERS, UNPACKING_ERRORS, first_bytes, open_unpacked

# CFITSIO reads brackets, parentheses and a final +N in a path as instructions, and fitsio expands $NAME.
SPECIAL_IN_PATH = re.compile(r"[\[\]()$]|\+\d+$|\s$|://")
LONG_CARD = re.compile("[TB]ZERO|TNULL")
# The TZERO that turns each stored integer type into its twin of the other signedness.
SIGN_OFFSETS = {"B": -(2**7), "I": 2**15, "J": 2**31, "K": 2**63}


@dataclass(frozen=True)
class Image:
    path: Path
    number: int
    name: str
    shape: tuple[int, ...]
    header: dict[str, Any]

    def read(self) -> Array:
        """BZERO + BSCALE × the stored value, or NaN where that is BLANK."""
        if not self.header.keys() & {"BSCALE", "BZERO", "BLANK"}:
            with open_fits(self.path) as file:
                return as_float(file[self.number].read(), self.header.get("BAD_DATA"))
        with _open_with_astropy(self.path, do_not_scale_image_data=True) as file:
            stored = as_float(file[self.number].data, self.header.get("BLANK"))
        return as_float(stored * self.header.get("BSCALE", 1) + self.header.get("BZERO", 0))


@contextmanager
def literal_path(path: Path) -> Iterator[str]:
    """`path`, or a plainly named link to it. A file yet to be written must have a plain name in any folder."""
    path = path.absolute()
    if not SPECIAL_IN_PATH.search(str(path)):
        yield str(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, "link")
        link.symlink_to(path if path.exists() else path.parent)
        yield str(link if path.exists() else link / path.name)


@contextmanager
def open_fits(path: Path) -> Iterator[Any]:
    try:
        with _unpacked(path) as plain, literal_path(plain) as name, fitsio.FITS(name) as file:
            yield file
    except (OSError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path} is truncated, or is not a FITS file ({cause}).") from error


def header_cards(hdu: Any) -> dict[str, Any]:
    header = hdu.read_header()
    cards = {str(key).upper(): header[key] for key in header.keys()}  # noqa: SIM118
    # fitsio leaves as text any integer beyond 64 signed bits.
    too_long = [key for key, value in cards.items() if LONG_CARD.match(key) and str(value).isdecimal()]
    return cards | {key: int(cards[key]) for key in too_long if abs(int(cards[key])) >= 2**63}


def fits_contents(path: Path) -> tuple[list[Rows], list[Image]]:
    """The tables and the images, each with its own cards on top of the primary header's."""
    tables, images = [], []
    with open_fits(path) as file:
        primary = header_cards(file[0])
        inherited = {key: value for key, value in primary.items() if key not in ("BSCALE", "BZERO", "BLANK")}
        for number, hdu in enumerate(file):
            header = inherited | header_cards(hdu)
            if hdu.get_exttype() != "IMAGE_HDU":
                tables.append(_table(path, number, header))
            elif hdu.has_data():
                images.append(Image(path, number, hdu.get_extname().upper(), tuple(hdu.get_dims()), header))
    return tables, images


def _table(path: Path, number: int, header: dict[str, Any]) -> Rows:
    places = range(1, header["TFIELDS"] + 1)
    names = [str(header.get(f"TTYPE{place}") or f"COLUMN_{place}") for place in places]
    place_of = dict(zip(names, places, strict=True))
    is_plain = header["XTENSION"] != "TABLE" and not any(_is_scaled(header, place) for place in places)

    def decoded(name: str, table: Any) -> Any:
        """TZERO + TSCAL × the stored value, masked where that is TNULL."""
        place = place_of[name]
        key, null = table.dtype.names[place - 1], header.get(f"TNULL{place}")
        stored, zero = table.view(np.ndarray)[key], header.get(f"TZERO{place}", 0)
        if header["XTENSION"] == "TABLE":
            return np.ma.array(table[key], mask=np.isin(np.char.strip(stored), [b"", str(null).strip().encode()]))
        has_null = isinstance(null, int) and stored.dtype.kind in "iu"
        if _is_scaled(header, place) and stored.dtype.kind in "iuf":
            values = stored.astype(float) * header.get(f"TSCAL{place}", 1) + zero
            return np.ma.array(values, mask=stored == null) if has_null else values
        values = np.asarray(table[key])
        if not has_null:
            return values
        return without_nulls(values, stored.itemsize, header[f"TNULL{place}"], int(zero), f"{path}: {name}")

    def read(numbers: list[str], labels: list[str]) -> Iterator[Chunk]:
        if header.get("ZTABLE"):
            raise InputError(f"{path} is a tile-compressed FITS table. Unpack it with funpack.")
        # Whole rows are one contiguous read, which is many times faster than picking columns.
        step = max(min(rows.CHUNK_ROWS, rows.CHUNK_BYTES // max(header["NAXIS1"], 1)), 1)
        with open_fits(path) if is_plain else _open_with_astropy(path) as file:
            for start in range(0, header["NAXIS2"], step):
                table = (file[number] if is_plain else file[number].data)[start : start + step]
                yield {name: decoded(name, table) for name in (*numbers, *labels)}

    units = {name: str(unit) for name, place in place_of.items() if (unit := header.get(f"TUNIT{place}"))}
    return Rows(path, "FITS", names, read, header, units, header["NAXIS2"])


def _is_scaled(header: dict[str, Any], place: int) -> bool:
    code = str(header[f"TFORM{place}"]).strip().lstrip("0123456789")[:1]
    return header.get(f"TSCAL{place}", 1) != 1 or header.get(f"TZERO{place}", 0) not in (0, SIGN_OFFSETS.get(code))


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    """The file, or an unpacked copy. CFITSIO would unpack it into memory, and again each time that it is opened."""
    if not first_bytes(path).startswith(tuple(UNPACKERS)):
        yield path
        return
    status = path.stat()
    copy = _latest_copy(path.absolute(), status.st_ino, status.st_size, status.st_mtime_ns)
    yield Path(copy.name)


@lru_cache(maxsize=1)
def _latest_copy(path: Path, *version: int) -> Any:
    """A temporary file, which goes once nothing refers to it."""
    try:
        copy = tempfile.NamedTemporaryFile(prefix="darksignal-", suffix=".fits")  # noqa: SIM115
        with open_unpacked(path) as source:
            shutil.copyfileobj(source, copy, 1 << 20)
        copy.flush()
    except UNPACKING_ERRORS as error:
        raise InputError(f"{path} is truncated, or there is no room to unpack it in TMPDIR ({error}).") from error
    return copy


@contextmanager
def _open_with_astropy(path: Path, **settings: Any) -> Iterator[Any]:
    from astropy.io import fits

    try:
        with _unpacked(path) as plain, warnings.catch_warnings(action="ignore"):
            file = fits.open(plain.absolute(), lazy_load_hdus=False, **settings)
        with file:
            yield file
    except InputError:
        raise
    except (OSError, TypeError, ValueError, IndexError, EOFError, fits.VerifyError) as error:
        raise InputError(f"{path} is truncated, or is not a FITS file ({error}).") from error
