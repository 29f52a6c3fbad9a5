"""Settings of a process that runs many small fits."""

import ctypes
import sys
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# Set in the environment, these also reach the libraries that a corrector imports during its first fit.
ONE_THREAD = dict.fromkeys(
    (f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR")), "1"
) | {"VECLIB_MAXIMUM_THREADS": "1"}

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
KEPT_BYTES = 2**30


def one_thread() -> Any:
    """A context in which numerical libraries use one thread: faster on small fits, and the same everywhere."""
    return _controller(len(sys.modules)).limit(limits=1)


def keep_freed_memory() -> None:
    """Let glibc reuse large temporaries. It would hand each back to the kernel, which must then zero new pages.

    This cannot be undone, so it is for DarkSignal's own processes and not for a caller's.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)


def return_freed_memory() -> None:
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)


@cache
def _controller(modules_loaded: int) -> ThreadpoolController:
    """Finding the libraries is slow, and needs repeating only after an import."""
    return ThreadpoolController()
