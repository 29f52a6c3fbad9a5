"""Reading a path or an array as maps."""

import glob
import hashlib
import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from darksignal_cli.core.inputs import InputFile
from darksignal_cli.errors import InputError
from darksignal_cli.io.maps import Source

MAP_SUFFIX = re.compile(r"\.(fits?|fts|hsp?|npy|npz)(\.gz|\.fz)?$", re.IGNORECASE)


def first_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(8)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def record_file(path: Path, role: str) -> InputFile:
    first_bytes(path)
    with path.open("rb") as file:
        return InputFile(role, path.absolute(), hashlib.file_digest(file, "sha256").hexdigest())


def expand(sources: Source | Sequence[Source] | None, suffix: re.Pattern[str] = MAP_SUFFIX) -> list[Source]:
    """Each source once, with a folder or glob replaced by its files in order of name."""
    listed: Sequence[Any] = sources if isinstance(sources, list | tuple) else [] if sources is None else [sources]
    found: dict[object, Source] = {}
    for number, source in enumerate(listed):
        if not isinstance(source, str | PathLike):
            found[number] = source
            continue
        paths = [Path(source)]
        if paths[0].is_dir():
            names = glob.glob("*", root_dir=source)
            paths = [Path(source, name) for name in names if suffix.search(name)]
        elif not paths[0].exists() and re.search(r"[*?\[]", str(source)):
            paths = [Path(name) for name in glob.glob(str(source))]
        if not paths:
            raise InputError(f"{source} holds or matches no file that can be read.")
        for path in sorted(paths):
            found.setdefault(path.resolve(), path)
    return list(found.values())


def file_label(name: str | PathLike[str]) -> str:
    """A file's name without its folder and format, as the name of what it holds."""
    return MAP_SUFFIX.sub("", Path(name).name).upper()
