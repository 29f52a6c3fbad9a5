"""Paths that CFITSIO takes literally. It reads brackets, parentheses and a final +N as instructions."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SPECIAL = re.compile(r"[\[\]()]|\+\d+$|\s$|://")


@contextmanager
def literal_path(path: Path) -> Iterator[str]:
    """`path`, or a plainly named link to it. A file yet to be written must have a plain name in any folder."""
    path = path.absolute()
    if not SPECIAL.search(str(path)):
        yield str(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, "link")
        link.symlink_to(path if path.exists() else path.parent)
        yield str(link if path.exists() else link / path.name)
