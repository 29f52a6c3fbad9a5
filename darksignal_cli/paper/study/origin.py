"""Which code made a result."""

import contextlib
import json
import subprocess
from importlib import metadata
from pathlib import Path

from darksignal_cli.methods.method import Method
from darksignal_cli.methods.source import OWN_PACKAGE, defining_module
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
    function = method.function
    ours = defining_module(function).startswith(f"{OWN_PACKAGE}.")
    return method.is_installed and ours and "<locals>" not in function.__qualname__


def code_version(method: Method) -> str:
    """DarkSignal's version, with a digest of the user's module or package, so that an edit reruns it."""
    return "+".join(filter(None, (metadata.version(DISTRIBUTION), method.source_digest)))
