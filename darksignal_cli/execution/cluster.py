"""Running tasks on the workers of a dask.distributed scheduler.

A dask worker outlives many runs, and would keep the first version of a corrector that it imported. So it only
relays each task to a process that it starts for this run, as a local run does.
"""

import queue
import warnings
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from typing import Any

from darksignal_cli.errors import InputError
from darksignal_cli.execution.local_workers import LocalWorkers, WorkerLost
from darksignal_cli.execution.shared_file import SharedFile
from darksignal_cli.execution.software import version_check
from darksignal_cli.execution.worker import pack

CONNECT_SECONDS = 10
CHECK_SECONDS = 5


class Cluster:
    def __init__(self, address: str, notify: Callable[[str], None]) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("`scheduler` needs dask. In DarkSignal's clone: pip install '.[cluster]'") from None
        self._address, self._notify = address, notify
        self._check, self.at_once, self._sent = version_check(), 1, dict[str, Any]()
        if ":" not in address:
            raise InputError(f"`scheduler` takes an address such as tcp://HOST:8786, not {address!r}.")
        try:
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"No dask scheduler answers at {address}: {error}.") from error

    def run_all(self, shared: SharedFile, task: Any, items: Mapping[Any, Any], _: int) -> Generator[tuple[Any, Any]]:
        """Each item's key and reply, as they finish. The scheduler gives a lost worker's tasks to the others."""
        from distributed import KilledWorker

        finished, keys = queue.SimpleQueue[Any](), dict[Any, Any]()
        calls = [pack(task, item, self._check) for item in items.values()]
        try:
            futures = self._client.map(_relay, calls, pure=False, host=self._host(shared))
            keys |= zip(futures, items, strict=True)
            for future in futures:
                future.add_done_callback(finished.put)
            while keys:
                future = self._next(finished)
                self.at_once = max(sum(self._client.nthreads().values()), 1)
                killed = future.status == "error" and isinstance(future.exception(), KilledWorker)
                yield keys.pop(future), WorkerLost("its dask worker went with it") if killed else future.result()
                future.release()
        except Exception as error:
            raise InputError(
                f"The cluster at {self._address} was lost, or cannot run DarkSignal ({type(error).__name__}: {error}). "
                "Start its scheduler and workers from this environment, and run again."
            ) from error
        finally:
            for future in keys:
                future.release()

    def close(self) -> None:
        # The scheduler may be why the run is ending.
        with suppress(Exception):
            self._client.close()

    def _host(self, shared: SharedFile) -> Any:
        """As a task, which the scheduler can run again. Scattered data would be lost with the worker that held it."""
        if shared.key not in self._sent:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._sent = {shared.key: self._client.submit(_Host, shared, key=f"shared-{shared.key}")}
        return self._sent[shared.key]

    def _next(self, finished: "queue.SimpleQueue[Any]") -> Any:
        told = False
        while True:
            with suppress(queue.Empty):
                return finished.get(timeout=CHECK_SECONDS)
            if not told and not self._client.nthreads():
                self._notify(f"Waiting for a worker to join the scheduler at {self._address}.")
                told = True


class _Host:
    """A pool's processes on one dask worker. They end when dask forgets this, as it does even if the run is killed."""

    def __init__(self, shared: SharedFile) -> None:
        self.shared, self.workers = shared, LocalWorkers(print)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Host, (self.shared,)


def _relay(call: bytes, host: _Host) -> bytes | Exception:
    """A task's error is returned, since one that is raised means that the cluster has failed."""
    try:
        return host.workers.run(host.shared, call)
    except Exception as error:
        return error.with_traceback(None)
