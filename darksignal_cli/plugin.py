"""What a plugin may import, beside the top-level names of `darksignal_cli`.

The names are listed in plugin.pyi. Each loads on first use, so a plugin's help stays quick.
"""

import ast
from importlib import import_module
from pathlib import Path
from typing import Any

# lazy_loader would copy each name into the top-level package, where it is not public.
_STUB = ast.parse(Path(__file__).with_suffix(".pyi").read_bytes())
_HOMES = {each.name: line.module for line in _STUB.body if isinstance(line, ast.ImportFrom) for each in line.names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"{__name__} has no {name!r}.")
    return getattr(import_module(f".{_HOMES[name]}", __package__), name)
