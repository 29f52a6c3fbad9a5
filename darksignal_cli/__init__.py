"""DarkSignal's Python API: everything that the commands do, on arrays or files.

Names load on first use, so that the command line starts without NumPy.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from darksignal_cli.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # The import system asks for a subpackage here before it imports it.
    if name == "__all__" or not (name.startswith("_") or find_spec(f"{__name__}.{name}")):
        return getattr(import_module("darksignal_cli.api"), name)
    raise AttributeError(name)


def __dir__() -> list[str]:
    return list(import_module("darksignal_cli.api").__all__)
