"""Running other people's correctors in a process of their own, so that a crash costs one run."""

import os
import threading
import time
from concurrent.futures import BrokenExecutor
from functools import cache
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

from darksignal_cli.paper.study.measure import attempt, failure
from darksignal_cli.paper.study.origin import is_built_in
from darksignal_cli.paper.study.plan import Run

# Set in the environment, these also reach the libraries that a corrector imports during its first fit.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def attempt_safely(_: None, run: Run) -> dict[str, Any]:
    if is_built_in(run.variant.method):
        return attempt(run)
    try:
        return _sandbox().submit(attempt, run).result()
    except BrokenExecutor:
        close_sandbox()
        return failure("The corrector ended its process: it crashed or ran out of memory.")


def close_sandbox() -> None:
    if _sandbox.cache_info().currsize:
        _sandbox().shutdown(kill_workers=True)
        _sandbox.cache_clear()


@cache
def _sandbox() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(),), env=ONE_THREAD)


def _follow(parent: int) -> None:
    """End with the parent, however that is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
