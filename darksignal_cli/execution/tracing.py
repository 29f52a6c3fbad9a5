"""Which of a user's files this process has imported, read and written, as Python's audit events tell it."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from darksignal_cli.execution.files import file_digest, is_users

WRITING = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL
LOG_SUFFIXES = (".log", ".out", ".err")
IMPORT_SYSTEM = "<frozen importlib._bootstrap>"
# A file that changed after this may be held in memory as it was before: a module that was not reloaded, say.
LOADED = time.time()


@dataclass(frozen=True)
class Usage:
    modules: dict[str, tuple[str, str | None]]
    """By name: the file, and its digest when this process first found it imported."""
    read: frozenset[str]
    written: frozenset[str]


class Tracer:
    """Sees the files opened by a task or by an import, but not those that compiled code opens."""

    def __init__(self) -> None:
        self._in_task = False
        self._read: set[str] = set()
        self._written: set[str] = set()
        self._modules: dict[str, tuple[str, str | None]] = {}
        self._seen: set[str] = set()
        sys.addaudithook(self._audit)

    @contextmanager
    def task(self) -> Iterator[None]:
        outer, self._in_task = self._in_task, True
        try:
            yield
        finally:
            self._in_task = outer

    def usage(self) -> Usage:
        """All so far, because a corrector may read a file once and keep it for every later fit."""
        for name in sys.modules.keys() - self._seen:
            self._seen.add(name)
            path = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if isinstance(path, str) and is_users(path := os.path.abspath(path)):
                self._modules[name] = path, file_digest(path)
        # Temporary files have gone by now.
        self._read, self._written = ({*filter(os.path.isfile, list(each))} for each in (self._read, self._written))
        return Usage(dict(self._modules), frozenset(self._read), frozenset(self._written))

    def start_run(self) -> None:
        """An earlier run's outputs may be this one's inputs, and its modules may have been reloaded."""
        self._written, self._modules, self._seen = set(), {}, set()

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or not isinstance(arguments[0], str | bytes | os.PathLike):
            return
        # An error here would fail the caller's own open().
        with suppress(OSError, TypeError, ValueError):
            path = os.path.abspath(os.fsdecode(arguments[0]))
            if is_users(path) and (self._in_task or _importing()):
                if not arguments[2] & WRITING:
                    self._read.add(path)
                elif not path.endswith(LOG_SUFFIXES):
                    self._written.add(path)


@cache
def tracer() -> Tracer:
    """The process's one tracer: an audit hook cannot be removed."""
    return Tracer()


def _importing() -> bool:
    frame: Any = sys._getframe()
    while frame is not None and frame.f_code.co_filename != IMPORT_SYSTEM:
        frame = frame.f_back
    return frame is not None
