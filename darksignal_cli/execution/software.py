"""The software that decides a task's numbers, which a checkpoint and a worker on another machine must match."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import metadata
from pathlib import Path

from darksignal_cli.errors import InputError
from darksignal_cli.methods.source import digest_files


def installation_digest() -> str:
    """Of Python, DarkSignal and every installed package. A RECORD lists the hash of each file in its package."""
    records = digest_files(record for folder in sys.path for record in Path(folder).glob("*.dist-info/RECORD"))
    return hashlib.sha256(repr((sys.version, _own(), records)).encode()).hexdigest()[:12]


def version_check() -> Callable[[], None]:
    """For a worker to call. Only the packages that it has imported can have touched a result."""
    own, owners = dict(_own()), metadata.packages_distributions()
    packages = {module: {name: _version(name) for name in names if name} for module, names in owners.items()}
    return partial(_check, own, packages)


def _check(own: dict[str, str], packages: dict[str, dict[str, str | None]]) -> None:
    imported = [each for module in packages.keys() & sys.modules.keys() for each in packages[module].items()]
    for name, wanted in [*own.items(), *imported]:
        if (found := _own().get(name) or _version(name)) not in (wanted, None):
            raise InputError(f"{name} is {found} on a worker and {wanted} here. Start workers from this environment.")


@cache
def _own() -> dict[str, str]:
    """DarkSignal's source can change under one version number."""
    source = digest_files(Path(__file__).parents[1].rglob("*.py"))
    return {"Python": "{}.{}".format(*sys.version_info), "DarkSignal's source": source}


@cache
def _version(package: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=package)), None)
