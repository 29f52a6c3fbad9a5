"""The positions and redshifts in the catalogues behind a survey's maps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Flags, Index
from darksignal_cli.geometry.sphere import Sphere, healpix_base
from darksignal_cli.io.catalogue.objects import Catalogue, Completeness
from darksignal_cli.io.frames import rotated, unit_vectors
from darksignal_cli.io.options import ReadOptions

MAX_REDSHIFT = 10.0
# A galaxy is stranded if no random is in or beside its pixel of 1.8°. Randoms cut to interior pixels strand very few.
REACH_NSIDE = 32
MAX_STRANDED = 0.03


@dataclass(frozen=True, eq=False)
class Galaxies:
    """`directions` are unit vectors in the maps' frame, with axes (object, component). `weights` are completeness."""

    directions: Array
    redshifts: Array
    weights: Array

    @classmethod
    def read(cls, catalogues: Sequence[Catalogue], options: ReadOptions, frame: str | None) -> Self:
        """Those with a usable redshift, inside `options.zbins` if there are any."""
        column, chunks, rows, usable = options.z_column.upper(), [], 0, 0
        low, high = (options.zbins[0], options.zbins[-1]) if options.zbins else (0, MAX_REDSHIFT)
        for catalogue in catalogues:
            if column not in catalogue.rows.columns:
                raise InputError(
                    f"P(k) needs redshifts, and {catalogue.name} has no column {column}. "
                    f"It has: {', '.join(catalogue.rows.columns)}. Name the redshift with `z_column`."
                )
            weighting = Completeness.of(catalogue, options.object_weight, False)
            for ra, dec, chunk in catalogue.chunks([column, *weighting.columns]):
                z = chunk[column]
                valid = (z > 0) & (z < MAX_REDSHIFT)
                kept, rows, usable = valid & (z >= low) & (z < high), rows + len(z), usable + int(valid.sum())
                vectors = rotated(unit_vectors(ra[kept], dec[kept]), "C", frame)
                chunks.append((vectors, z[kept], weighting.values(chunk, kept, catalogue.name)))
        galaxies = cls(*map(np.concatenate, zip(*chunks, strict=True)))
        if usable < rows / 2 and not options.zbins:
            raise InputError(
                f"P(k) needs redshifts, and {column} is from 0 to {MAX_REDSHIFT:g} for only {usable:,} of the "
                f"{rows:,} objects in {catalogues[0].name}. Choose those to use with `zbins`, or another `z_column`."
            )
        if not galaxies.weights.any():
            raise InputError(f"{catalogues[0].name} has no object with {low:g} ≤ {column} < {high:g}.")
        return galaxies

    def subset(self, index: Index | Flags) -> Self:
        return type(self)(self.directions[index], self.redshifts[index], self.weights[index])


def read_mock(path: Path, options: ReadOptions, frame: str | None) -> Galaxies:
    """A formula for the data's completeness applies to a mock only if the mock has its columns."""
    if (catalogue := Catalogue.open(path, options)) is None:
        raise InputError(f"For P(k), `own_mocks` must be catalogues with positions and redshifts, and {path} is not.")
    if options.object_weight is not None:
        columns = Completeness.of(catalogue, options.object_weight, False).columns
        options = options if catalogue.rows.columns.keys() >= set(columns) else replace(options, object_weight=None)
    return Galaxies.read([catalogue], options, frame)


def check_randoms_cover(
    galaxies: Galaxies, geometry: Sphere, randoms: Sequence[Catalogue], options: ReadOptions
) -> None:
    """In angle, and in redshift if they have any. A mask or the templates may also have cut the footprint."""
    if not randoms:
        return
    names = ", ".join(catalogue.name for catalogue in randoms)
    if _stranded(galaxies, _occupied(geometry.positions)) > MAX_STRANDED:
        pixels = [
            _occupied(rotated(unit_vectors(ra, dec), "C", geometry.frame))
            for catalogue in randoms
            for ra, dec, _ in catalogue.chunks([])
        ]
        if (share := _stranded(galaxies, np.concatenate(pixels))) > MAX_STRANDED:
            raise InputError(
                f"The randoms ({names}) do not cover the catalogue: {share:.0%} of its objects are degrees away from "
                "any. Give `randoms` for the whole sample, or cut the catalogue to them."
            )
    columns = [column for each in randoms if (column := each.redshift_column(options, are_randoms=True))]
    if len(columns) < len(randoms):
        return
    needed, low, high = np.quantile(galaxies.redshifts, [MAX_STRANDED, 1 - MAX_STRANDED]), np.inf, -np.inf
    for catalogue, column in zip(randoms, columns, strict=True):
        for *_, chunk in catalogue.chunks([column]):
            low, high = np.fmin.reduce(chunk[column], initial=low), np.fmax.reduce(chunk[column], initial=high)
            if low <= needed[0] and high >= needed[1]:
                return
    # A constant column holds no redshifts.
    if low < high:
        raise InputError(
            f"The randoms ({names}) do not cover the catalogue: their {column} is from {low:.3g} to {high:.3g}, and "
            f"most of its objects' from {needed[0]:.3g} to {needed[1]:.3g}. Choose the redshifts with `zbins`."
        )


def _occupied(vectors: Array) -> Index:
    return np.unique(healpix_base(REACH_NSIDE).vec2pix(vectors))


def _stranded(galaxies: Galaxies, occupied: Index) -> float:
    base = healpix_base(REACH_NSIDE)
    near = np.append(occupied, base.neighbors(occupied))
    return float(np.mean(~np.isin(base.vec2pix(galaxies.directions), near)))
