"""How a task is run: with one thread, and on a worker that ends with the process that sent it."""

import multiprocessing
import os
import pickle
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import Any

import cloudpickle
from threadpoolctl import ThreadpoolController

from darksignal_cli.core.memory import keep_freed_memory, peak_private_memory
from darksignal_cli.execution.shared_file import load_mapped

# Set in the environment, these also reach the libraries that a corrector imports during its first fit.
ONE_THREAD = dict.fromkeys(
    (f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR")), "1"
) | {"VECLIB_MAXIMUM_THREADS": "1"}
# How long a task has to remove its temporary files and stop its programs.
GRACE_SECONDS = 1.0

_handles: queue.SimpleQueue[int] = queue.SimpleQueue()
_busy = threading.Lock()
_load_shared: Callable[[], Any]


def one_thread() -> Any:
    """A context in which numerical libraries use one thread: faster on small fits, and the same everywhere."""
    return _controller(len(sys.modules)).limit(limits=1)


@cache
def _controller(modules_loaded: int) -> ThreadpoolController:
    """Finding the libraries is slow, and needs repeating only after an import."""
    return ThreadpoolController()


def pack(task: Any, item: Any, check_versions: Callable[[], None] = lambda: None) -> bytes:
    return cloudpickle.dumps((os.getcwd(), check_versions, cloudpickle.dumps((task, item))))


@contextmanager
def safe_path() -> Iterator[str]:
    """Keeps a user's random.py from shadowing Python's own as processes start. Yields the setting that it hides."""
    before, os.environ["PYTHONSAFEPATH"] = os.environ.get("PYTHONSAFEPATH", ""), "1"
    try:
        yield before
    finally:
        os.environ["PYTHONSAFEPATH"] = before


def start(line: Connection, safe_path_setting: str) -> None:
    # In a session of its own it hears nothing of Ctrl-C, and can be ended with all that it started.
    os.setsid()
    os.environ["PYTHONSAFEPATH"] = safe_path_setting
    multiprocessing.set_start_method(None, force=True)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    keep_freed_memory()
    threading.Thread(target=_follow_parent, args=(line,), daemon=True).start()


def run(call: bytes, pieces: list[slice] | None) -> tuple[bytes, int]:
    """The pickled output, and the most memory used. `pieces` come with a new shared file."""
    global _load_shared
    if pieces:
        _load_shared = load_mapped(_handles.get(), pieces)
    folder, check_versions, packed = pickle.loads(call)
    # Built-in methods need no shared file system.
    with suppress(OSError):
        os.chdir(folder)
    with _busy:
        check_versions()
        shared, (task, item) = _load_shared(), pickle.loads(packed)
        with one_thread():
            output = task(shared, item)
        # Again, for what the task imported.
        check_versions()
    sys.stdout.flush()
    return cloudpickle.dumps(output), peak_private_memory()


def _follow_parent(line: Connection) -> None:
    """The line brings shared files, and ends when the parent lets go or dies."""
    with suppress(EOFError, OSError):
        while True:
            _handles.put(recv_handle(line))
    if _busy.locked():
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)
