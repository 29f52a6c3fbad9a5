"""Options that several commands share, declared once as a dataclass."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

from darksignal_cli.cli.invocation import invoked


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter, and hand the command the dataclass.

    The help lists a group's options under its class variable HEADING.
    """
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)}
    flat = [
        each.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, parameter in own.items()
        for each in (inspect.signature(groups[name]).parameters.values() if name in groups else [parameter])
    ]

    @functools.wraps(command)
    def regrouped(**values: Any) -> None:
        as_given = dict(values)
        built = {
            name: group(**{f.name: values.pop(f.name) for f in dataclasses.fields(group)})
            for name, group in groups.items()
        }
        with invoked(command.__name__.replace("_", "-"), as_given):
            command(**built, **values)

    regrouped.__dict__["__signature__"] = inspect.Signature(flat)
    regrouped.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    regrouped.__dict__["headings"] = {
        each.name: _heading(group, each.name) for group in groups.values() for each in dataclasses.fields(group)
    }
    return regrouped


def _heading(group: type, name: str) -> str | None:
    """That of the class which declares the field, so that a group may extend another."""
    return getattr(next(owner for owner in group.__mro__ if name in inspect.get_annotations(owner)), "HEADING", None)


def given(options: Any) -> dict[str, Any]:
    """The fields of a group that the user set."""
    return {name: value for name, value in vars(options).items() if value is not None}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
