"""The paths that a user gives: folders, globs and lists of them, and the record of each file."""

import bz2
import glob
import gzip
import hashlib
import lzma
import re
import zlib
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from darksignal_cli.core.inputs import InputFile
from darksignal_cli.errors import InputError
from darksignal_cli.io.formats.parquet import is_parquet_folder, parquet_files
from darksignal_cli.io.formats.rows import BINARY_SUFFIXES, TABLE_SUFFIX
from darksignal_cli.io.maps import Source

MAP_SUFFIX = re.compile(rf"\.({BINARY_SUFFIXES}|hsp?|npy|npz)(\.gz|\.fz)?$", re.IGNORECASE)
UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
UNPACKING_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)


def first_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(8)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def open_unpacked(path: Path) -> Any:
    start = first_bytes(path)
    return next((opener for signature, opener in UNPACKERS.items() if start.startswith(signature)), open)(path, "rb")


def record_file(path: Path, role: str) -> InputFile:
    """The checksum of a Parquet folder is that of the lines which `sha256sum` prints for its files, from inside it."""
    if is_parquet_folder(path):
        lines = (f"{record_file(each, role).sha256}  {each.relative_to(path)}\n" for each in parquet_files(path))
        return InputFile(role, path.absolute(), hashlib.sha256("".join(lines).encode()).hexdigest())
    first_bytes(path)
    with path.open("rb") as file:
        return InputFile(role, path.absolute(), hashlib.file_digest(file, "sha256").hexdigest())


def expand(sources: Source | Sequence[Source] | None, suffix: re.Pattern[str] = MAP_SUFFIX) -> list[Source]:
    """Each source once, with a folder, a glob or A,B replaced by its files.

    The files come in order of name, and then any arrays, so that no result depends on how they were listed.
    """
    paths: dict[Path, Path] = {}
    for source in listed(sources):
        for path in _files(Path(source), suffix) if isinstance(source, str | PathLike) else ():
            paths[path.resolve()] = min(path, paths.get(path.resolve(), path))
    arrays = [source for source in listed(sources) if not isinstance(source, str | PathLike)]
    return [*(paths[key] for key in sorted(paths, key=lambda key: (paths[key].name, key))), *arrays]


def listed(sources: Source | Sequence[Source] | None) -> Sequence[Any]:
    return sources if isinstance(sources, list | tuple) else [] if sources is None else [sources]


def file_label(name: str | PathLike[str]) -> str:
    """A file's name without its folder and format, as the name of what it holds."""
    return (MAP_SUFFIX if MAP_SUFFIX.search(str(name)) else TABLE_SUFFIX).sub("", Path(name).name).upper()


def _files(path: Path, suffix: re.Pattern[str]) -> list[Path]:
    if path.is_dir() and not is_parquet_folder(path):
        found = [path / name for name in glob.glob("*", root_dir=path) if suffix.search(name)]
    elif not path.exists() and "," in str(path):
        found = [file for part in str(path).split(",") if part for file in _files(Path(part), suffix)]
    elif not path.exists() and re.search(r"[*?\[]", str(path)):
        found = [Path(name) for name in glob.glob(str(path))]
    else:
        return [path]
    if not found:
        raise InputError(f"{path} {'is a folder with' if path.is_dir() else 'matches'} no file that can be read.")
    return found
