"""The options that name input files and say how to read them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import darksignal_cli as ds
from darksignal_cli.cli.groups import flag, given
from darksignal_cli.errors import InputError

Data = Annotated[
    Path | None,
    Argument(
        metavar="[DATA]",
        help="Counts, a density contrast, or a file from simulate. Without it, a simulated flat world.",
    ),
]


@dataclass(frozen=True)
class ReadOptions:
    templates: Annotated[list[Path] | None, Option(metavar="FILE", help="Template maps. Repeatable.")] = None
    mask: Annotated[Path | None, Option(metavar="FILE", help="0 where masked; else 1, or the covered fraction.")] = None
    column: Annotated[str | None, Option(metavar="NAME", help="The column to read from the main file.")] = None
    ordering: Annotated[
        Literal["ring", "nested"] | None, Option(case_sensitive=False, help="For HEALPix files that state none.")
    ] = None
    nside: Annotated[
        int | None, Option(metavar="N", help="For partial maps that state none. Finer maps are degraded to it.")
    ] = None
    data_kind: Annotated[
        Literal["counts", "contrast"] | None, Option(help="What the data are, where their values do not show it.")
    ] = None

    def load(self, data: Path | None, **more: Any) -> "ds.Inputs | None":
        """The user's maps, or None where they gave no file."""
        settings = given(self) | {name: value for name, value in more.items() if value is not None}
        if data is not None or self.templates or "weights" in settings:
            return ds.load(data, **settings)
        if settings:
            raise InputError(f"{flag(next(iter(settings)))} needs maps to apply to: give DATA or --templates.")
        return None
