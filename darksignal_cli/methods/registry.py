"""Finding correctors: by entry point, or as `module:function`."""

import difflib
import importlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from typing import Any

from darksignal_cli.core.corrector import Traits
from darksignal_cli.errors import CorrectorError, InputError
from darksignal_cli.methods.estimators import as_corrector
from darksignal_cli.methods.parameters import parameter_defaults

ENTRY_POINT_GROUP = "darksignal.correctors"

_moved_on_import: dict[str, str] = {}


@dataclass(frozen=True)
class MethodListing:
    name: str
    source: str
    summary: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
    traits: Traits = field(default_factory=Traits)
    error: str | None = None


def list_methods() -> list[MethodListing]:
    """Every registered corrector. One that cannot be loaded is listed with its error."""
    listings = []
    for entry in sorted(metadata.entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        try:
            function = _load_entry(entry)
        except CorrectorError as error:
            listings.append(MethodListing(entry.name, _source(entry), error=str(error)))
        else:
            summary = (inspect.getdoc(function) or "").partition("\n")[0]
            defaults = parameter_defaults(function)
            listings.append(MethodListing(entry.name, _source(entry), summary, defaults, traits_of(function)))
    return listings


def traits_of(function: Callable[..., Any]) -> Traits:
    traits = getattr(function, "traits", None)
    return traits if isinstance(traits, Traits) else Traits()


@cache
def find_corrector(name: str, directory: str) -> Callable[..., Any]:
    """The corrector registered as `name`, or `module:function` with the module perhaps in `directory`."""
    registered = metadata.entry_points(group=ENTRY_POINT_GROUP)
    if ":" not in name and "." in name.removesuffix(".py") and name not in registered.names:
        name = ":".join(name.rsplit(".", 1))
    if ":" in name:
        return _import_function(name, directory)
    matches = list(registered.select(name=name))
    if not matches:
        nearest = difflib.get_close_matches(name, registered.names, 1)
        hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
        raise InputError(
            f"Unknown method {name!r}. {hint}Use one of {', '.join(sorted(registered.names))}, or module:function."
        )
    if len(matches) > 1:
        raise InputError(
            f"The method {name!r} is registered by {' and '.join(map(_source, matches))}. "
            "Name the one you mean as module:function."
        )
    return _load_entry(matches[0])


@cache
def module_named(name: str) -> str:
    """The module in which `find_corrector` looks for `name`."""
    registered = [entry.module for entry in metadata.entry_points(group=ENTRY_POINT_GROUP, name=name)]
    return registered[0] if registered else name.rpartition(":" if ":" in name else ".")[0].removesuffix(".py")


def working_folder(module: str) -> str:
    """Where a module's correctors are called: here, unless it changed folder as it was imported."""
    return _moved_on_import.get(module, os.curdir)


@contextmanager
def _importing(module: str) -> Iterator[None]:
    """Undoes a change of folder, which would move every relative path of the run, and keeps it for the module."""
    with chdir(before := os.getcwd()):
        yield
        if os.getcwd() != before:
            _moved_on_import[module] = os.getcwd()


def _source(entry: metadata.EntryPoint) -> str:
    return f"{entry.dist.name} {entry.dist.version} ({entry.value})" if entry.dist else entry.value


def _load_entry(entry: metadata.EntryPoint) -> Callable[..., Any]:
    try:
        with _importing(entry.module):
            function = as_corrector(entry.load())
        inspect.signature(function)
    except (Exception, SystemExit) as error:
        raise CorrectorError(f"The corrector {entry.name!r} cannot be loaded: {error!r}") from error
    return function


def _import_function(name: str, directory: str) -> Callable[..., Any]:
    module_name, _, attribute = name.partition(":")
    module_name = module_name.removesuffix(".py")
    if not all(part.isidentifier() for part in module_name.split(".")):
        raise InputError(f"Method {name!r}: write module:function, and run from the module's folder.")
    sys.path.insert(0, directory)
    try:
        with _importing(module_name):
            module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            raise InputError(f"Method {name!r}: no module {module_name!r} is installed or in {directory}.") from None
        raise CorrectorError(f"The corrector {name!r} failed on import: {error!r}") from error
    finally:
        # Left at the end, the folder still serves the corrector's late imports but shadows no library.
        sys.path.remove(directory)
        sys.path.append(directory)
    function: Any = module
    for part in attribute.split("."):
        function = getattr(function, part, None)
    function = as_corrector(function)
    if not callable(function):
        raise InputError(f"Method {name!r}: the module {module_name!r} has no function {attribute!r}.")
    return function
