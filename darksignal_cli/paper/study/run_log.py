"""A study's stored results, journal.jsonl: one line of JSON for each run, appended as it finishes."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from darksignal_cli.errors import InputError
from darksignal_cli.paper.study.plan import CONFIGURATION, run_id

FORMAT = 1
DROPPED = "dropped"
REQUIRED = {"format", "run", "status"}


@dataclass(frozen=True)
class RunLog:
    """`records` holds the latest record of each run."""

    file: BinaryIO
    records: dict[str, dict[str, Any]]

    def add(self, run: str, record: dict[str, Any]) -> None:
        self.records[run] = {"format": FORMAT, "run": run, **record}
        self._append(self.records[run])

    def drop(self, run: str) -> None:
        self._append({"format": FORMAT, "run": self.records.pop(run)["run"], "status": DROPPED})

    def _append(self, record: dict[str, Any]) -> None:
        self.file.write(json.dumps(record, allow_nan=False).encode() + b"\n")
        self.file.flush()


@contextmanager
def open_run_log(path: Path) -> Iterator[RunLog]:
    """Hold the file for one study. The lock ends with the process, so a kill leaves none behind."""
    try:
        with path.open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            file.seek(0)
            *lines, unfinished = file.read().split(b"\n")
            records = [_parse(path, number, line) for number, line in enumerate(lines, 1) if line.strip()]
            file.truncate(file.tell() - len(unfinished))
            latest = {record["run"]: record for record in records}.values()
            yield RunLog(file, {run_id(each): each for each in latest if each["status"] != DROPPED})
    except BlockingIOError:
        raise InputError(f"Another study is running in {path.parent}. Wait for it, or choose another `out`.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from error


def _parse(path: Path, number: int, line: bytes) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except ValueError:
        record = None
    if not (isinstance(record, dict) and record.keys() >= REQUIRED):
        raise InputError(f"{path}, line {number}, is not the record of a run. Delete that line to run it again.")
    if record["format"] != FORMAT:
        raise InputError(f"{path} is in format {record['format']}, and this DarkSignal reads {FORMAT}. Upgrade.")
    if record["status"] != DROPPED and not (record.keys() >= {*CONFIGURATION} and isinstance(record["method"], dict)):
        raise InputError(f"{path}, line {number}, does not describe its run. Delete that line to run it again.")
    return record
