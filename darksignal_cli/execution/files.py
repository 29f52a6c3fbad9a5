"""Telling a user's files from the installed ones, and whether a file has changed."""

import hashlib
import os
import site
import sys
import sysconfig
from functools import cache, lru_cache
from pathlib import Path

PACKAGE = Path(__file__).parents[2]
SYSTEM_FOLDERS = ("/proc", "/sys", "/dev")
# Larger files are known by their size and times, which any write changes.
MAX_HASHED_BYTES = 2**24


def is_users(path: str) -> bool:
    """Whether `installation_digest` says nothing of this absolute path."""
    return not path.startswith(_installed_folders()) and "__pycache__" not in path


def file_digest(path: str) -> str | None:
    """None for anything but a readable regular file."""
    try:
        status = os.stat(path)
        return _digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns) if os.path.isfile(path) else None
    except OSError:
        return None


@cache
def code_digest() -> str:
    """Of DarkSignal's own source, which can change under one version number."""
    digest = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*.py")):
        digest.update(os.fsencode(path.relative_to(PACKAGE)) + path.read_bytes())
    return digest.hexdigest()


def installation_digest() -> str:
    """Of Python, DarkSignal and every installed package. A RECORD lists the hash of each file in its package."""
    packages = {
        (info.name, file_digest(str(info / "RECORD"))) for folder in sys.path for info in Path(folder).glob("*.*-info")
    }
    return hashlib.sha256(repr((sys.version, code_digest(), sorted(map(repr, packages)))).encode()).hexdigest()


@lru_cache(2**14)
def _digest(path: str, size: int, modified: int, changed: int) -> str:
    if size > MAX_HASHED_BYTES:
        return f"{size} {modified} {changed}"
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@cache
def _installed_folders() -> tuple[str, ...]:
    standard = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders = [*standard, *site.getsitepackages(), site.getusersitepackages(), str(PACKAGE), *SYSTEM_FOLDERS]
    return tuple(os.path.join(spelling(folder), "") for folder in folders for spelling in (str, os.path.realpath))
