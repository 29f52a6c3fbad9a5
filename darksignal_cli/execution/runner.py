"""The one place where fits run: in this process, on worker processes, or on a cluster."""

import pickle
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from darksignal_cli.errors import CorrectorError, InputError
from darksignal_cli.execution.checkpoints import Checkpoints
from darksignal_cli.execution.cluster import Cluster
from darksignal_cli.execution.crew import Crew, WorkerLost
from darksignal_cli.execution.parcel import Parcel
from darksignal_cli.execution.tracing import Usage, tracer
from darksignal_cli.execution.tuning import one_thread, return_freed_memory
from darksignal_cli.execution.worker import Reply, pack_call
from darksignal_cli.methods.whitened.prepared import forget_prepared

__all__ = ["Pool", "Progress", "Runner", "one_thread"]

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Output = TypeVar("Output")

Progress = Callable[[str, int, int], None]
"""Called with a stage's label, the tasks done and the tasks in all."""


def _ignore(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Runner:
    """Runs tasks on `jobs` processes (None for every core), with one thread each.

    A task draws its randomness from its own seed, so results do not depend on where it runs. With one job, tasks
    always run in this process. `Runner.open` adds checkpoints and a cluster.
    """

    jobs: int | None = 1
    progress: Progress | None = None
    workers: Crew | Cluster | None = field(default=None, repr=False, kw_only=True)
    checkpoints: Checkpoints | None = field(default=None, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"`jobs` must be at least 1, not {self.jobs}.")

    @classmethod
    @contextmanager
    def open(
        cls,
        jobs: int | None = None,
        progress: Progress | None = None,
        *,
        scheduler: str | None = None,
        checkpoints: str | Path | None = None,
        fresh: bool = False,
        notify: Callable[[str], None] = _ignore,
    ) -> Iterator[Self]:
        """A runner for one run, whose workers last until the block ends.

        `scheduler` is the address of a dask scheduler, whose workers stand in for `jobs`. Results are kept in the
        folder `checkpoints` until the block ends without an error, so that the same calls can resume from them;
        `fresh` discards any that are there. `notify` is told of resuming, and of lost workers.
        """
        tracer().start_run()
        kept = None if checkpoints is None else Checkpoints(Path(checkpoints), notify, fresh)
        with closing(Crew(notify) if scheduler is None else Cluster(scheduler, notify)) as workers:
            try:
                yield cls(jobs if scheduler is None else None, progress, workers=workers, checkpoints=kept)
            except KeyboardInterrupt:
                if kept:
                    kept.say_what_is_kept()
                raise
        if kept:
            kept.remove()

    @property
    def processes(self) -> int:
        """`jobs`, or else the cores that a container or a batch system lets this process use."""
        if self.jobs is not None:
            return self.jobs
        import joblib

        return int(joblib.cpu_count())

    def share(self, shared: Shared, culprit: str) -> "Pool[Shared]":
        """Tasks that all need `shared`. `culprit` names the corrector to blame if a worker dies."""
        return Pool(self, shared, culprit)


class Pool(Generic[Shared]):
    """Sends the shared object to each worker once, so that what it caches serves every later task."""

    def __init__(self, runner: Runner, shared: Shared, culprit: str) -> None:
        self.runner, self.shared, self.culprit = runner, shared, culprit
        # Workers that outlived a run would keep the old version of a corrector that is then edited.
        self._workers = runner.workers or Crew()
        self._modules = tracer().usage().modules if runner.workers else {}

    def map(self, task: Callable[[Shared, Item], Output], items: Sequence[Item], label: str) -> list[Output]:
        """The output for each item. A task must do nothing else, because a resumed run skips it."""
        outputs: dict[int, Output] = {}
        with ExitStack() as stack:
            kept = self.runner.checkpoints
            stage = stack.enter_context(kept.stage(task, self.shared, items)) if kept and items else None
            if stage:
                again = self._finish(task, {n: items[n] for n in stage.sample()}, f"{label}, checking the checkpoint")
                stage.confirm({number: output for number, output, _ in stack.enter_context(closing(again))}, label)
                outputs |= stage.stored
            pending = {number: item for number, item in enumerate(items) if number not in outputs}
            for number, output, usage in stack.enter_context(closing(self._finish(task, pending, label))):
                outputs[number] = output
                if stage and usage:
                    stage.store(number, output, usage)
        return [outputs[number] for number in range(len(items))]

    def stream(self, task: Callable[[Shared, Item], Output], items: Sequence[Item], label: str) -> Iterator[Output]:
        """The output for each item, in order, as it becomes ready. Keeping them is left to the caller."""
        early: dict[int, Output] = {}
        wanted = 0
        with closing(self._finish(task, dict(enumerate(items)), label)) as finished:
            for number, output, _ in finished:
                early[number] = output
                while wanted in early:
                    yield early.pop(wanted)
                    wanted += 1

    def _finish(self, task: Any, items: dict[int, Any], label: str) -> Generator[tuple[int, Any, Usage | None]]:
        """Each item's number, its output and the files that it used, in the order of finishing."""
        if not items:
            return
        report = self.runner.progress or _ignore
        report(label, 0, len(items))
        jobs = self.runner.processes
        on_cluster = isinstance(self._workers, Cluster) and self.runner.jobs != 1
        here = not on_cluster and (jobs == 1 or len(items) == 1)
        with closing(self._here(task, items) if here else self._elsewhere(task, items, jobs)) as finished:
            for done, result in enumerate(finished, 1):
                report(label, done, len(items))
                yield result

    def _here(self, task: Any, items: dict[int, Any]) -> Generator[tuple[int, Any, Usage | None]]:
        traced = self.runner.checkpoints is not None
        for number, item in items.items():
            with one_thread(), tracer().task() if traced else nullcontext():
                output = task(self.shared, item)
            yield number, output, tracer().usage() if traced else None

    def _elsewhere(self, task: Any, items: dict[int, Any], jobs: int) -> Generator[tuple[int, Any, Usage | None]]:
        if isinstance(self._workers, Cluster):
            calls = {number: pack_call(task, item, self._workers.versions) for number, item in items.items()}
            replies = self._workers.run_all(self._parcel, calls)
        else:
            calls = {number: pack_call(task, item) for number, item in items.items()}
            replies = self._workers.run_all(self._parcel, calls, jobs)
        try:
            with closing(replies):
                for number, packed in replies:
                    reply: Reply = pickle.loads(packed)
                    if reply.error is not None:
                        raise reply.error from RuntimeError(f"In a worker:\n{reply.where}")
                    assert reply.usage
                    _check_same_code(self._modules, reply.usage)
                    yield number, reply.output, reply.usage
        except WorkerLost as error:
            raise CorrectorError(
                f"A worker died each time it ran one task of the corrector {self.culprit!r} ({error}): "
                "it crashed or ran out of memory."
            ) from error

    @cached_property
    def _parcel(self) -> Parcel:
        # The fits move to the workers, which need the memory that this process kept for its own.
        forget_prepared()
        return_freed_memory()
        return Parcel.of(self.shared)


def _check_same_code(versions: dict[str, tuple[str, str | None]], usage: Usage) -> None:
    """A verdict on a mixture of two versions of a corrector would be a verdict on neither."""
    for name, (path, digest) in usage.modules.items():
        if name != "__main__" and versions.setdefault(name, (path, digest))[1] != digest:
            raise InputError(
                f"A worker's {path} is not the version that this run began with. "
                "It was edited meanwhile, or the worker has a copy of its own."
            )
