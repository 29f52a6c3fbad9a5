"""Worker processes on this machine. Each stands alone, so losing one costs only the task that it held."""

import os
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from multiprocessing.connection import Pipe
from multiprocessing.reduction import send_handle

from darksignal_cli.execution.parcel import Parcel
from darksignal_cli.execution.tuning import ONE_THREAD
from darksignal_cli.execution.worker import GRACE_SECONDS, serve

# A task that ends this many workers in a row is the cause, and no accident.
ATTEMPTS = 3
BOOT = f"import sys; sys.path[:] = sys.argv[2:]; from {serve.__module__} import serve; serve(int(sys.argv[1]))"


class WorkerLost(Exception):
    """A worker ended before it replied."""


class Crew:
    """Starts a worker whenever a task finds none idle. Workers last until `close`, or until the crew is dropped."""

    def __init__(self, notify: Callable[[str], None] | None = None, directory: str | None = None) -> None:
        self._notify, self._directory, self._lock = notify, directory, threading.Lock()
        self._all: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._closings = 0
        weakref.finalize(self, _dismiss, self._all)

    def run_all(self, parcel: Parcel, calls: Mapping[int, bytes], jobs: int) -> Generator[tuple[int, bytes]]:
        """Each call's number and reply, as they finish. Closed early, it stops the tasks under way."""
        with ThreadPoolExecutor(jobs) as threads:
            try:
                numbers = {threads.submit(self.run, parcel, call, self._closings): n for n, call in calls.items()}
                for future in as_completed(numbers):
                    yield numbers.pop(future), future.result()
            except BaseException:
                threads.shutdown(wait=False, cancel_futures=True)
                self.close()
                raise

    def run(self, parcel: Parcel, call: bytes, closings: int = 0) -> bytes:
        """`closings` is how often the crew had been closed when this call was asked for."""
        attempt = 1
        while True:
            with self._lock:
                if closings != self._closings:
                    raise WorkerLost("the run was stopped")
                if attempt > 1 or not self._idle:
                    self._all.append(_Worker(self._directory))
                    self._idle.append(self._all[-1])
                worker = self._idle.pop()
            try:
                reply = worker.ask(parcel, call)
            except WorkerLost as lost:
                if attempt == ATTEMPTS:
                    raise
                if self._notify and closings == self._closings:
                    self._notify(f"A worker died ({lost}). Its task runs again on a new one.")
                attempt += 1
            else:
                with self._lock:
                    self._idle += [worker] if closings == self._closings else []
                return reply

    def close(self) -> None:
        with self._lock:
            self._closings += 1
            self._idle.clear()
            _dismiss(self._all)


class _Worker:
    def __init__(self, directory: str | None) -> None:
        self._connection, theirs = Pipe()
        self._parcel, self._ended = "", False
        with theirs:
            # In a session of its own it hears nothing of Ctrl-C, and can be ended with all that it started.
            self._process = subprocess.Popen(
                [sys.executable, "-c", BOOT, str(theirs.fileno()), *sys.path],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                cwd=directory,
                env=os.environ | ONE_THREAD,
                start_new_session=True,
            )

    def ask(self, parcel: Parcel, call: bytes) -> bytes:
        with suppress(EOFError, OSError):
            self._connection.send(parcel.key != self._parcel)
            if parcel.key != self._parcel:
                send_handle(self._connection, parcel.file.fileno(), self._process.pid)
                self._parcel = parcel.key
            self._connection.send_bytes(call)
            # A process that the corrector forked can hold the connection open after the worker has gone.
            while self._process.poll() is None:
                if self._connection.poll(GRACE_SECONDS):
                    return self._connection.recv_bytes()
        self.release()
        status = self.end()
        raise WorkerLost(f"signal {-status}" if status < 0 else f"status {status}")

    def release(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def end(self) -> int:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2 * GRACE_SECONDS)
        # Only once: long after, the number could be another group's.
        if not self._ended:
            self._ended = True
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        return self._process.wait()


def _dismiss(workers: list[_Worker]) -> None:
    for worker in workers:
        worker.release()
    while workers:
        workers.pop().end()
