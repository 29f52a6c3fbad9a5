"""What all the tasks of a pool share, stored so that the workers on one machine map a single copy of its arrays."""

import mmap
import os
import pickle
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Self

import cloudpickle

ALIGNMENT = 64


class SharedFile:
    """It has no name, so that no kill can leave it behind. `pieces` locate a pickle, and then each of its arrays."""

    def __init__(self, contents: Iterable[bytes | memoryview]) -> None:
        self.key, self.pieces, self.warned = uuid.uuid4().hex, list[slice](), False
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        for content in contents:
            self.file.write(bytes(-self.file.tell() % ALIGNMENT))
            self.pieces.append(slice(self.file.tell(), self.file.tell() + self.file.write(content)))
        self.size = self.file.tell()
        self.file.flush()

    @classmethod
    def of(cls, shared: Any) -> Self:
        arrays: list[pickle.PickleBuffer] = []
        packed = cloudpickle.dumps(shared, protocol=5, buffer_callback=arrays.append)
        return cls([packed, *(array.raw() for array in arrays)])

    def __reduce__(self) -> tuple[Any, ...]:
        """On another machine it becomes a file there."""
        with mmap.mmap(self.file.fileno(), 0) as mapped:
            return SharedFile, ([mapped[piece] for piece in self.pieces],)


def load_mapped(descriptor: int, pieces: list[slice]) -> Callable[[], Any]:
    """What gives a worker the object in a shared file. One that writes to an array gets its own copy of those pages."""
    mapped = memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY))
    os.close(descriptor)
    return cache(lambda: pickle.loads(mapped[pieces[0]], buffers=[mapped[piece] for piece in pieces[1:]]))
