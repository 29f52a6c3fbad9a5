"""A catalogue's positions, redshifts and completeness weights, under each survey's conventions."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from darksignal_cli.core.inputs import InputFile
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Flags
from darksignal_cli.io.formats.detect import chosen, file_format, only, tables_in
from darksignal_cli.io.formats.rows import TABLE_SUFFIX, Chunk, Rows, column_key
from darksignal_cli.io.layouts.healpix import is_healpix_length
from darksignal_cli.io.layouts.tables import lists_pixels
from darksignal_cli.io.maps import Source, is_whole
from darksignal_cli.io.options import ReadOptions
from darksignal_cli.io.sources import expand, listed

POSITION_COLUMNS = (
    ("RA", "DEC"),
    ("TARGET_RA", "TARGET_DEC"),
    ("COORD_RA", "COORD_DEC"),
    ("RIGHT_ASCENSION", "DECLINATION"),
    ("RA_GAL", "DEC_GAL"),
    ("RA_DEG", "DEC_DEG"),
    ("RA_ICRS", "DE_ICRS"),
    ("RAJ2000", "DEJ2000"),
    ("RAJ2000", "DECJ2000"),
    ("ALPHA_J2000", "DELTA_J2000"),
    ("ALPHAWIN_J2000", "DELTAWIN_J2000"),
)
DEGREES_IN = {"rad": 180 / np.pi, "radian": 180 / np.pi, "h": 15.0, "hour": 15.0, "hourangle": 15.0}
# No completeness weight is this large, and NumPy's fill for a masked integer is.
FILL_WEIGHT = 999_999
IMAGING_WEIGHTS = ("WEIGHT_SYS", "WEIGHT_SYSTOT")
MAP_COLUMNS = {"COUNTS", "CONTRAST", "LABEL", "FRACAREA", "FRACGOOD"}
BOSS_SUM = "WEIGHT_CP + WEIGHT_NOZ − 1"


@dataclass(frozen=True)
class Catalogue:
    rows: Rows
    position: Sequence[str]

    @classmethod
    def open(cls, source: Source | None, options: ReadOptions) -> Self | None:
        """None if the source is not a table of objects."""
        if not isinstance(source, str | PathLike):
            return None
        path, asked = Path(source), [options.position_columns] if options.position_columns else []

        def position(columns: Collection[str], stated: Sequence[str] = ()) -> Sequence[str]:
            pairs = asked or [stated, *POSITION_COLUMNS]
            return next((pair for pair in pairs if pair and all(name in columns for name in pair)), ())

        tables = tables_in(path, lambda columns: bool(position(columns))) or tables_in(path, lists_pixels)
        tables = chosen(path, tables, options.for_file("file_table", str(path))) if tables else []
        if objects := [each for each in tables if position(each.columns, _hats_position(each)) and not _is_map(each)]:
            rows = only(path, objects)
            return cls(rows, position(rows.columns, _hats_position(rows)))
        if not any(map(_is_gridded, tables)) and file_format(path) in ("text", "Parquet"):
            has = f" It has: {', '.join(tables[0].columns)}." if tables else ""
            names = " and ".join((asked or POSITION_COLUMNS)[0])
            raise InputError(f"{path} has no columns named {names} (`position_columns` names others).{has}")
        return None

    @classmethod
    def open_all(cls, sources: Source | Sequence[Source] | None, options: ReadOptions) -> list[Self]:
        """The files of one sample, in order of name. Empty for a map or an array."""
        if not all(isinstance(each, str | PathLike) for each in listed(sources)):
            return []
        opened = {str(path): cls.open(path, options) for path in expand(sources, TABLE_SUFFIX)}
        if len(opened) > 1 and (maps := [name for name, each in opened.items() if each is None]):
            raise InputError(f"Only catalogues can be joined into one sample, and {maps[0]} is not one.")
        return [each for each in opened.values() if each]

    @classmethod
    def reopen(cls, files: Sequence[InputFile], role: str, reading: Mapping[str, Any]) -> list[Self]:
        """The catalogues that `load` read as "data" or "randoms", from its `files` and `read_options`."""
        return cls.open_all([file.path for file in files if file.role == role], ReadOptions(**reading))

    @property
    def name(self) -> str:
        return str(self.rows.path)

    def redshift_column(self, options: ReadOptions, are_randoms: bool) -> str | None:
        """The column that a bin cuts on. Randoms may have none, or a placeholder that is never positive."""
        if not are_randoms:
            return options.z_column.upper()
        for name in (options.z_column.upper(), "Z"):
            if name in self.rows.columns and any(np.any(chunk[name] > 0) for chunk in self.rows.chunks([name])):
                return name
        return None

    def chunks(
        self, numbers: Collection[str], labels: Collection[str] = (), *, every_row: bool = False
    ) -> Iterator[tuple[Array, Array, Chunk]]:
        """RA and Dec in degrees, with the other columns. A row with no position is left out, or NaN in `every_row`."""
        units = (self.rows.units.get(self.rows.columns[name], "") for name in self.position)
        scales = [DEGREES_IN.get(unit.strip().lower().removesuffix("s"), 1.0) for unit in units]
        done, placed, could_be_radians = 0, False, scales == [1, 1]
        for chunk in self.rows.chunks([*self.position, *numbers], labels):
            ra, dec = (
                chunk[name] if scale == 1 else chunk[name] * scale
                for name, scale in zip(self.position, scales, strict=True)
            )
            blank = np.isnan(ra) & np.isnan(dec)
            if len(bad := np.flatnonzero(~((np.abs(ra) <= 720) & (np.abs(dec) <= 90) | blank))):
                raise InputError(
                    f"{self.name}, object {done + bad[0] + 1}: RA {ra[bad[0]]:g}, Dec {dec[bad[0]]:g} "
                    "is not a position in degrees."
                )
            could_be_radians = could_be_radians and not np.any((np.abs(ra) > 6.284) | (np.abs(dec) > 1.571))
            done, placed = done + len(ra), placed or not blank.all()
            chunk |= dict(zip(self.position, (ra, dec), strict=True))
            if blank.any() and not every_row:
                chunk = {name: values[~blank] for name, values in chunk.items()}
            yield chunk[self.position[0]], chunk[self.position[1]], chunk
        if not placed:
            raise InputError(f"{self.name} has no rows{' with a position' if done else ''}.")
        if could_be_radians:
            raise InputError(f"{self.name}: every RA is below 2π and every Dec below π/2. Give them in degrees.")


@dataclass(frozen=True)
class Completeness:
    """The weight of an object before any imaging correction: columns joined by * and /, or BOSS_SUM."""

    formula: str

    @classmethod
    def of(cls, catalogue: Catalogue, asked: str | None, are_randoms: bool) -> Self:
        columns, option = catalogue.rows.columns, "random_weight" if are_randoms else "object_weight"
        if asked is not None:
            formula = "".join(asked.split()).upper()
            if not re.fullmatch(r"[^*/]+([*/][^*/]+)*", formula):
                raise InputError(f"`{option}` takes columns joined by * and /, or none; not {asked!r}.")
            return cls("" if formula == "NONE" else formula)
        # DESI's WEIGHT includes its imaging weight, and so does that of its randoms.
        if "WEIGHT" in columns and "WEIGHT_SYS" in columns:
            return cls("WEIGHT/WEIGHT_SYS")
        # eBOSS keeps the tiling completeness in its randoms. Their other weights are drawn from galaxies elsewhere.
        if are_randoms and "COMP_BOSS" in columns:
            return cls("COMP_BOSS")
        if are_randoms and "WEIGHT_SYSTOT" in columns:
            raise InputError(
                f"{catalogue.name} has no COMP_BOSS, and eBOSS folds that completeness into its randoms' weights. "
                f"For eBOSS, pass `{option}=WEIGHT_SYSTOT*WEIGHT_CP*WEIGHT_NOZ`; for uniform randoms, `{option}=none`."
            )
        if not are_randoms and "WEIGHT_CP" in columns and "WEIGHT_NOZ" in columns:
            # BOSS hands a lost galaxy's unit weight to its neighbour; eBOSS shares it out, and multiplies.
            first = next(catalogue.rows.chunks(["WEIGHT_CP", "WEIGHT_NOZ"]), {})
            return cls(BOSS_SUM if all(map(is_whole, first.values())) else "WEIGHT_CP*WEIGHT_NOZ")
        if not are_randoms and "WEIGHT_COMP" in columns:
            return cls("WEIGHT_COMP*WEIGHT_ZFAIL" if "WEIGHT_ZFAIL" in columns else "WEIGHT_COMP")
        if "WEIGHT" in columns:
            raise InputError(
                f"{catalogue.name} does not say whether WEIGHT includes an imaging correction. "
                f"Pass `{option}=WEIGHT` if it is for completeness alone, "
                f"a formula such as WEIGHT/WEIGHT_IMAGING, or `{option}=none`."
            )
        return cls("")

    @property
    def columns(self) -> list[str]:
        if self.formula == BOSS_SUM:
            return ["WEIGHT_CP", "WEIGHT_NOZ"]
        return re.findall(r"[^*/]+", self.formula)

    def __str__(self) -> str:
        return f"weighted by {self.formula}" if self.formula else "unweighted"

    def values(self, chunk: Chunk, kept: Flags, name: str) -> Array:
        weights = np.ones(np.count_nonzero(kept))
        if self.formula == BOSS_SUM:
            weights = chunk["WEIGHT_CP"][kept] + chunk["WEIGHT_NOZ"][kept] - 1
        else:
            with np.errstate(divide="ignore", invalid="ignore"):
                for operator, column in re.findall(r"([*/]?)([^*/]+)", self.formula):
                    weights = weights / chunk[column][kept] if operator == "/" else weights * chunk[column][kept]
        if len(bad := weights[~((weights >= 0) & (weights < FILL_WEIGHT))]):
            raise InputError(f"{name}: {self.formula} is {bad[0]:g} for an object. It must be given and not negative.")
        return weights


def _hats_position(rows: Rows) -> Sequence[str]:
    return [column_key(str(rows.header.get(key, ""))) for key in ("HATS_COL_RA", "HATS_COL_DEC")]


def _is_gridded(rows: Rows) -> bool:
    return lists_pixels(rows.columns) or is_healpix_length(rows.length or 1)


def _is_map(rows: Rows) -> bool:
    """A map may list the centres of its pixels, and a catalogue the pixel of each object."""
    if rows.header.keys() & {"PIXTYPE", "ORDERING"}:
        return True
    return _is_gridded(rows) and bool(rows.columns.keys() & MAP_COLUMNS)


def in_redshift_bin(chunk: Chunk, options: ReadOptions, column: str | None = None) -> Flags:
    redshift = chunk[column or options.z_column.upper()]
    return (redshift >= options.zbins[0]) & (redshift < options.zbins[-1])
