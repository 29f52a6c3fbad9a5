"""Progress and notices on standard error: a bar on a terminal, and occasional lines in a log."""

import math
import os
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

FIRST_LINE_SECONDS = 5.0
LONGEST_SILENCE_SECONDS = 300.0
ROUNDS_TO_JUDGE = 10


def notify(message: str) -> None:
    """A log that can no longer be written must not end the run, nor change its exit status."""
    try:
        print(message, file=sys.stderr, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def seconds_left(elapsed: float, done: int, total: int, at_once: int) -> float | None:
    """None until a tenth is done or several rounds are, since the first tasks also start the workers.

    Workers finish in rounds of `at_once` tasks, so the first result of a round stands for all of it.
    """
    rounds = math.ceil(done / at_once)
    if done == 0 or (done < total / 10 and rounds < ROUNDS_TO_JUDGE):
        return None
    return elapsed / rounds * max(math.ceil(total / at_once) - rounds, 0.5)


class Display:
    def __init__(self) -> None:
        self._bars: Any = None
        self.tasks_at_once: Callable[[], int] = lambda: 1
        self._began = self._next_line = 0.0

    def report(self, label: str, done: int, total: int) -> None:
        now = time.monotonic()
        if done == 0:
            self._began, self._next_line = now, now + FIRST_LINE_SECONDS
        elapsed = now - self._began
        seconds = seconds_left(elapsed, done, total, self.tasks_at_once())
        left = "" if seconds is None else f"about {timedelta(seconds=round(seconds))} left"
        if sys.stderr.isatty():
            self._draw(label, done, total, left)
        elif done == 0:
            notify(f"{label}: {total} tasks")
        elif done < total and now >= self._next_line:
            self._next_line = now + min(elapsed, LONGEST_SILENCE_SECONDS)
            notify(f"{label}: {done} of {total} tasks{left and ', '}{left}")

    def close(self) -> None:
        if self._bars is not None:
            self._bars.stop()
            self._bars = None

    def _draw(self, label: str, done: int, total: int, left: str) -> None:
        if self._bars is None:
            from rich.console import Console
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

            # Rich's own estimate looks back only 30 s, and so has nothing to say of slower fits.
            columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.fields[left]}")
            name = TextColumn("{task.description}", markup=False)
            self._bars = Progress(name, *columns, console=Console(stderr=True), transient=True)
            self._bars.add_task(label, left=left)
            self._bars.start()
        self._bars.update(self._bars.task_ids[0], description=label, completed=done, total=total, left=left)
