"""What all the tasks of a pool share, packed so that the workers on one machine map a single copy of its arrays."""

import mmap
import os
import pickle
import tempfile
import uuid
import weakref
from typing import Any, Self

import cloudpickle

ALIGNMENT = 64


class Parcel:
    """A file with no name, so that no kill can leave it behind: the pickle's pieces, and then where each lies."""

    def __init__(self, key: str) -> None:
        self.key, self.file = key, tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    @classmethod
    def of(cls, shared: Any) -> Self:
        arrays: list[pickle.PickleBuffer] = []
        packed = cloudpickle.dumps(shared, protocol=5, buffer_callback=arrays.append)
        parcel, places = cls(uuid.uuid4().hex), []
        for piece in (packed, *(array.raw() for array in arrays)):
            parcel.file.write(bytes(-parcel.file.tell() % ALIGNMENT))
            places.append((parcel.file.tell(), parcel.file.tell() + len(piece)))
            parcel.file.write(piece)
        index = pickle.dumps(places)
        parcel.file.write(index + len(index).to_bytes(8))
        parcel.file.flush()
        return parcel

    @classmethod
    def from_bytes(cls, key: str, content: bytes) -> Self:
        parcel = cls(key)
        parcel.file.write(content)
        parcel.file.flush()
        return parcel

    def to_bytes(self) -> bytes:
        self.file.seek(0)
        return self.file.read()


def unpack(descriptor: int) -> Any:
    """The object in a parcel's file, which this closes. A worker that writes to an array gets its own pages."""
    content = memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY))
    places = pickle.loads(content[-8 - int.from_bytes(content[-8:]) : -8])
    packed, *arrays = (content[start:stop] for start, stop in places)
    shared = pickle.loads(packed, buffers=arrays)
    os.close(descriptor)
    return shared
