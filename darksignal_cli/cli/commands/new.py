"""`darksignal new`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument


def new(
    *,
    starter: Annotated[
        Literal["corrector", "config", "github", "gitlab", "regressis", "sysnet"], Argument(help="What to write.")
    ],
    path: Annotated[
        Path | None, Argument(help="Where: a corrector's folder also names it. Default: the usual place.")
    ] = None,
) -> None:
    """Write a starter: a corrector package, an audit.toml, a CI job, or an adapter for regressis or SYSNet."""
    from darksignal_cli.cli.starters import write_starter

    print(write_starter(starter, path))
