"""What a worker on another machine must match to give the same numbers."""

import sys
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Self

from darksignal_cli.errors import InputError
from darksignal_cli.execution.files import code_digest


@dataclass(frozen=True)
class Versions:
    own: dict[str, str]
    packages: dict[str, dict[str, str | None]]
    """For each top-level module, the packages that install it."""

    @classmethod
    def here(cls) -> Self:
        owners = metadata.packages_distributions().items()
        return cls(_own(), {module: {name: _version(name) for name in names if name} for module, names in owners})

    def check(self) -> None:
        """On the worker. Only the packages that it has imported can have touched a result."""
        pairs: list[tuple[str, str | None, str | None]]
        pairs = [(name, found, self.own[name]) for name, found in _own().items()]
        for module in self.packages.keys() & sys.modules.keys():
            pairs += [(name, _version(name), wanted) for name, wanted in self.packages[module].items()]
        for name, found, wanted in pairs:
            if found not in (wanted, None):
                raise InputError(
                    f"{name} is {found} on a worker and {wanted} here, so their numbers could differ. "
                    "Start the workers from this environment."
                )


def _own() -> dict[str, str]:
    return {"Python": "{}.{}".format(*sys.version_info), "DarkSignal's source": code_digest()[:12]}


@cache
def _version(package: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=package)), None)
