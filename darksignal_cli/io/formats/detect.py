"""Which format a file is in, by its content, and the tables that it holds."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from darksignal_cli.errors import InputError
from darksignal_cli.io.formats.fits import fits_contents
from darksignal_cli.io.formats.hdf5 import hdf5_tables
from darksignal_cli.io.formats.parquet import is_parquet_folder, parquet_table
from darksignal_cli.io.formats.rows import IsWanted, Rows
from darksignal_cli.io.formats.text import text_table
from darksignal_cli.io.sources import UNPACKING_ERRORS, first_bytes, open_unpacked

Format = Literal["FITS", "HDF5", "Parquet", "HealSparse", "NumPy", "text"]

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
SIGNATURES: dict[bytes, Format] = {
    b"SIMPLE ": "FITS",
    HDF5_SIGNATURE: "HDF5",
    b"PAR1": "Parquet",
    b"\x93NUMPY": "NumPy",
}
OTHER_FORMATS = {
    (b"#ASDF",): "an ASDF file",
    (b"ARROW1", b"FEA1"): "an Arrow (Feather) file",
    (b"root\0",): "a ROOT file",
    (b"SQLite format",): "an SQLite database",
    (b"CDF\1", b"CDF\2", b"CDF\5"): "a netCDF file",
    (b"\x0e\x03\x13\x01",): "an HDF4 file",
    (b"MATLAB",): "a MATLAB file",
    (b"SR\0",): "an IDL save file",
    (b"\x80\2", b"\x80\3", b"\x80\4", b"\x80\5"): "a Python pickle",
    (b"<?xml", b"<VOTABLE"): "an XML file, such as a VOTable",
    (b"\xd0\xcf\x11\xe0",): "an Excel workbook",
    (b"\x28\xb5\x2f\xfd",): "a Zstandard archive",
    (b"7z\xbc\xaf",): "a 7-Zip archive",
    (b"\x89PNG",): "a PNG picture",
    (b"\xff\xd8\xff",): "a JPEG picture",
    (b"II*\0", b"MM\0*"): "a TIFF picture",
    (b"%PDF",): "a PDF document",
    (b"\xff\xfe", b"\xfe\xff"): "UTF-16 text",
    (b"version https://git-lfs",): "a Git LFS pointer, in place of the file itself",
}


def file_format(path: Path) -> Format:
    """Refuses, by name, a format that is not read."""
    if is_parquet_folder(path):
        return "HealSparse" if (path / "_coverage.parquet").exists() else "Parquet"
    packed = first_bytes(path)
    try:
        with open_unpacked(path) as file:
            start = file.read(4096)
    except UNPACKING_ERRORS as error:
        raise InputError(f"{path} is truncated, or is a damaged archive ({error}).") from error
    found = next((name for signature, name in SIGNATURES.items() if start.startswith(signature)), None)
    if found not in (None, "FITS") and not start.startswith(packed):
        raise InputError(f"{path} is a compressed {found} file. Unpack it first.")
    if found:
        return found
    if start.startswith(b"PK") and _zip_content(path) == "NumPy":
        return "NumPy"
    if other := _other_format(path, start):
        raise InputError(f"{path} is {other}. Save its content as FITS, HDF5, Parquet, NumPy or UTF-8 text.")
    # HDF5 allows a block of the user's own before its signature.
    if any(start.startswith(HDF5_SIGNATURE, offset) for offset in (512, 1024, 2048)):
        return "HDF5"
    if {".fits", ".fit"} & set(map(str.lower, path.suffixes[-1:])):
        raise InputError(f"{path} is truncated, or is not a FITS file.")
    if b"\0" in start:
        raise InputError(f"{path} is binary, and none of FITS, HDF5, Parquet or NumPy. It starts with {start[:8]!r}.")
    return "text"


def tables_in(path: Path, is_wanted: IsWanted) -> list[Rows]:
    """Every table. `is_wanted` only finds the header line of a text file."""
    match file_format(path):
        case "FITS":
            return fits_contents(path)[0]
        case "HDF5":
            return hdf5_tables(path)
        case "Parquet":
            return [parquet_table(path)]
        case "text":
            return [table] if (table := text_table(path, is_wanted)) else []
    return []


def open_rows(path: Path, is_wanted: IsWanted, wanted: str, table: str | None = None) -> Rows | None:
    """The table whose upper-case column names satisfy `is_wanted`, or None for a file that may hold maps."""
    tables = tables_in(path, is_wanted)
    if found := [each for each in chosen(path, tables, table) if is_wanted(each.columns)]:
        return only(path, found)
    if (format := file_format(path)) in ("text", "Parquet"):
        has = f" It has: {', '.join(tables[0].columns)}." if tables else ""
        raise InputError(f"{path} has no {'header line with ' * (format == 'text')}{wanted}.{has}")
    return None


def chosen(path: Path, tables: Sequence[Any], asked: str | None) -> list[Any]:
    """The tables or images that the user's choice of extension or group leaves."""
    if asked is None:
        return list(tables)
    wanted = f"/{asked.strip('/')}/".lower()
    if found := [each for each in tables if wanted in f"/{_name(each)}/".lower()]:
        return found
    raise InputError(f"{path} has no table {asked}. It has: {', '.join(dict.fromkeys(map(_name, tables)))}.")


def only(path: Path, tables: Sequence[Rows]) -> Rows:
    if len(tables) > 1 and all(each.shapes and _name(each) == _name(tables[0]) for each in tables):
        lengths = "; ".join(f"{', '.join(each.columns)}: {each.length:,}" for each in tables)
        raise InputError(f"{path} holds columns of different lengths ({lengths}), so they are not one table.")
    if len(tables) > 1:
        raise InputError(
            f"{path} holds {len(tables)} tables ({', '.join(map(_name, tables))}), and one is expected. "
            f"Choose it with `file_table={path.name}=NAME`, or save it alone."
        )
    return tables[0]


def _name(table: Any) -> str:
    return str(table.header.get("EXTNAME") or "unnamed")


def _other_format(path: Path, start: bytes) -> str | None:
    if start.startswith(b"PK\3\4"):
        return _zip_content(path)
    if start.startswith(b"ustar", 257):
        return "a tar archive"
    return next((name for signatures, name in OTHER_FORMATS.items() if start.startswith(signatures)), None)


def _zip_content(path: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile:
        return "a truncated zip or NumPy archive"
    if any(name.endswith(".npy") for name in names):
        return "NumPy"
    return "an Excel workbook" if "xl/workbook.xml" in names else "a zip archive"
