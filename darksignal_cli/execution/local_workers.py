"""Worker processes on this machine. Each has a loky executor to itself, so losing one costs only its own task."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import islice
from multiprocessing.reduction import send_handle
from typing import Any

import loky

from darksignal_cli.core.memory import available_memory, return_freed_memory
from darksignal_cli.execution import worker
from darksignal_cli.execution.shared_file import SharedFile

# A task that ends this many workers in a row is the cause, and no accident.
ATTEMPTS = 3
# Until a task has been measured, a worker is taken to need this much and so many times the shared arrays.
BASE_BYTES, SHARED_COPIES = 300e6, 3
# A later task may need more than those measured.
HEADROOM = 1.25


class WorkerLost(Exception):
    """A worker ended before it replied."""


class LocalWorkers:
    """Starts a worker whenever a task finds none idle. Workers last until `close`, or until this is dropped."""

    def __init__(self, notify: Callable[[str], None]) -> None:
        self.at_once, self._notify, self._lock = 1, notify, threading.Lock()
        self._all, self._idle = list[_Worker](), list[_Worker]()

    def run_all(self, shared: SharedFile, task: Any, items: Mapping[Any, Any], jobs: int) -> Generator[tuple[Any, Any]]:
        """Each item's key and reply, on as many workers as fit in memory. Closed early, it stops the running tasks."""
        return_freed_memory()
        room = available_memory() + sum(each.peak_memory for each in self._all)
        waiting, running = iter(items.items()), dict[Future[Any], Any]()
        with ThreadPoolExecutor(jobs) as threads:
            try:
                while True:
                    self.at_once = self._affordable(shared, min(jobs, len(items)), room)
                    for key, item in islice(waiting, max(self.at_once - len(running), 0)):
                        running[threads.submit(self.run, shared, worker.pack(task, item), self._all)] = key
                    if not running:
                        return
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        yield running.pop(future), future.exception() or future.result()
            except BaseException:
                self.close()
                raise

    def run(self, shared: SharedFile, call: bytes, among: "list[_Worker] | None" = None) -> bytes:
        """`among` is the list of workers when the call was asked for, which `close` replaces."""
        among = self._all if among is None else among
        for attempt in range(1, ATTEMPTS + 1):
            with self._lock:
                if among is not self._all:
                    break
                chosen = self._idle.pop() if self._idle and attempt == 1 else _Worker()
                among += [] if chosen in among else [chosen]
            try:
                return chosen.ask(shared, call)
            except WorkerLost as lost:
                if attempt == ATTEMPTS or among is not self._all:
                    raise
                self._notify(f"A worker died ({lost}). Its task runs again on a new one.")
            finally:
                with self._lock:
                    self._idle += [] if chosen.ended or among is not self._all else [chosen]
        raise WorkerLost("the run was stopped")

    def close(self) -> None:
        with self._lock:
            leaving, self._all, self._idle = self._all, [], []
        for each in leaving:
            each.dismiss()
        for each in leaving:
            each.end()

    def _affordable(self, shared: SharedFile, jobs: int, room: float) -> int:
        measured = max((each.peak_memory for each in self._all if each.holds == shared.key), default=0)
        need = HEADROOM * measured or BASE_BYTES + SHARED_COPIES * shared.size
        count = max(min(jobs, int((room - shared.size) // need)), 1)
        if measured and count < jobs and not shared.warned:
            shared.warned = True
            self._notify(
                f"Each worker needs {need / 1e9:.1f} GB of {room / 1e9:.1f} GB free, so only {count} will run."
            )
        return count


class _Worker:
    def __init__(self) -> None:
        self.holds, self.peak_memory, self.ended = "", 0, False
        self._line, theirs = multiprocessing.Pipe()
        # A dask worker is a daemon, which may have no children lest they outlive it. These follow their parent.
        multiprocessing.current_process().daemon = False
        # loky would replace a worker as soon as it had read 300 MB of the shared arrays.
        settings = worker.ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
        with theirs, worker.safe_path() as restored:
            self._executor = loky.ProcessPoolExecutor(
                1, initializer=worker.start, initargs=(theirs, restored), env=settings
            )
            self._executor.submit(int)
        (self._process,) = self._executor._processes.values()

    def ask(self, shared: SharedFile, call: bytes) -> bytes:
        is_new, self.holds, future = self.holds != shared.key, shared.key, None
        with suppress(OSError, RuntimeError):
            if is_new:
                send_handle(self._line, shared.file.fileno(), self._process.pid)
            future = self._executor.submit(worker.run, call, shared.pieces if is_new else None)
        # A process that the corrector forked can hide the worker's end from loky.
        while future and not wait([future], worker.GRACE_SECONDS).done and self._process.exitcode is None:
            pass
        if future and future.done() and not isinstance(future.exception(), BrokenExecutor):
            reply, self.peak_memory = future.result()
            return reply
        self.dismiss()
        status = self.end()
        raise WorkerLost(f"signal {-status}" if status < 0 else f"status {status}")

    def dismiss(self) -> None:
        self._executor.shutdown(wait=False)
        self._line.close()

    def end(self) -> int:
        """With all that it started. Only once: long after, the number could be another group's."""
        if not self.ended:
            self.ended, self.peak_memory = True, 0
            self._process.join(2 * worker.GRACE_SECONDS)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        return self._process.exitcode or 0
