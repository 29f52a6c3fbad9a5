"""Which code made a result."""

import contextlib
import hashlib
import inspect
import json
import subprocess
import uuid
from importlib import metadata
from pathlib import Path

from darksignal_cli.methods.method import Method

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


def is_built_in(method: Method) -> bool:
    return (getattr(method.function, "__module__", None) or "").startswith("darksignal_cli.")


def code_version(method: Method) -> str:
    """DarkSignal's version, and for anyone else's corrector a digest of its file, so that an edit reruns it."""
    version = metadata.version(DISTRIBUTION)
    if is_built_in(method):
        return version
    function = inspect.unwrap(getattr(method.function, "func", method.function))
    # A function typed at a prompt has no file, so none of its earlier results can be trusted to be its own.
    with contextlib.suppress(OSError, TypeError):
        source = Path(inspect.getfile(function if inspect.isroutine(function) else type(function)))
        return f"{version}+{hashlib.sha256(source.read_bytes()).hexdigest()[:12]}"
    return f"{version}+{uuid.uuid4().hex[:12]}"
