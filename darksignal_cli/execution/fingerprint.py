"""A digest of everything that a task is given."""

import dataclasses
import hashlib
import io
import os
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from darksignal_cli.methods.method import Method


class Fingerprint(cloudpickle.Pickler):
    """Equal digests mean equal contents. A function that no module holds is digested by its code and its globals.

    `methods` are those found inside, and `words` every string and path, any of which may name a file.
    """

    def __init__(self, *contents: Any) -> None:
        stream = io.BytesIO()
        super().__init__(stream, protocol=5)
        self.methods: list[Method] = []
        self.words: set[str | Path] = set()
        self.dump(contents)
        self.digest = hashlib.sha256(stream.getbuffer()).hexdigest()

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, str | os.PathLike):
            self.words.add(value if isinstance(value, str) else Path(os.fsdecode(value)))
        elif isinstance(value, Method):
            self.methods.append(value)
        elif type(value) is np.ndarray and not value.dtype.hasobject:
            # Its pickle would also say whether it is writeable, which a fit changes.
            return f"{value.dtype.descr} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
        return None

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind.__module__.startswith("darksignal_cli.") and dataclasses.is_dataclass(kind):
            # Fields alone: what else it has cached depends on which tasks have run.
            return kind, (), [getattr(value, field.name) for field in dataclasses.fields(value)]
        return super().reducer_override(value)
