"""`darksignal example`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import darksignal_cli as ds


def example(*, folder: Annotated[Path, Argument(help="The new folder to write.")] = Path("example-survey")) -> None:
    """Write the tutorial's small survey, which has faults worth finding."""
    print(f"Wrote {', '.join(map(str, ds.write_example(folder)))}.")
