"""Which code made a result."""

import contextlib
import hashlib
import inspect
import json
import os
import subprocess
import sys
import uuid
from importlib import metadata
from pathlib import Path
from typing import Any

from darksignal_cli.execution.dependencies import CODE_SUFFIXES, Dependencies, Untraceable
from darksignal_cli.execution.files import file_digest
from darksignal_cli.methods.method import Method
from darksignal_cli.methods.registry import ENTRY_POINT_GROUP
from darksignal_cli.mocks.flat_world import FlatWorld

DISTRIBUTION = "darksignal-cli"


def installed_commit() -> str | None:
    """The commit that pip installed, or that of the checkout in use, with -dirty if it has been edited."""
    origin = json.loads(metadata.distribution(DISTRIBUTION).read_text("direct_url.json") or "{}")
    if not origin.get("dir_info", {}).get("editable"):
        return origin.get("vcs_info", {}).get("commit_id")
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return subprocess.check_output(command, cwd=Path(__file__).parent, stderr=subprocess.DEVNULL, text=True).strip()
    return None


def simulator_fingerprint() -> str:
    """Changes if the same seed draws another world, so that no study pairs runs on different worlds."""
    return f"{FlatWorld(size=16).draw(0).survey.values[0]:.6f}"


def is_built_in(method: Method) -> bool:
    # A wrapper that DarkSignal builds around someone's estimator is a local function.
    return _is_ours(method.function) and "<locals>" not in method.function.__qualname__


def code_version(method: Method) -> str:
    """DarkSignal's version, with a digest of any of the user's files behind the method, so that an edit reruns it."""
    version = metadata.version(DISTRIBUTION)
    files = set() if is_built_in(method) else _source_files(method)
    # An object made at a prompt has no file, so no earlier result can be trusted to be its own.
    if files or is_built_in(method):
        with contextlib.suppress(Untraceable):
            dependencies = Dependencies()
            dependencies.add_methods([method], files)
            # Other files that the code names may be its own outputs, which would rerun it every time.
            code = (path for path in dependencies.files if path.endswith(CODE_SUFFIXES) or os.access(path, os.X_OK))
            digests = sorted(str(file_digest(path)) for path in code)
            return f"{version}+{hashlib.sha256(''.join(digests).encode()).hexdigest()[:12]}" if digests else version
    return f"{version}+{uuid.uuid4().hex[:12]}"


def _is_ours(function: Any) -> bool:
    return inspect.isfunction(function) and (function.__module__ or "").startswith("darksignal_cli.")


def _source_files(method: Method) -> set[Path]:
    """The module that defines the corrector, and the one under which it was named."""
    function = inspect.unwrap(getattr(method.function, "func", method.function))
    modules = [] if _is_ours(function) else [function.__module__]
    if isinstance(name := method.corrector, str):
        registered = [entry.module for entry in metadata.entry_points(group=ENTRY_POINT_GROUP, name=name)]
        modules += registered or [name.rpartition(":" if ":" in name else ".")[0].removesuffix(".py")]
    paths = (getattr(sys.modules.get(module), "__file__", None) for module in modules)
    return {Path(path) for path in paths if path and os.path.isfile(path)}
