"""Writing files whole or not at all, and never over an input."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from darksignal_cli.errors import InputError
from darksignal_cli.io.formats.parquet import PARQUET_SUFFIX

FITS_NAME = re.compile(r"\.(fits?|fts)(\.gz)?$", re.IGNORECASE)


def check_fits_name(path: Path) -> None:
    """Refuse a name whose suffix promises another format."""
    if path.suffix[1:].isalnum() and path.suffix[1].isalpha() and not FITS_NAME.search(path.name):
        raise InputError(f"{path} would be a FITS file, so its name must end in .fits or .fits.gz.")


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse, before any work, an output that would be lost or would destroy something."""
    taken = dict.fromkeys(inputs, "an input")
    for path in outputs:
        for other, role in taken.items():
            linked = path.exists() and other.exists() and path.samefile(other)
            if linked or path.resolve() == other.resolve():
                raise InputError(f"{path} is also {role}. Choose another name for the output.")
            if PARQUET_SUFFIX.search(path.name) and other.resolve() in path.resolve().parents:
                raise InputError(f"{path} would become part of {other}, which is {role}. Write it elsewhere.")
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file. Give the output a file name.")
        if not (path.resolve().parent.is_dir() and os.access(path.resolve().parent, os.W_OK)):
            raise InputError(f"{path} cannot be written: its folder is missing or read-only.")
        taken[path] = "another output"


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A path to write to, which becomes `path` if the block succeeds."""
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".darksignal-") as folder:
            temporary = Path(folder) / ("partial" + re.sub(r"[^\w.]", "", path.suffix))
            yield temporary
            if target.is_file():
                # A network file system may report a full quota only now, while the old file can still be kept.
                with temporary.open("rb+") as file:
                    os.fsync(file.fileno())
            temporary.replace(target)
    except OSError as error:
        cause = error.strerror or str(error).partition("\n")[0]
        raise InputError(f"{path} cannot be written: {cause}.") from error


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which appears whole at `path` if the block succeeds."""
    if path.exists():
        raise InputError(f"{path} already exists. Name a new folder.")
    with atomic_path(path) as temporary:
        temporary.mkdir()
        yield temporary


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace")
