"""The one place where fits run in parallel."""

import hashlib
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

import cloudpickle
import joblib
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from darksignal_cli.errors import CorrectorError, InputError

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Output = TypeVar("Output")

Progress = Callable[[str, int, int], None]
"""Called with a stage's label, the tasks done and the tasks in all."""


@dataclass(frozen=True)
class Runner:
    """Runs tasks on `jobs` processes (None for every core), with one thread each.

    A task draws its randomness from its own seed, so results do not depend on `jobs`.
    """

    jobs: int | None = 1
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"--jobs must be at least 1, not {self.jobs}.")

    def share(self, shared: Shared, culprit: str) -> "Pool[Shared]":
        """Tasks that all need `shared`. `culprit` names the corrector to blame if a worker dies."""
        return Pool(self, shared, culprit)


class Pool(Generic[Shared]):
    """Sends the shared object to each worker once, so that what it caches serves every later task."""

    def __init__(self, runner: Runner, shared: Shared, culprit: str) -> None:
        self.runner, self.shared, self.culprit = runner, shared, culprit
        self._parcel: tuple[str, NDArray[np.uint8]] | None = None

    def map(self, task: Callable[[Shared, Item], Output], items: Sequence[Item], label: str) -> list[Output]:
        return list(self.stream(task, items, label))

    def stream(self, task: Callable[[Shared, Item], Output], items: Sequence[Item], label: str) -> Iterator[Output]:
        """The output for each item, in order, as it becomes ready."""
        report = self.runner.progress or (lambda *_: None)
        report(label, 0, len(items))
        try:
            for done, output in enumerate(self._outputs(task, items), 1):
                report(label, done, len(items))
                yield output
        except BrokenExecutor as error:
            raise CorrectorError(
                f"A worker died while running the corrector {self.culprit!r}: it crashed or ran out of memory."
            ) from error

    def _outputs(self, task: Callable[[Shared, Item], Output], items: Sequence[Item]) -> Iterator[Output]:
        jobs = self.runner.jobs or joblib.cpu_count()
        if jobs == 1 or len(items) <= 1:
            return (_run_here(task, self.shared, item) for item in items)
        if self._parcel is None:
            packed = cloudpickle.dumps(self.shared)
            # As an array, joblib hands it over through shared memory.
            self._parcel = hashlib.sha256(packed).hexdigest(), np.frombuffer(packed, np.uint8)
        with joblib.parallel_config(backend="loky", inner_max_num_threads=1):
            parallel = joblib.Parallel(jobs, return_as="generator", batch_size=1)
            return parallel(joblib.delayed(_run_in_worker)(task, *self._parcel, item) for item in items)


def one_thread() -> Any:
    """A context in which numerical libraries use one thread: faster on small fits, and the same everywhere."""
    return _controller(len(sys.modules)).limit(limits=1)


@cache
def _controller(modules_loaded: int) -> ThreadpoolController:
    """Finding the libraries is slow, and needs repeating only after an import."""
    return ThreadpoolController()


def _run_here(task: Callable[[Shared, Item], Output], shared: Shared, item: Item) -> Output:
    with one_thread():
        return task(shared, item)


_unpacked: dict[str, Any] = {}


def _run_in_worker(task: Callable[[Any, Item], Output], key: str, packed: NDArray[np.uint8], item: Item) -> Output:
    if key not in _unpacked:
        _unpacked.clear()
        _unpacked[key] = pickle.loads(packed.data)
    return _run_here(task, _unpacked[key], item)
