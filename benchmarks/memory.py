"""The peak memory of a command over all its processes: python memory.py audit weights.fits --templates …

Shared pages are counted once. Each estimate of the time left is printed with the moment at which it was made.
"""

import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil

SAMPLE_SECONDS = 0.25


def measure(arguments: list[str]) -> None:
    began, peak, largest = time.monotonic(), 0, 0
    command = psutil.Popen([sys.executable, "-m", "darksignal_cli", *arguments], stderr=subprocess.PIPE, text=True)

    def echo() -> None:
        for line in command.stderr:
            print(f"{time.monotonic() - began:6.0f} s  {peak / 1e9:.2f} GB  {line}", end="", flush=True)

    threading.Thread(target=echo, daemon=True).start()
    while command.poll() is None:
        with suppress(psutil.Error):
            sizes = [each.memory_full_info().pss for each in command.children(recursive=True)]
            peak, largest = max(peak, sum(sizes)), max([largest, *sizes])
        time.sleep(SAMPLE_SECONDS)
    spent = psutil.Process().cpu_times()
    print(
        f"Status {command.returncode}: {peak / 1e9:.2f} GB in all, {largest / 1e9:.2f} GB in the largest process, "
        f"{spent.children_user + spent.children_system:.0f} CPU seconds, {time.monotonic() - began:.0f} s."
    )


if __name__ == "__main__":
    measure(sys.argv[1:])
