"""Where `reproduce` keeps its suites until it ends, so that a stopped run need not simulate them again."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from darksignal_cli import InputError
from darksignal_tau.settings import Simulation

LIBRARIES = ("darksignal-cli", "numpy", "scipy", "astropy", "tools21cm")


@contextmanager
def workspace(home: Path | None, simulation: Simulation, seed: int, keep: bool, fresh: bool) -> Iterator[Path]:
    """A folder in `home`, named by all that decides a suite, this package's code included.

    It is deleted when the block succeeds. If the block fails, it stays where `keep` is set and it holds a suite.
    """
    if not keep or home is None:
        with TemporaryDirectory(dir=home, prefix=".tau-") as temporary:
            yield Path(temporary)
        return
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    key = repr([simulation, seed, sources, *map(metadata.version, LIBRARIES)])
    folder = home.absolute() / f"tau-unfinished-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / "lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run with these options is using {folder}. Wait for it to end.") from None
    except OSError as error:
        raise InputError(f"The suites cannot be kept in {folder}: {error.strerror}.") from None
    finished = False
    try:
        with lock:
            # A killed run leaves the suite that it was writing in a hidden folder.
            for stale in folder.glob("*/" if fresh else ".*/"):
                shutil.rmtree(stale)
            yield folder
            finished = True
    finally:
        if finished or not any(folder.glob("*/suite.json")):
            shutil.rmtree(folder, ignore_errors=True)
