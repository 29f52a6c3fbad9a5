"""The options that name input files and say how to read them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from typer import Argument, Option

import darksignal_cli as ds
from darksignal_cli.cli.groups import flag, given
from darksignal_cli.errors import InputError

Data = Annotated[
    Path | None,
    Argument(
        metavar="[DATA]",
        help="Counts, a density contrast, a catalogue (several as A,B or a quoted glob), or a file from simulate. "
        "Without it, a simulated flat world.",
    ),
]


def _fits_name(path: Path | None) -> Path | None:
    from darksignal_cli.io.write.atomic import check_fits_name

    if path is not None:
        check_fits_name(path)
    return path


FitsOut = Annotated[Path, Option(metavar="FILE", help="The FITS file to write.", callback=_fits_name)]


@dataclass(frozen=True)
class FileOptions:
    """How one file is read."""

    HEADING: ClassVar[str] = "Reading files"

    column: Annotated[str | None, Option(metavar="NAME", help="The column to read from the main file.")] = None
    ordering: Annotated[
        Literal["ring", "nested"] | None, Option(case_sensitive=False, help="For HEALPix files that state none.")
    ] = None
    nside: Annotated[
        int | None,
        Option(metavar="N", help="For catalogues, and partial maps that state none. Finer maps are degraded to it."),
    ] = None
    coverage_column: Annotated[
        str | None, Option(metavar="NAME", help="The observed fraction of each pixel. Default: FRACAREA.")
    ] = None
    position_columns: Annotated[
        str | None, Option(metavar="RA,DEC", help="A catalogue's position columns, in degrees.")
    ] = None
    file_table: Annotated[
        list[str] | None, Option(metavar="FILE=NAME", help="The FITS extension or HDF5 group, if a file has several.")
    ] = None
    object_weight: Annotated[
        str | None,
        Option(metavar="FORMULA", help="A catalogue's completeness weight: columns joined by * and /, or none."),
    ] = None

    def settings(self, **more: Any) -> dict[str, Any]:
        """The keywords for `load`."""
        settings = given(self) | {name: value for name, value in more.items() if value is not None}
        return settings | {name: _by_file(name, value) for name, value in settings.items() if name.startswith("file_")}


@dataclass(frozen=True)
class InputOptions(FileOptions):
    """The templates, mask and randoms, and how all the files are read."""

    HEADING: ClassVar[str] = "Inputs"

    templates: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Template maps: a file, a folder or a glob. Repeatable.")
    ] = None
    use_templates: Annotated[
        list[str] | None, Option(metavar="NAME,…", help="Use only these templates. * matches any text.")
    ] = None
    exclude_templates: Annotated[list[str] | None, Option(metavar="NAME,…", help="Leave these templates out.")] = None
    depth_magnitudes: Annotated[
        bool | None, Option("--depth-magnitudes", help="Turn DESI's PSFDEPTH_* and GALDEPTH_* into magnitudes.")
    ] = None
    mask: Annotated[Path | None, Option(metavar="FILE", help="0 where masked; else 1, or the covered fraction.")] = None
    randoms: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A catalogue's randoms: a file, folder or glob. Repeatable.")
    ] = None
    random_weight: Annotated[str | None, Option(metavar="FORMULA", help="As --object-weight, for the randoms.")] = None
    zbins: Annotated[str | None, Option(metavar="Z,Z,…", help="The edges of a catalogue's redshift bins.")] = None
    z_column: Annotated[str | None, Option(metavar="NAME", help="Its redshift column. Default: Z.")] = None
    data_kind: Annotated[
        Literal["counts", "density", "contrast"] | None,
        Option(help="What the data are, where their values do not show it."),
    ] = None
    missing: Annotated[
        Literal["empty", "unobserved"] | None, Option(help="What the pixels are that a map of counts leaves out.")
    ] = None
    file_ordering: Annotated[
        list[str] | None, Option(metavar="FILE=ring|nested", help="The ordering of one file, folder or glob.")
    ] = None
    file_nside: Annotated[list[str] | None, Option(metavar="FILE=N", help="Its Nside.")] = None
    file_frame: Annotated[
        list[str] | None, Option(metavar="FILE=FRAME", help="Its frame: equatorial, galactic or ecliptic.")
    ] = None

    def load(self, data: Path | list[Path] | None, **more: Any) -> "ds.Inputs | None":
        """The user's maps, or None where they gave no file."""
        return self._read(ds.load, data, more)

    def load_bins(self, data: Path | list[Path] | None, **more: Any) -> "dict[str, ds.Inputs]":
        return self._read(ds.load_bins, data, more) or {}

    def _read(self, load: Callable[..., Any], data: Path | list[Path] | None, more: dict[str, Any]) -> Any:
        settings = self.settings(**more)
        if data is not None or self.templates or "weights" in settings:
            return load(data, **settings)
        if settings:
            raise InputError(f"{flag(next(iter(settings)))} needs maps to apply to: give DATA or --templates.")
        return None


def _by_file(option: str, settings: list[str]) -> dict[str, str]:
    for setting in settings:
        if not all(setting.rpartition("=")):
            raise InputError(f"{flag(option)} takes FILE=VALUE, not {setting!r}.")
    return dict(setting.rpartition("=")[::2] for setting in settings)
