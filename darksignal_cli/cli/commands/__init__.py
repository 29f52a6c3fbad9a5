"""One module for each command, which holds a function of the same name."""

import pkgutil
from collections.abc import Callable
from functools import cache
from importlib import import_module

from darksignal_cli.cli.groups import with_option_groups


def command_names() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__)]


@cache
def command_named(name: str) -> Callable[..., None]:
    """With one parameter for each of its options."""
    function = name.replace("-", "_")
    return with_option_groups(getattr(import_module(f"{__name__}.{function}"), function))
