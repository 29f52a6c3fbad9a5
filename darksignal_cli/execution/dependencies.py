"""The files that a corrector's results may depend on. Naming too many only costs a rerun."""

import inspect
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from darksignal_cli.execution import tracing
from darksignal_cli.execution.files import PACKAGE, file_digest, is_users
from darksignal_cli.execution.fingerprint import Fingerprint
from darksignal_cli.execution.tracing import LOG_SUFFIXES, Usage
from darksignal_cli.methods.method import Method

CODE_SUFFIXES = (".py", ".sh", ".bash", ".R", ".r", ".jl", ".m", ".pl", ".so")
SETTINGS_SUFFIXES = (".toml", ".yaml", ".yml", ".json", ".ini", ".cfg", ".conf", ".txt")
NAME = re.compile(r"[\w./~+-]+")
MAX_TEXT_BYTES = 2**20
MAX_FILES = 5000


class Untraceable(Exception):
    """Why results cannot be tied to the files that they came from."""


class Dependencies:
    """Files that tasks import or read, files named in a method's parameters, and files named in any of those.

    Names catch what no audit event shows: an external program's scripts, and files that compiled code opens.
    """

    def __init__(self) -> None:
        self._found: set[str] = set()
        self._written: frozenset[str] = frozenset()
        self._methods: list[Method] = []

    @property
    def files(self) -> frozenset[str]:
        return frozenset(self._found)

    def add_methods(self, methods: Iterable[Method], known_files: Iterable[Path] = ()) -> None:
        self._add(map(str, known_files))
        for method in methods:
            if not any(method is known for known in self._methods):
                self._methods.append(method)
                self._add(_own_package(method))
                for value in Fingerprint(
                    callable(method.corrector) and method.corrector, [*method.params.values()]
                ).words:
                    self._add(_named_in_parameter(value))
                if method.name == "external":
                    self._add(_program(method.params["command"]))

    def add_usage(self, usage: Usage) -> None:
        self._add([*usage.read, *(path for path, _ in usage.modules.values())])
        self._written |= usage.written

    def digests(self) -> dict[str, str | None]:
        """Of every file but the corrector's own outputs. Each must have stood still since DarkSignal was loaded."""
        paths = [path for path in self._found if path not in self._written or path.endswith(CODE_SUFFIXES)]
        digests = {path: file_digest(path) for path in paths}
        for path in paths:
            if digests[path] is None or os.stat(path).st_ctime > tracing.LOADED:
                raise Untraceable(f"{path} changed after DarkSignal started")
        return digests

    def _add(self, paths: Iterable[str]) -> None:
        waiting = list(islice(paths, MAX_FILES + 1))
        while waiting:
            path = os.path.abspath(waiting.pop())
            if path not in self._found and file_digest(path):
                self._found.add(path)
                if len(self._found) > MAX_FILES:
                    raise Untraceable(f"the corrector names more than {MAX_FILES:,} files")
                waiting += _named_in_file(path) if is_users(path) else []


def _own_package(method: Method) -> Iterator[str]:
    """Even an installed corrector may be edited in place."""
    module = inspect.getmodule(inspect.unwrap(method.function))
    top = sys.modules.get(module.__name__.partition(".")[0]) if module else None
    path = getattr(top, "__file__", None)
    if path and Path(path).parent != PACKAGE:
        yield from _code_under(Path(path).parent) if path.endswith("__init__.py") else [path]


def _program(command: str | list[str]) -> list[str]:
    with suppress(ValueError, IndexError):
        return [shutil.which((shlex.split(command) if isinstance(command, str) else command)[0]) or ""]
    return []


def _named_in_parameter(value: str | Path) -> Iterator[str]:
    """A folder stands for all that is in it. In text, a "." or "/" that holds the run itself is likely punctuation."""
    words = {str(value)}
    if isinstance(value, str):
        words |= set(NAME.findall(value))
        with suppress(ValueError):
            words |= {part for word in shlex.split(value) for part in (word, word.partition("=")[2])}
    for word in filter(None, words):
        yield from _resolve(word, os.getcwd())
        if os.path.isdir(word) and (isinstance(value, Path) or not Path.cwd().is_relative_to(os.path.realpath(word))):
            files = (os.path.join(folder, name) for folder, _, names in os.walk(word) for name in names)
            yield from (path for path in files if not path.endswith(LOG_SUFFIXES) and "__pycache__" not in path)


def _named_in_file(path: str) -> Iterator[str]:
    if os.path.getsize(path) > MAX_TEXT_BYTES:
        return
    content = Path(path).read_bytes()
    if b"\0" in content or not (content.startswith(b"#!") or path.endswith(CODE_SUFFIXES + SETTINGS_SUFFIXES)):
        return
    words = set(NAME.findall(content.decode(errors="replace")))
    # In "$HERE/fit.py" only the last part is a name.
    words |= {os.path.basename(word) for word in words}
    for folder in {os.path.dirname(path), os.getcwd()}:
        with suppress(OSError):
            stems = {name.partition(".")[0] for name in os.listdir(folder)}
            for word in words:
                if "/" in word or word.lstrip(".").partition(".")[0] in stems:
                    yield from _resolve(word, folder)


def _resolve(word: str, folder: str) -> Iterator[str]:
    """The word as a file, a module or a package."""
    path = os.path.join(folder, os.path.expanduser(word) if word.startswith("~/") else word)
    if os.path.isfile(path) and os.path.getsize(path) and not path.endswith(LOG_SUFFIXES) and is_users(path):
        yield path
    if (name := word.lstrip(".").partition(".")[0]).isidentifier():
        yield os.path.join(folder, f"{name}.py")
        package = Path(folder, name)
        if os.path.isdir(package) and is_users(f"{package}/") and any(package.glob("*.py")):
            yield from _code_under(package)


def _code_under(folder: Path) -> Iterator[str]:
    return (str(path) for path in folder.rglob("*") if path.suffix in CODE_SUFFIXES)
