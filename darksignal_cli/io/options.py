"""What the user says about files that do not say it themselves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from numpy.typing import ArrayLike

from darksignal_cli.errors import InputError

CHOICES = {
    "ordering": ("ring", "nested"),
    "data_kind": ("counts", "density", "contrast"),
    "kind": ("weight", "selection"),
    "missing": ("empty", "unobserved"),
}
FOR_CATALOGUES = ("zbins", "object_weight", "random_weight", "position_columns")
OTHER_LONGITUDES = ("L", "GLON", "GAL_L", "L_GAL", "ELON", "ECL_LON")
BY_FILE = ("file_ordering", "file_nside", "file_frame", "file_table")


@dataclass(frozen=True)
class ReadOptions:
    column: str | None = None
    """The column of the main file: the weights if there are any, else the data."""
    data_column: str | None = None
    coverage_column: str | None = None
    ordering: Literal["ring", "nested"] | None = None
    nside: int | None = None
    """The Nside of a partial map that states none, and of a catalogue's pixels. Finer maps are degraded to it."""
    data_kind: Literal["counts", "density", "contrast"] | None = None
    kind: Literal["weight", "selection"] | None = None
    missing: Literal["empty", "unobserved"] | None = None
    """What a pixel is that the mask covers and a map of counts leaves out."""
    pixels: ArrayLike | None = None
    """The HEALPix pixel of each element, for arrays that cover part of the sky."""
    use_templates: Sequence[str] = ()
    exclude_templates: Sequence[str] = ()
    every_template: bool = False
    """Keep constant and duplicate templates too, for a model that was fitted elsewhere."""
    depth_magnitudes: bool = False
    file_ordering: Mapping[str, str] = field(default_factory=dict)
    """By file name, folder or glob, as are the next three."""
    file_nside: Mapping[str, int | str] = field(default_factory=dict)
    file_frame: Mapping[str, str] = field(default_factory=dict)
    file_table: Mapping[str, str] = field(default_factory=dict)
    """The FITS extension or HDF5 group to read, where a file holds several."""
    position_columns: Sequence[str] = ()
    z_column: str = "Z"
    zbins: Sequence[float] = ()
    """The edges of redshift bins, each of which includes its lower edge."""
    bin_columns: Sequence[str] = ()
    """Columns of a map that each hold one bin."""
    object_weight: str | None = None
    """Completeness columns joined by * and /, or "none". The default follows the survey's conventions."""
    random_weight: str | None = None
    regions: str | Path | None = None
    """A column, a map of labels, "desi", "desi-qso" or "caps"."""

    def __post_init__(self) -> None:
        for name, allowed in CHOICES.items():
            if getattr(self, name) not in (None, *allowed):
                raise InputError(f"`{name}` must be {' or '.join(allowed)}, not {getattr(self, name)!r}.")
        for name in ("use_templates", "exclude_templates", "position_columns", "bin_columns"):
            object.__setattr__(self, name, _names(getattr(self, name)))
        if len(self.position_columns) not in (0, 2):
            raise InputError("`position_columns` takes two names: RA,DEC.")
        if self.position_columns and self.position_columns[0] in OTHER_LONGITUDES:
            raise InputError(f"`position_columns` takes equatorial positions, which {self.position_columns[0]} is not.")
        object.__setattr__(self, "zbins", _edges(self.zbins))

    @property
    def region_column(self) -> str:
        return str(self.regions or "").upper()

    @property
    def label_columns(self) -> tuple[str, ...]:
        """The columns of a map that may hold names of regions."""
        return ("REGION", "PHOTSYS", self.region_column)

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults, for the record."""
        defaults = vars(ReadOptions())
        return {name: value for name, value in vars(self).items() if name != "pixels" and value != defaults[name]}

    def for_file(self, option: str, name: str) -> Any:
        """What one of the BY_FILE options says of the file `name`, if anything."""
        said = {str(value).lower() for key, value in getattr(self, option).items() if _names_file(key, name)}
        if len(said) > 1:
            raise InputError(f"`{option}` gives {name} both {' and '.join(sorted(said))}.")
        return next(iter(said), None)

    def check_files_exist(self, maps: Sequence[str], catalogues: Sequence[str]) -> None:
        for option in BY_FILE:
            names = [*maps, *catalogues] if option == "file_table" else maps
            for key in getattr(self, option):
                if not any(_names_file(key, name) for name in names):
                    raise InputError(f"`{option}` names {key}, which is none of the files that it applies to.")


def _names(given: str | Sequence[str]) -> tuple[str, ...]:
    joined = given if isinstance(given, str) else ",".join(given)
    return tuple(name.strip().upper() for name in joined.split(",") if name.strip())


def _edges(given: str | Sequence[float]) -> tuple[float, ...]:
    try:
        edges = tuple(map(float, given.split(",") if isinstance(given, str) else given))
        if len(edges) != 1 and all(low < high for low, high in pairwise(edges)):
            return edges
    except (TypeError, ValueError):
        pass
    raise InputError(f"`zbins` takes two or more ascending redshifts, such as 0.4,0.6,0.8; not {given!r}.")


def _names_file(key: str, name: str) -> bool:
    path, wanted = Path(name).absolute(), Path(key).absolute()
    return wanted in (path, path.parent) or fnmatchcase(path.name, str(key)) or fnmatchcase(str(path), str(wanted))
