"""NumPy's .npy and .npz files. A pickle in one is read without letting it call anything.

The pickle never reaches NumPy's own constructors: given an object type and a buffer, they follow raw pointers.
"""

import math
import pickle
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.io.maps import check_map_count


def read_numpy(path: Path) -> dict[str, Any]:
    """The arrays by name, or the entries of a pickled dict. A lone array is named VALUE, and stays on disk."""
    try:
        if zipfile.is_zipfile(path):
            with np.load(path, allow_pickle=False) as archive:
                check_map_count(str(path), len(archive.files))
                return {key: np.asarray(archive[key]) for key in archive.files}
        with path.open("rb") as file:
            old = np.lib.format.read_magic(file) == (1, 0)
            dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)[2]
            if dtype.hasobject:
                return _unpickle_dict(file)
        return {"VALUE": np.load(path, mmap_mode="r", allow_pickle=False)}
    except InputError:
        raise
    except pickle.UnpicklingError as error:
        raise InputError(f"{path} was refused without being run: {error}.") from error
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is truncated, or is not a NumPy file of numbers ({error}).") from error


class _Dtype:
    def __init__(self, code: str, *_: Any) -> None:
        self.dtype = np.dtype(str(code))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    value: Any = None

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, fortran, content = state[-4:]
        if isinstance(content, list):
            self.value = content[0] if math.prod(shape) == 1 else content
        else:
            self.value = _from_buffer(content, dtype, shape, "F" if fortran else "C")


def _from_buffer(content: bytes, dtype: _Dtype, shape: Any = (), order: Any = "C") -> Any:
    return np.frombuffer(content, dtype.dtype).reshape(shape, order=order)


_STAND_INS = {
    ("numpy", "dtype"): _Dtype,
    ("numpy", "ndarray"): _Array,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.multiarray", "scalar"): lambda dtype, content: _from_buffer(content, dtype).item(),
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
    ("builtins", "set"): set,
    ("builtins", "frozenset"): frozenset,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get((module.replace("numpy._core", "numpy.core"), name))
        if stand_in is None:
            raise pickle.UnpicklingError(f"its pickle holds {module}.{name}, which is no array or builtin container")
        return stand_in


def _unpickle_dict(file: IO[bytes]) -> dict[str, Any]:
    """The dict that `numpy.save` wrapped in an object array. Anything else raises UnpicklingError."""
    try:
        content = _unwrapped(_Unpickler(file).load())
    except pickle.UnpicklingError:
        raise
    except Exception as error:
        raise pickle.UnpicklingError(f"its pickle is damaged ({type(error).__name__})") from error
    if not isinstance(content, dict):
        raise pickle.UnpicklingError("its pickle holds no dict of maps")
    return {str(key): _unwrapped(value) for key, value in content.items()}


def _unwrapped(value: Any) -> Any:
    return value.value if isinstance(value, _Array) else value
