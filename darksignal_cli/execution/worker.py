"""Inside a worker process: run each task that arrives, and end with the process that sent it."""

import os
import pickle
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import Any

import cloudpickle

from darksignal_cli.execution.parcel import unpack
from darksignal_cli.execution.tracing import Usage, tracer
from darksignal_cli.execution.tuning import keep_freed_memory, one_thread
from darksignal_cli.execution.versions import Versions

# How long a task has to remove its temporary files and stop its programs.
GRACE_SECONDS = 1.0


@dataclass(frozen=True)
class Reply:
    output: Any = None
    usage: Usage | None = None
    error: BaseException | None = None
    where: str = ""


class _Stopped(BaseException):
    """Unwinds a task that is no longer wanted."""


def pack_call(task: Any, item: Any, versions: Versions | None = None) -> bytes:
    """`versions` are those that the worker must have, if it is on another machine."""
    return pickle.dumps((versions, cloudpickle.dumps((task, item))))


def serve(descriptor: int) -> None:
    keep_freed_memory()
    tracer()
    os.set_inheritable(descriptor, False)

    def stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise _Stopped

    signal.signal(signal.SIGTERM, stop)
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    with suppress(_Stopped):
        threading.Thread(target=_follow_parent, args=(lifeline,), daemon=True).start()
        _answer(Connection(descriptor))
        stop()


def _answer(connection: Connection) -> None:
    """Each request is whether a new parcel follows, and then a packed call."""
    # A parcel that fails to unpack is tried again by each task, so none runs on the one before.
    parcel, shared = None, None
    with suppress(EOFError, OSError):
        while True:
            if connection.recv():
                parcel = recv_handle(connection)
            versions, call = pickle.loads(connection.recv_bytes())
            try:
                if versions:
                    versions.check()
                if parcel is not None:
                    shared = unpack(parcel)
                    parcel = None
                task, item = pickle.loads(call)
                with one_thread(), tracer().task():
                    output = task(shared, item)
                # Again, for what the task imported.
                if versions:
                    versions.check()
                reply = cloudpickle.dumps(Reply(output, tracer().usage()))
            except _Stopped:
                return
            except BaseException as error:
                reply = _failure(error)
            sys.stdout.flush()
            connection.send_bytes(reply)


def _failure(error: BaseException) -> bytes:
    where = "".join(traceback.format_exception(error))
    try:
        pickle.loads(packed := cloudpickle.dumps(Reply(error=error, where=where)))
    except Exception:
        return pickle.dumps(Reply(error=RuntimeError(repr(error)), where=where))
    return packed


def _follow_parent(lifeline: int) -> None:
    """The parent never writes to the lifeline, so a read returns only when it lets go or dies."""
    os.read(lifeline, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)
