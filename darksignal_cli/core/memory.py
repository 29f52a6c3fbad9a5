"""How much memory this process uses and may still use, and how it gives memory back."""

import ctypes
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import psutil

from darksignal_cli.errors import InputError

CONTROL_GROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
KEPT_BYTES = 2**30

Job = Literal["reading", "fitting", "drawing mocks of"]
# What one process needs beyond the maps that it holds: bytes for each pixel, for each pixel and template, and for
# each pixel of the whole sphere. The totals match correct and audit on 1.37 million pixels at Nside 512 with 20
# templates (benchmarks/memory.py), and the middle figure counts the copies of the templates that they make.
NEEDS: dict[Job, tuple[int, int, int]] = {
    # With one fit, since maps that can be read but not fitted are better refused before the reading.
    "reading": (420, 32, 0),
    "fitting": (300, 8, 0),
    "drawing mocks of": (600, 24, 60),
}


def check_memory(job: Job, pixels: int, templates: int, nside: int | None) -> None:
    """Refuse a job that would run out of memory, before it starts, and say what would fit."""
    each_pixel, each_value, each_of_sphere = NEEDS[job]
    fixed, available = pixels * each_pixel + 12 * (nside or 0) ** 2 * each_of_sphere, available_memory()
    needed = fixed + pixels * templates * each_value
    if needed <= available:
        return
    fitting = (
        [f"{(available - fixed) // (pixels * each_value)} templates"] if available > fixed + pixels * each_value else []
    )
    # Halving Nside quarters every term.
    if coarser := next((nside >> step for step in range(1, 12) if nside and needed / 4**step <= available), None):
        fitting.insert(0, f"`nside={coarser}`")
    raise InputError(
        f"{job.capitalize()} {pixels:,} pixels needs about {needed / 1e9:.1f} GB, and "
        f"{available / 1e9:.1f} GB are free. It would fit with {', or with '.join([*fitting, 'more memory'])}."
    )


def available_memory() -> int:
    """In bytes: what the machine has free, or what a container, batch job or ulimit allows, if that is less."""
    return min([psutil.virtual_memory().available, *_room_in_control_groups(), *_room_under_ulimit()])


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


def _room_under_ulimit() -> Iterator[int]:
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        yield limit - psutil.Process().memory_info().vms


def _room_in_control_groups() -> Iterator[int]:
    """Under each limit of either version of Linux's cgroups. Cached files are given up on demand, so they count."""
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controller, name = line.split(":", 2)
            if controller in ("", "memory"):
                limit, used = ("memory.limit_in_bytes", "total_rss") if controller else ("memory.max", "anon")
                for group in (Path(name), *Path(name).parents):
                    with suppress(OSError, ValueError, KeyError):
                        folder = CONTROL_GROUPS / controller / group.relative_to("/")
                        usage = dict(each.split() for each in (folder / "memory.stat").read_text().splitlines())
                        yield int((folder / limit).read_text()) - int(usage[used])
