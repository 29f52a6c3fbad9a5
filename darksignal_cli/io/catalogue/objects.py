"""A catalogue's positions, redshifts and completeness weights, under each survey's conventions."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Flags
from darksignal_cli.io.formats.detect import open_rows
from darksignal_cli.io.formats.rows import Chunk, Rows
from darksignal_cli.io.layouts.healpix import is_healpix_length
from darksignal_cli.io.layouts.tables import PIXEL_COLUMNS
from darksignal_cli.io.maps import Source, is_whole
from darksignal_cli.io.options import ReadOptions

POSITION_COLUMNS = (("RA", "DEC"), ("TARGET_RA", "TARGET_DEC"), ("COORD_RA", "COORD_DEC"), ("RAJ2000", "DEJ2000"))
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
        pairs = [options.position_columns] if options.position_columns else POSITION_COLUMNS

        def position(columns: Collection[str]) -> Sequence[str]:
            return next((pair for pair in pairs if all(name in columns for name in pair)), ())

        wanted = f"the columns {' and '.join(pairs[0])} (`position_columns` names others)"
        rows = open_rows(Path(source), lambda columns: bool(position(columns)), wanted)
        if rows is None or _is_map(rows):
            return None
        return cls(rows, position(rows.columns))

    @property
    def name(self) -> str:
        return str(self.rows.path)

    def chunks(self, numbers: Collection[str], labels: Collection[str] = ()) -> Iterator[tuple[Array, Array, Chunk]]:
        """RA and Dec in degrees, with the other columns."""
        done, could_be_radians = 0, True
        for chunk in self.rows.chunks([*self.position, *numbers], labels):
            ra, dec = (chunk[name] for name in self.position)
            if len(bad := np.flatnonzero(~((np.abs(ra) <= 720) & (np.abs(dec) <= 90)))):
                raise InputError(
                    f"{self.name}, object {done + bad[0] + 1}: RA {ra[bad[0]]:g}, Dec {dec[bad[0]]:g} "
                    "is not a position in degrees."
                )
            could_be_radians = could_be_radians and bool(np.all((np.abs(ra) < 6.284) & (np.abs(dec) < 1.571)))
            done += len(ra)
            yield ra, dec, chunk
        if done == 0:
            raise InputError(f"{self.name} has no rows.")
        if could_be_radians:
            raise InputError(f"{self.name}: every RA is below 2π and every Dec below π/2. Give them in degrees.")


@dataclass(frozen=True)
class Completeness:
    """The weight of an object before any imaging correction: columns joined by * and /, or BOSS_SUM."""

    formula: str

    @classmethod
    def of(cls, catalogue: Catalogue, asked: str | None, are_randoms: bool) -> Self:
        columns, option = catalogue.rows.columns, "`random_weight`" if are_randoms else "`object_weight`"
        if asked is not None:
            formula = "".join(asked.split()).upper()
            if not re.fullmatch(r"[^*/]+([*/][^*/]+)*", formula):
                raise InputError(f"{option} takes columns joined by * and /, or none; not {asked!r}.")
            return cls("" if formula == "NONE" else formula)
        # DESI's WEIGHT includes its imaging weight, and so does that of its randoms.
        if "WEIGHT" in columns and "WEIGHT_SYS" in columns:
            return cls("WEIGHT/WEIGHT_SYS")
        if not are_randoms and "WEIGHT_CP" in columns and "WEIGHT_NOZ" in columns:
            # BOSS hands a lost galaxy's unit weight to its neighbour; eBOSS shares it out, and multiplies.
            first = next(catalogue.rows.chunks(["WEIGHT_CP", "WEIGHT_NOZ"]), {})
            return cls(BOSS_SUM if all(map(is_whole, first.values())) else "WEIGHT_CP*WEIGHT_NOZ")
        if not are_randoms and "WEIGHT_COMP" in columns:
            return cls("WEIGHT_COMP*WEIGHT_ZFAIL" if "WEIGHT_ZFAIL" in columns else "WEIGHT_COMP")
        if "WEIGHT" in columns:
            raise InputError(
                f"{catalogue.name} does not say whether WEIGHT includes an imaging correction. Pass {option} WEIGHT "
                f"if it is for completeness alone, a formula such as WEIGHT/WEIGHT_IMAGING, or {option} none."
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
        if len(bad := weights[~(np.isfinite(weights) & (weights >= 0))]):
            raise InputError(f"{name}: {self.formula} is {bad[0]:g} for an object. It must be finite and not negative.")
        return weights


def _is_map(rows: Rows) -> bool:
    """A map may list the centres of its pixels, and a catalogue the pixel of each object."""
    if rows.header.keys() & {"PIXTYPE", "ORDERING"}:
        return True
    gridded = bool(rows.columns.keys() & PIXEL_COLUMNS) or is_healpix_length(rows.header.get("NAXIS2", 1))
    return rows.format == "FITS" and gridded and bool(rows.columns.keys() & MAP_COLUMNS)


def in_redshift_bin(chunk: Chunk, options: ReadOptions) -> Flags:
    redshift = chunk[options.z_column.upper()]
    return (redshift >= options.zbins[0]) & (redshift < options.zbins[-1])
