"""Where a corrector's code lives, which decides how far its stored results can be trusted."""

import hashlib
import inspect
import os
import site
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

OWN_PACKAGE = __name__.partition(".")[0]


def defining_module(function: Any) -> str:
    return getattr(inspect.unwrap(getattr(function, "func", function)), "__module__", None) or "__main__"


def is_installed(module: str) -> bool:
    """Whether it belongs to DarkSignal, to Python or to an installed package. An editable install is the user's."""
    if module.partition(".")[0] in (OWN_PACKAGE, *sys.builtin_module_names):
        return True
    path = getattr(sys.modules.get(module), "__file__", None)
    return path is not None and os.path.realpath(path).startswith(_installed_folders())


def source_files(module: str) -> list[Path]:
    """The module's file, or every Python file of its package. None for installed code, or code typed at a prompt."""
    path = getattr(sys.modules.get(module.partition(".")[0]), "__file__", None)
    path = path or getattr(sys.modules.get(module), "__file__", None)
    if path is None or module == "__main__" or is_installed(module):
        return []
    return list(Path(path).parent.rglob("*.py")) if path.endswith("__init__.py") else [Path(path)]


def digest_files(paths: Iterable[Path]) -> str:
    """Of their contents, wherever they lie. It is empty if there are none."""
    digests = sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in set(paths) if path.is_file())
    return hashlib.sha256("".join(digests).encode()).hexdigest()[:12] if digests else ""


@cache
def _installed_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)
