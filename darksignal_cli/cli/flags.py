"""Spelling options for the command line.

The layers below name an option by its Python keyword in backticks, such as `lmin` or `ordering=nested`.
"""

import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, get_args

from typer.models import ArgumentInfo

from darksignal_cli.cli.commands import command_named, command_names
from darksignal_cli.cli.groups import flag
from darksignal_cli.core.advice import RUN

KEYWORD = re.compile(r"`([a-z_]+)(?:=([^`]*))?`")
# The keywords that are not named as their options are.
SPELT = {"spectrum": "cl", "params": "param"}


def with_flags(content: Any) -> Any:
    """A message, a document or a result's JSON, with its keywords spelt as flags."""
    if type(content) is str:
        sentence, run, commands = content.partition(RUN)
        return KEYWORD.sub(_as_flag, sentence) + run + commands
    if is_dataclass(content) and not isinstance(content, type):
        return replace(content, **{each.name: with_flags(getattr(content, each.name)) for each in fields(content)})
    if isinstance(content, Mapping):
        return {key: item if key == "provenance" else with_flags(item) for key, item in content.items()}
    return [with_flags(item) for item in content] if isinstance(content, list | tuple) else content


def _as_flag(match: re.Match[str]) -> str:
    name = flag(SPELT.get(match[1], match[1]))
    return " ".join(filter(None, (name, match[2]))) if name in _flags() else match[0]


@cache
def _flags() -> set[str]:
    hints = (each for name in command_names() for each in command_named(name).__annotations__.items())
    return {flag(name) for name, hint in hints if not any(isinstance(each, ArgumentInfo) for each in get_args(hint))}
