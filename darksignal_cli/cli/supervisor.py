"""Running a command in a child process, so that no crash can pass for a verdict.

Compiled code can end a process with any status, 1 included, and nothing inside that process can stop it.
"""

import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn

from darksignal_cli.cli.progress import notify

BROKE = 4
INTERRUPTED = 128 + signal.SIGINT
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
GRACE_SECONDS = 1.0


def supervise(command: Callable[[], int], suspect: str) -> NoReturn:
    """Exit with the status that `command` returns, or with 4 if its process ends any other way."""
    status_read, status_write = os.pipe()
    alive_read, alive_write = os.pipe()
    child = os.fork()
    if child == 0:
        os.close(alive_write)
        threading.Thread(target=_die_with_parent, args=(alive_read,), daemon=True).start()
        for number in STOP_SIGNALS:
            signal.signal(number, _interrupt_once)
        status = command()
        os.write(status_write, bytes([status]))
        # The collection at exit would walk every object of every library, only to free what is about to go.
        gc.freeze()
        sys.exit(status)

    for number in STOP_SIGNALS:
        signal.signal(number, lambda received, _: os.kill(child, received))
    ended = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.write(status_write, bytes([BROKE]))
    reported = os.read(status_read, 2)
    if len(reported) == 1:
        how = f"signal {-ended}" if ended < 0 else f"status {ended}"
        notify(f"Error: {suspect} crashed or ran out of memory ({how}).")
    sys.exit(reported[0])


def _interrupt_once(*_: object) -> None:
    # A terminal signals both processes, and the second copy must not cut the clean-up short.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _die_with_parent(pipe: int) -> None:
    """First as if interrupted, so that temporary files and external programs go too. Workers follow unasked."""
    os.read(pipe, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(BROKE)
