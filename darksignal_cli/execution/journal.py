"""One checkpoint file: a header, and then records that each carry their own length and checksum."""

import fcntl
import hashlib
import os
import pickle
import stat
import time
from pathlib import Path
from typing import Any

import cloudpickle

FORMAT = 1
# A run that was just killed takes a moment to let go.
LOCK_SECONDS = 3.0
LENGTH_BYTES, CHECKSUM_BYTES = 8, 32


class Journal:
    """Raises OSError unless the file is this user's alone, because loading a pickle can run any code."""

    def __init__(self, path: Path) -> None:
        self.path, self._header = path, f"DarkSignal checkpoint {FORMAT} {path.stem}\n".encode()
        self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600), "r+b", 0)
        try:
            status = os.fstat(self._file.fileno())
            if status.st_uid != os.getuid() or status.st_mode & 0o022 or not stat.S_ISREG(status.st_mode):
                raise PermissionError(f"another user could have written {path}")
            self._lock()
        except BaseException:
            self._file.close()
            raise

    def read(self) -> tuple[list[Any], bool]:
        """The sound records, and whether anything else followed them, which is cut off."""
        self._file.seek(0)
        content, records = memoryview(self._file.readall()), []
        sound = len(self._header) if content[: len(self._header)] == self._header else 0
        while 0 < sound < len(content):
            start = sound + LENGTH_BYTES + CHECKSUM_BYTES
            payload = content[start : start + int.from_bytes(content[sound : sound + LENGTH_BYTES])]
            if hashlib.sha256(payload).digest() != content[sound + LENGTH_BYTES : start]:
                break
            records.append(pickle.loads(payload))
            sound = start + len(payload)
        self._file.truncate(sound)
        return records, sound < len(content)

    def append(self, record: Any) -> None:
        payload = cloudpickle.dumps(record)
        header = b"" if os.fstat(self._file.fileno()).st_size else self._header
        self._file.write(header + len(payload).to_bytes(LENGTH_BYTES) + hashlib.sha256(payload).digest() + payload)

    def clear(self) -> None:
        self._file.truncate(0)

    def close(self) -> None:
        with self._file:
            if not os.fstat(self._file.fileno()).st_size:
                self.path.unlink(missing_ok=True)

    def _lock(self) -> None:
        deadline = time.monotonic() + LOCK_SECONDS
        while True:
            try:
                return fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
