"""The options that name a tracer: an independent map of the same structure."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from typer import Option

from darksignal_cli.cli.groups import flag, given
from darksignal_cli.cli.read_options import InputOptions
from darksignal_cli.errors import InputError

if TYPE_CHECKING:
    from darksignal_cli.io.tracer import Tracer

BY_FILE = ("file_ordering", "file_nside", "file_frame")


@dataclass(frozen=True)
class TracerOptions:
    HEADING: ClassVar[str] = "The tracer"

    tracer: Annotated[
        Path | None, Option(metavar="FILE", help="An independent map of the same structure, such as CMB lensing.")
    ] = None
    tracer_mask: Annotated[Path | None, Option(metavar="FILE", help="Its mask, if it has no MASK column.")] = None
    tracer_column: Annotated[str | None, Option(metavar="NAME", help="The column to read from it.")] = None
    tracer_foregrounds: Annotated[
        list[str] | None, Option(metavar="NAME,…", help="Templates that may contaminate the tracer, such as dust.")
    ] = None
    tracer_filter: Annotated[
        Path | None, Option(metavar="FILE", help="Its beam or filter: text with ℓ and the share kept.")
    ] = None

    def load(self, read: InputOptions) -> "tuple[Tracer | None, InputOptions]":
        """The tracer, if one was named, and `read` without the settings that only the tracer's files use."""
        if self.tracer is None:
            if settings := given(self):
                raise InputError(f"{flag(next(iter(settings)))} needs --tracer.")
            return None, read
        from darksignal_cli.io.tracer import load_tracer

        reading = {key: value for key, value in read.settings().items() if key in ("ordering", "nside", *BY_FILE)}
        own = {name.removeprefix("tracer_"): value for name, value in given(self).items() if name != "tracer"}
        rest: dict[str, Any] = {
            option: [each for each in getattr(read, option) or () if not self._names_own_file(each)] or None
            for option in BY_FILE
        }
        return load_tracer(self.tracer, **own, **reading), replace(read, **rest)

    def _names_own_file(self, setting: str) -> bool:
        named = setting.rpartition("=")[0]
        files = [path for path in (self.tracer, self.tracer_mask) if path]
        return any(named == path.name or Path(named).absolute() == path.absolute() for path in files)


@dataclass(frozen=True)
class AuditTracerOptions(TracerOptions):
    tracer_cross_cl: Annotated[
        Path | None,
        Option(metavar="FILE", help="In place of --data, the sample's C_ℓ with the tracer: text with ℓ and C_ℓ."),
    ] = None
