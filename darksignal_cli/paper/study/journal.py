"""The record of finished runs: one line of JSON each, appended as they arrive."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from darksignal_cli.errors import InputError

FORMAT = 1
REQUIRED = {"format", "run", "status"}


@dataclass(frozen=True)
class Journal:
    """`records` holds the latest record of each run."""

    file: BinaryIO
    records: dict[str, dict[str, Any]]

    def add(self, run: str, record: dict[str, Any]) -> None:
        self.records[run] = {"format": FORMAT, "run": run, **record}
        self.file.write(json.dumps(self.records[run], allow_nan=False).encode() + b"\n")
        self.file.flush()


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    """Hold the journal for one study. The lock ends with the process, so a kill leaves none behind."""
    try:
        with path.open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            file.seek(0)
            *lines, unfinished = file.read().split(b"\n")
            records = [_parse(path, number, line) for number, line in enumerate(lines, 1) if line.strip()]
            file.truncate(file.tell() - len(unfinished))
            yield Journal(file, {record["run"]: record for record in records})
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
    return record
