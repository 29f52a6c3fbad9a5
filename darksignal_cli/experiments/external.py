"""A corrector that is another program, in any language or environment."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import IO, Annotated

from annotated_types import Interval

from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.errors import CorrectorError, InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.io.tasks import Format, read_result, write_task

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
LOG_TAIL = 500


def external(
    train: Survey,
    target: Footprint,
    *,
    seed: int,
    command: str | list[str],
    timeout: Annotated[float, Interval(gt=0, le=1e6)] = 3600.0,
    format: Format = "fits",
    logs: str = "darksignal-logs",
) -> Array:
    """Your own program: it is given a folder of maps, and writes its result there."""
    words = _words(command)
    with tempfile.TemporaryDirectory(prefix="darksignal-task-") as name, _new_log(logs, seed) as log:
        write_task(Path(name), train, target, seed, format)
        problem = _run([*words, name], timeout, log)
        if problem is None:
            try:
                return read_result(Path(name), target, train.multiplicative)
            except InputError as error:
                problem = f"left no usable result: {error}"
        log.seek(max(log.seek(0, os.SEEK_END) - LOG_TAIL, 0))
        tail = log.read().decode(errors="replace").strip()
        raise CorrectorError(f"The program `{shlex.join(words)}` {problem}\nIts log is {log.name}. It ends:\n{tail}")


def _words(command: str | list[str]) -> list[str]:
    try:
        words = shlex.split(command) if isinstance(command, str) else command
    except ValueError as error:
        raise InputError(f"The command {command!r} cannot be split into words: {error}.") from None
    if not words or shutil.which(words[0]) is None:
        raise InputError(
            f"The command {command!r} does not start with a program on the PATH, or with the path of an executable. "
            "It is run without a shell."
        )
    return words


def _new_log(folder: str, seed: int) -> IO[bytes]:
    try:
        os.makedirs(folder, exist_ok=True)
        return tempfile.NamedTemporaryFile(dir=folder, prefix=f"seed-{seed}-", suffix=".log", delete=False, buffering=0)
    except OSError as error:
        raise InputError(f"Logs cannot be kept in {folder}: {error.strerror}. Pass `params=logs=FOLDER`.") from None


def _run(words: list[str], timeout: float, log: IO[bytes]) -> str | None:
    """What went wrong, if anything. Fits run side by side, so each gets one thread unless the user set more."""
    log.write(os.fsencode(f"{shlex.join(words)}\n"))
    environment = dict.fromkeys(THREAD_VARIABLES, "1") | dict(os.environ)
    try:
        program = subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment, start_new_session=True
        )
    except OSError as error:
        return f"could not be started: {error.strerror}."
    try:
        status = program.wait(timeout)
    except subprocess.TimeoutExpired:
        return f"was stopped at its time limit of {timeout:g} s; `params=timeout=SECONDS` raises it."
    finally:
        # The whole group, so that nothing it started outlives the fit.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(program.pid, signal.SIGKILL)
        program.wait()
    return None if status == 0 else f"ended with {f'status {status}' if status > 0 else f'signal {-status}'}."
