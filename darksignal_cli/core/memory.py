"""How much memory this process uses and may still use, and how it gives memory back."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

CONTROL_GROUPS = Path("/sys/fs/cgroup")
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
KEPT_BYTES = 2**30


def available_memory() -> int:
    """In bytes: what the machine has free, or what a container or a batch job is still allowed, if that is less."""
    return min([psutil.virtual_memory().available, *_room_in_control_groups()])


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


def peak_private_memory() -> int:
    """In bytes, without mapped files, which processes share. It is 0 where the system does not say."""
    with suppress(OSError, KeyError):
        sizes = dict(re.findall(r"(\w+):\s+(\d+) kB", Path("/proc/self/status").read_text()))
        return 1024 * (int(sizes["VmHWM"]) - int(sizes["RssFile"]) - int(sizes["RssShmem"]))
    return 0


def _room_in_control_groups() -> Iterator[int]:
    """Under each limit of either version of Linux's cgroups. Cached files are given up on demand, so they count."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, name = line.split(":", 2)
            if controller in ("", "memory"):
                limit, used = ("memory.limit_in_bytes", "total_rss") if controller else ("memory.max", "anon")
                for group in (Path(name), *Path(name).parents):
                    with suppress(OSError, ValueError, KeyError):
                        folder = CONTROL_GROUPS / controller / group.relative_to("/")
                        usage = dict(each.split() for each in (folder / "memory.stat").read_text().splitlines())
                        yield int((folder / limit).read_text()) - int(usage[used])
