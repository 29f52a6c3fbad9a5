"""The outputs of finished tasks, in an SQLite database that one run holds at a time."""

import os
import pickle
import sqlite3
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle

# A run that was just killed takes a moment to let go.
LOCK_SECONDS = 3.0
SETUP = """
PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = OFF; BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS outputs (stage TEXT, number INTEGER, output BLOB, PRIMARY KEY (stage, number)); COMMIT;
"""


class ResultStore:
    """Raises PermissionError unless the folder is this user's alone, because loading a pickle can run any code."""

    def __init__(self, folder: Path) -> None:
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        if folder.lstat().st_uid != os.getuid() or folder.lstat().st_mode & 0o077:
            raise PermissionError(f"another user could have written {folder}")
        self.folder, self.reused, self.superseded = folder, False, False
        self.database = sqlite3.connect(folder / "outputs.sqlite", LOCK_SECONDS, isolation_level=None)
        try:
            self.database.executescript(SETUP)
        except sqlite3.DatabaseError as error:
            raise OSError(f"{folder} is held by another run, or damaged ({error})") from error

    def read(self, stage: str) -> dict[int, Any]:
        """A damaged output is left out, so its task runs again."""
        outputs = {}
        for number, output in self.database.execute("SELECT number, output FROM outputs WHERE stage = ?", [stage]):
            with suppress(zlib.error):
                outputs[number] = pickle.loads(zlib.decompress(output))
        return {} if self.superseded else outputs

    def add(self, stage: str, number: int, output: Any) -> None:
        """A `superseded` run's outputs stay until now, so that a restart by mistake can be undone."""
        if self.superseded:
            self.database.execute("DELETE FROM outputs")
            self.superseded = False
        # At level 0, zlib only adds its checksum.
        packed = zlib.compress(cloudpickle.dumps(output), 0)
        self.database.execute("REPLACE INTO outputs VALUES (?, ?, ?)", [stage, number, packed])
