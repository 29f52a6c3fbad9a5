"""A digest of everything that a task is given."""

import dataclasses
import hashlib
import inspect
import io
from typing import Any

import cloudpickle
import numpy as np

from darksignal_cli.methods.method import Method
from darksignal_cli.methods.source import is_installed


class Fingerprint(cloudpickle.Pickler):
    """Equal digests mean equal contents. It is `exact` if all the code inside is installed. `methods` are named."""

    def __init__(self, *contents: Any) -> None:
        super().__init__(stream := io.BytesIO(), protocol=5)
        self.methods, self.exact = set[str](), True
        self.dump(contents)
        self.digest = hashlib.sha256(stream.getvalue() + repr(sorted(self.methods)).encode()).hexdigest()

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, Fingerprint):
            self.methods, self.exact = self.methods | value.methods, self.exact and value.exact
            return value.digest
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return f"{value.dtype.descr} {value.shape} {hashlib.sha256(value.ravel().view(np.uint8).data).hexdigest()}"
        return None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Method):
            self.methods.add(f"{value.name} {value.source_digest}")
            self.exact &= value.is_installed
        elif inspect.isfunction(value) or inspect.isclass(value):
            self.exact &= is_installed(value.__module__ or "")
        if type(value).__module__.startswith("darksignal_cli.") and dataclasses.is_dataclass(type(value)):
            # Fields alone: what else it has cached depends on which tasks have run.
            return type(value), (), [getattr(value, field.name) for field in dataclasses.fields(value)]
        return super().reducer_override(value)
