"""The one place where fits run: in this process, on worker processes, or on a cluster."""

import pickle
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from loky import cpu_count

from darksignal_cli.errors import CorrectorError, InputError
from darksignal_cli.execution.checkpoints import Checkpoints
from darksignal_cli.execution.cluster import Cluster
from darksignal_cli.execution.fingerprint import Fingerprint
from darksignal_cli.execution.local_workers import LocalWorkers, WorkerLost
from darksignal_cli.execution.shared_file import SharedFile
from darksignal_cli.execution.worker import one_thread

GOLDEN_RATIO = (1 + 5**0.5) / 2
Shared = TypeVar("Shared")
Item = TypeVar("Item")
Output = TypeVar("Output")
Progress = Callable[[str, int, int], None]
"""Called with a stage's label, the tasks done and the tasks in all."""


@dataclass(frozen=True)
class Runner:
    """Runs tasks on up to `jobs` processes (None for every core), with one thread each.

    A task draws its randomness from its own seed, so results do not depend on where it runs. Stored results of the
    user's own code are used only with `resume`, and none at all with `fresh`. `notify` is told of such events.
    """

    jobs: int | None = 1
    progress: Progress | None = None
    _: KW_ONLY
    resume: bool = False
    fresh: bool = False
    notify: Callable[[str], None] = field(default=lambda _: None, repr=False)
    workers: LocalWorkers | Cluster | None = field(default=None, repr=False)
    checkpoints: Checkpoints | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"`jobs` must be at least 1, not {self.jobs}.")
        if self.resume and self.fresh:
            raise InputError("`resume` and `fresh` contradict each other. Give one.")

    @classmethod
    @contextmanager
    def open(
        cls, jobs: int | None = None, progress: Progress | None = None, *, scheduler: str | None = None, **options: Any
    ) -> Iterator[Self]:
        """A runner whose workers, here or under the dask `scheduler`, last until the block ends.

        With the option `checkpoints`, a folder, results are kept there until the block ends without an error.
        """
        if jobs is not None and scheduler is not None:
            raise InputError("`jobs` would change nothing with `scheduler`, whose workers run the fits.")
        folder, own = options.pop("checkpoints", None), cls(jobs, progress, **options)
        kept = None if folder is None else Checkpoints(Path(folder).absolute(), own.notify, own.resume, own.fresh)
        workers = LocalWorkers(own.notify) if scheduler is None else Cluster(scheduler, own.notify)
        with kept or nullcontext(), closing(workers):
            yield replace(own, workers=workers, checkpoints=kept)

    @property
    def processes(self) -> int:
        """`jobs`, or else the cores that a container or a batch system lets this process use."""
        return self.jobs or int(cpu_count())

    def share(self, shared: Shared, culprit: str) -> "Pool[Shared]":
        """Tasks that all need `shared`. `culprit` names the corrector to blame if a worker dies."""
        return Pool(self, shared, culprit)


class Pool(Generic[Shared]):
    """Sends the shared object to each worker once, so that what it caches serves every later task."""

    def __init__(self, runner: Runner, shared: Shared, culprit: str) -> None:
        self.runner, self.shared, self.culprit = runner, shared, culprit
        # Workers that outlived a run would keep the old version of a corrector that is then edited.
        self._workers = runner.workers or LocalWorkers(runner.notify)

    def map(self, task: Callable[[Shared, Item], Output], items: Sequence[Item], label: str) -> list[Output]:
        """The output for each item. A task must do nothing else, because a resumed run skips it."""

        def run(numbers: Iterable[int], label: str) -> Generator[tuple[int, Output]]:
            # In this order any stretch has its share of each kind of task, so the first few foretell the time left.
            order = sorted(numbers, key=lambda number: number * GOLDEN_RATIO % 1)
            return self.finished(task, {number: items[number] for number in order}, label)

        if (kept := self.runner.checkpoints) and items:
            outputs = kept.complete(lambda: Fingerprint(self._fingerprint, task, list(items)), run, len(items), label)
        else:
            outputs = dict(run(range(len(items)), label))
        return [outputs[number] for number in range(len(items))]

    def stream(self, task: Callable[[Shared, Item], Output], items: Sequence[Item], label: str) -> Iterator[Output]:
        """The output for each item, in order, as it becomes ready. Keeping them is left to the caller."""
        early, wanted = dict[int, Output](), 0
        with closing(self.finished(task, dict(enumerate(items)), label)) as finished:
            for number, output in finished:
                early[number] = output
                while wanted in early:
                    yield early.pop(wanted)
                    wanted += 1

    def finished(
        self, task: Any, items: Mapping[Any, Any], label: str, if_crashed: Any = None
    ) -> Generator[tuple[Any, Any]]:
        """Each item's key and output, as they finish. With `if_crashed`, a task that crashes gives that output."""
        if not items:
            return
        report, jobs = self.runner.progress or (lambda *_: None), self.runner.processes
        here = self.runner.jobs == 1 or (isinstance(self._workers, LocalWorkers) and min(jobs, len(items)) == 1)
        outputs = self._here(task, items) if here and not if_crashed else self._elsewhere(task, items, jobs, if_crashed)
        report(label, 0, len(items))
        with closing(outputs):
            for done, result in enumerate(outputs, 1):
                report(label, done, len(items))
                yield result

    def _here(self, task: Any, items: Mapping[Any, Any]) -> Generator[tuple[Any, Any]]:
        self._workers.at_once = 1
        for key, item in items.items():
            with one_thread():
                output = task(self.shared, item)
            yield key, output

    def _elsewhere(self, task: Any, items: Mapping[Any, Any], jobs: int, if_crashed: Any) -> Generator[tuple[Any, Any]]:
        with closing(self._workers.run_all(self._file, task, items, jobs)) as replies:
            for key, reply in replies:
                if isinstance(reply, WorkerLost) and if_crashed is None:
                    raise CorrectorError(
                        f"A worker died each time it ran one task of the corrector {self.culprit!r} ({reply}): "
                        "it crashed or ran out of memory."
                    )
                if isinstance(reply, Exception) and not isinstance(reply, WorkerLost):
                    raise reply
                yield key, pickle.loads(reply) if isinstance(reply, bytes) else if_crashed

    @cached_property
    def _fingerprint(self) -> Fingerprint:
        return Fingerprint(self.shared)

    @cached_property
    def _file(self) -> SharedFile:
        return SharedFile.of(self.shared)
