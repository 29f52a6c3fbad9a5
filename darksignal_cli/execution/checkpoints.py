"""Keeping an unfinished run's results, and deciding whether the next run may use them.

A stale result could give a wrong PASS. So a result is stored under a digest of its task, all that the task is given
and the installed software. Where the user's own code takes part, which may read anything, they must ask to resume.
Either way, a sample of the stored tasks must give the same results again.
"""

import dataclasses
import os
import shutil
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.execution.fingerprint import Fingerprint
from darksignal_cli.execution.result_store import ResultStore
from darksignal_cli.execution.software import installation_digest

Key = TypeVar("Key")
Outputs = dict[int, Any]
Run = Callable[[Iterable[int], str], Generator[tuple[int, Any]]]
SUFFIX = ".darksignal-run"
KEPT_DAYS = 30
RECHECK_ONE_IN = 16
# Two kinds of processor round differently.
TOLERANCE = 1e-9


class Checkpoints:
    """One store for each set of correctors in a run, so that starting over disowns their later stages too."""

    def __init__(self, folder: Path, notify: Callable[[str], None], resume: bool, fresh: bool) -> None:
        self.folder, self.notify, self.resume, self.fresh = folder, notify, resume, fresh
        self.stores, self.given_up = dict[tuple[bool, frozenset[str]], ResultStore](), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for store in self.stores.values():
            store.database.close()
            if kind is None:
                shutil.rmtree(store.folder, ignore_errors=True)
        for old in self.folder.glob(f"*{SUFFIX}/*.sqlite"):
            with suppress(OSError):
                if time.time() - old.stat().st_mtime > KEPT_DAYS * 86400:
                    shutil.rmtree(old.parent)
        if kind is KeyboardInterrupt and self.stores and not self.given_up:
            how = "" if all(exact for exact, _ in self.stores) else " with `resume`"
            self.notify(f"The finished tasks are kept in {self.folder}. To carry on, run the same command{how}.")

    def complete(self, given: Callable[[], Fingerprint], run: Run, count: int, label: str) -> Outputs:
        """The outputs of `count` tasks: those stored, if they are confirmed, and from `run` the rest."""
        outputs = Outputs()
        with self._giving_up_on_error():
            store, outputs = self._open(stage := given())
        again = run(sample_of(sorted(outputs)), f"{label}, checking the checkpoint")
        if not all(same_result(outputs[number], output) for number, output in list(again)):
            reason, store.superseded, outputs = "a task no longer gives the result that was stored", True, {}
            if store.reused:
                shutil.rmtree(store.folder)
                raise InputError(f"The unfinished run cannot be trusted after all, and is deleted: {reason}.")
            self.notify(f"Not resuming the unfinished run: {reason}.")
        elif outputs:
            store.reused = True
            self.notify(f"{label}: resuming with {len(outputs)} finished tasks.")
        with closing(run(set(range(count)) - outputs.keys(), label)) as finished:
            for number, output in finished:
                outputs[number] = output
                if not self.given_up:
                    with self._giving_up_on_error():
                        store.add(stage.digest, number, output)
        return outputs

    def _open(self, given: Fingerprint) -> tuple[ResultStore, Outputs]:
        kind = given.exact, frozenset(given.methods)
        if store := self.stores.get(kind):
            return store, store.read(given.digest)
        name = Fingerprint(given, installation_digest(), os.getcwd()).digest
        store = self.stores[kind] = ResultStore(self.folder / f"{name}{SUFFIX}")
        found, store.superseded = bool(store.read(given.digest)), self.fresh or not (given.exact or self.resume)
        if found and store.superseded and not self.fresh:
            self.notify("Starting over: your own code or its files may have changed. If none has, pass `resume`.")
        elif self.resume and not (found or given.exact):
            self.notify("There is nothing to resume: no unfinished run had this code, these inputs and these options.")
        return store, store.read(given.digest)

    @contextmanager
    def _giving_up_on_error(self) -> Iterator[None]:
        """Pickling runs the user's own code, which may raise anything. No such failure should end the run."""
        try:
            yield
        except Exception as error:
            if not self.given_up:
                self.notify(f"If this run is stopped, it cannot be resumed: {error}.")
            self.given_up = True


def sample_of(stored: Sequence[Key]) -> list[Key]:
    """Those to run again, spread over the list so that each kind of mock has its chance."""
    count = -(-len(stored) // RECHECK_ONE_IN)
    return [stored[(2 * place + 1) * len(stored) // (2 * count)] for place in range(count)]


def same_result(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return False
    if dataclasses.is_dataclass(first):
        return all(same_result(getattr(first, f.name), getattr(second, f.name)) for f in dataclasses.fields(first))
    if isinstance(first, Mapping):
        return first.keys() == second.keys() and all(same_result(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(same_result, first, second))
    if isinstance(first, float | np.ndarray) and np.shape(first) == np.shape(second):
        size = np.max(np.abs(first), where=np.isfinite(first), initial=0)
        return np.allclose(first, second, rtol=0, atol=TOLERANCE * size, equal_nan=True)
    return np.array_equal(first, second)
