"""Keeping an unfinished run's results, and deciding whether the next run may use them.

A stale result could give a wrong PASS, so three checks stand between a stored result and its use. A checkpoint's
name is a digest of the task, all that it is given, and the installed software. Its records hold the digests of
the user's files. And for whatever neither can see, a sample of its tasks must give the same results again.
"""

import dataclasses
import os
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.execution.dependencies import Dependencies, Untraceable
from darksignal_cli.execution.files import file_digest, installation_digest
from darksignal_cli.execution.fingerprint import Fingerprint
from darksignal_cli.execution.journal import Journal
from darksignal_cli.execution.tracing import Usage, tracer

SUFFIX = ".darksignal-checkpoint"
KEPT_DAYS = 30
RECHECK_ONE_IN = 16
# Two kinds of processor round differently.
TOLERANCE = 1e-9


class Checkpoints:
    """The checkpoints of one run. `fresh` discards those that an earlier run left."""

    def __init__(self, folder: Path, notify: Callable[[str], None], fresh: bool) -> None:
        self.folder, self.notify, self.fresh = folder.absolute(), notify, fresh
        self.dependencies, self.reused = Dependencies(), False
        self.lineage: str | None = None
        """Shared by a run and those that resume it. A run that starts over must not meet its forerunner's stages."""
        self._paths: set[Path] = set()
        self._given_up = False

    @contextmanager
    def stage(self, task: Any, shared: Any, items: Sequence[Any]) -> Iterator["Stage | None"]:
        """The checkpoint for one list of tasks, or None if none can be kept."""
        stage = None
        # Pickling runs the user's own code, which may raise anything. No such failure should end the run.
        try:
            stage = None if self._given_up else self._open(task, shared, items)
        except BlockingIOError:
            self.notify("Another run is doing these same tasks, and holds their checkpoint.")
        except Exception as error:
            self.give_up(error)
        try:
            if stage:
                stage.check_files()
            yield stage
        finally:
            if stage:
                stage.journal.close()

    def give_up(self, reason: Exception) -> None:
        if not self._given_up:
            self.notify(f"If this run is stopped, it cannot be resumed: {reason}.")
        self._given_up = True
        self.remove()

    def remove(self) -> None:
        """This run's checkpoints, and any that were abandoned long ago."""
        for path in self.folder.glob(f"*{SUFFIX}"):
            with suppress(OSError):
                if path in self._paths or time.time() - path.stat().st_mtime > KEPT_DAYS * 86400:
                    path.unlink()

    def say_what_is_kept(self) -> None:
        if any(map(os.path.exists, self._paths)):
            self.notify(f"The finished tasks are kept in {self.folder}. Run the same command to resume.")

    def _open(self, task: Any, shared: Any, items: Sequence[Any]) -> "Stage":
        given = Fingerprint(installation_digest(), os.getcwd(), task, shared, list(items))
        self.dependencies.add_methods(given.methods)
        self.dependencies.add_usage(tracer().usage())
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        journal = Journal(self.folder / f"{given.digest}{SUFFIX}")
        self._paths.add(journal.path)
        try:
            return Stage(self, journal, bool(given.methods))
        except BaseException:
            journal.close()
            raise


class Stage:
    """`stored` holds an earlier run's outputs, by the number of their item.

    A stage that is not `graded` is handed no method, so it is the same whichever corrector the run grades.
    """

    def __init__(self, run: Checkpoints, journal: Journal, graded: bool) -> None:
        self.run, self.journal, self.graded = run, journal, graded
        self.stored: dict[int, Any] = {}
        self._recorded: dict[str, str | None] = {}
        self._inherited: frozenset[str] = frozenset()
        self._lineage = run.lineage or uuid.uuid4().hex
        records, damaged = ([], False) if run.fresh else journal.read()
        if damaged:
            run.notify("Part of a checkpoint is damaged, so those tasks run again.")
        for lineage, number, output, digests in records:
            if run.lineage in (None, lineage) or not graded:
                self._lineage, self.stored[number] = lineage, output
                self._recorded = self._recorded if digests is None else digests
        if not self.stored:
            journal.clear()

    def check_files(self) -> None:
        if changed := next((path for path, digest in self._recorded.items() if file_digest(path) != digest), None):
            self._discard(f"{changed} has changed")
        else:
            # The stored results keep their dependencies, even if no later task touches those files.
            self._inherited = frozenset(self._recorded)

    def sample(self) -> list[int]:
        """The stored items to run again, spread over the list so that each kind of mock has its chance."""
        numbers = sorted(self.stored)
        count = -(-len(numbers) // RECHECK_ONE_IN)
        return [numbers[(2 * place + 1) * len(numbers) // (2 * count)] for place in range(count)]

    def confirm(self, again: Mapping[int, Any], label: str) -> None:
        """`again` holds the sample's new outputs."""
        if not all(_same(self.stored[number], output) for number, output in again.items()):
            self._discard("a task no longer gives the result that was stored")
        if self.stored:
            self.run.notify(f"{label}: resuming with {len(self.stored)} finished tasks.")
        if self.graded:
            self.run.lineage, self.run.reused = self._lineage, self.run.reused or bool(self.stored)

    def store(self, number: int, output: Any, usage: Usage) -> None:
        try:
            self.run.dependencies.add_usage(dataclasses.replace(usage, read=usage.read | self._inherited))
            digests = self.run.dependencies.digests()
            self.journal.append((self._lineage, number, output, None if digests == self._recorded else digests))
            self._recorded = digests
        except (OSError, Untraceable) as error:
            self.run.give_up(error)

    def _discard(self, reason: str) -> None:
        self.stored, self._recorded, self._inherited = {}, {}, frozenset()
        self.journal.clear()
        if self.run.reused:
            self.run.remove()
            raise InputError(
                f"The unfinished run cannot be trusted after all: {reason}. Its checkpoints are deleted; run again."
            )
        self._lineage = self.run.lineage or uuid.uuid4().hex
        self.run.notify(f"Not resuming the unfinished run: {reason}.")


def _same(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return False
    if dataclasses.is_dataclass(first):
        return all(_same(getattr(first, each.name), getattr(second, each.name)) for each in dataclasses.fields(first))
    if isinstance(first, Mapping):
        return first.keys() == second.keys() and all(_same(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    if isinstance(first, float | np.ndarray) and np.shape(first) == np.shape(second):
        size = np.max(np.abs(first), where=np.isfinite(first), initial=0)
        return np.allclose(first, second, rtol=0, atol=TOLERANCE * size, equal_nan=True)
    return np.array_equal(first, second)
