"""Running tasks on the workers of a dask.distributed scheduler.

A dask worker outlives many runs, and would keep the first version of a corrector that it imported. So it only
relays each task to a process that it starts for this run, as a local run does.
"""

import os
import queue
import threading
import uuid
import warnings
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from darksignal_cli.errors import InputError
from darksignal_cli.execution.crew import Crew, WorkerLost
from darksignal_cli.execution.parcel import Parcel
from darksignal_cli.execution.versions import Versions

CONNECT_SECONDS = 10
CHECK_SECONDS = 5
# A run that was killed cannot say that it has ended.
IDLE_SECONDS = 120


class Cluster:
    def __init__(self, address: str, notify: Callable[[str], None]) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("`scheduler` needs dask.distributed: pip install 'darksignal-cli[cluster]'.") from None
        self._address, self._notify, self._run = address, notify, uuid.uuid4().hex
        self.versions = Versions.here()
        self._sent: tuple[str, Any] = ("", None)
        if ":" not in address:
            raise InputError(f"`scheduler` takes an address such as tcp://HOST:8786, not {address!r}.")
        try:
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"No dask scheduler answers at {address}: {error}.") from error

    def run_all(self, parcel: Parcel, calls: Mapping[int, bytes]) -> Generator[tuple[int, bytes]]:
        """Each call's number and reply, as they finish. The scheduler gives a lost worker's tasks to the others."""
        from distributed import KilledWorker

        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        numbers: dict[Any, int] = {}
        try:
            shared = {"run": self._run, "directory": os.getcwd(), "name": parcel.key, "content": self._send(parcel)}
            futures = self._client.map(_relay, list(calls.values()), pure=False, **shared)
            numbers |= zip(futures, calls, strict=True)
            for future in futures:
                future.add_done_callback(finished.put)
            while numbers:
                future = self._next(finished)
                yield numbers.pop(future), future.result()
                future.release()
        except WorkerLost:
            raise
        except KilledWorker as error:
            raise WorkerLost("its dask worker went with it") from error
        except Exception as error:
            raise InputError(
                f"The cluster at {self._address} was lost, or cannot run DarkSignal ({type(error).__name__}: {error}). "
                "Start its scheduler and workers from this environment, and run again."
            ) from error
        finally:
            for future in numbers:
                future.release()

    def close(self) -> None:
        # The scheduler may be why the run is ending.
        with suppress(Exception):
            self._client.sync(self._client.run, _end, self._run, on_error="ignore", callback_timeout=CONNECT_SECONDS)
        with suppress(Exception):
            self._client.close()

    def _send(self, parcel: Parcel) -> Any:
        """As a task, which the scheduler can run again. Scattered data would be lost with the worker that held it."""
        if self._sent[0] != parcel.key:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._sent = parcel.key, self._client.submit(bytes, parcel.to_bytes(), key=f"parcel-{parcel.key}")
        return self._sent[1]

    def _next(self, finished: "queue.SimpleQueue[Any]") -> Any:
        told = False
        while True:
            with suppress(queue.Empty):
                return finished.get(timeout=CHECK_SECONDS)
            if not told and not self._client.nthreads():
                self._notify(f"Waiting for a worker to join the scheduler at {self._address}.")
                told = True


@dataclass
class _Hosted:
    """One run, on one dask worker."""

    crew: Crew
    parcel: Parcel | None = None
    tasks: int = 0
    timer: threading.Timer | None = None


_hosted: dict[str, _Hosted] = {}
_lock = threading.Lock()


def _relay(call: bytes, *, run: str, directory: str, name: str, content: bytes) -> bytes:
    with _lock:
        if run not in _hosted:
            # Built-in methods need no shared file system.
            _hosted[run] = _Hosted(Crew(directory=directory if os.path.isdir(directory) else None))
        hosted = _hosted[run]
        if hosted.timer:
            hosted.timer.cancel()
        if hosted.parcel is None or hosted.parcel.key != name:
            hosted.parcel = Parcel.from_bytes(name, content)
        hosted.tasks, parcel = hosted.tasks + 1, hosted.parcel
    try:
        return hosted.crew.run(parcel, call)
    finally:
        with _lock:
            hosted.tasks -= 1
            if not hosted.tasks:
                hosted.timer = threading.Timer(IDLE_SECONDS, _end, (run, True))
                hosted.timer.daemon = True
                hosted.timer.start()


def _end(run: str, only_if_idle: bool = False) -> None:
    with _lock:
        if run not in _hosted or (only_if_idle and _hosted[run].tasks):
            return
        hosted = _hosted.pop(run)
    hosted.crew.close()
