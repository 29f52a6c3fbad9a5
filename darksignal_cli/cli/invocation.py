"""The command that is running, as the user gave it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Invocation:
    command: str
    options: Mapping[str, Any]
    """By the names of the command's parameters."""
    folder: Path
    """What its paths are relative to."""
    shell_folder: Path
    """Where the user is. It differs under `darksignal run`, which works from its config file's folder."""


current: ContextVar[Invocation | None] = ContextVar("invocation", default=None)


@contextmanager
def invoked(command: str, options: Mapping[str, Any]) -> Iterator[None]:
    outer = current.get()
    token = current.set(Invocation(command, dict(options), Path.cwd(), outer.shell_folder if outer else Path.cwd()))
    try:
        yield
    finally:
        current.reset(token)
