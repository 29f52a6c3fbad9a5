"""Moving values between the pixels of two maps, without ever building a full-sky array."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.geometry.sphere import Sphere, healpix_base
from darksignal_cli.io.layouts.healpix import FRAME_NAMES
from darksignal_cli.io.maps import Grid, MapSet


def check_same_grid(first: MapSet, other: MapSet) -> None:
    if _image_shape(first) != _image_shape(other):
        raise InputError(f"{first.name} ({first.layout}) and {other.name} ({other.layout}) are on different grids.")


def can_overlay(first: MapSet, other: MapSet) -> bool:
    return _image_shape(first) == _image_shape(other) and len({first.frame, other.frame} - {None}) < 2


def same_pixels(first: Grid, other: Grid) -> bool:
    return grid_nside(first) == grid_nside(other) and np.array_equal(first.pixels, other.pixels)


def grid_nside(geometry: Grid) -> int:
    """Zero for a flat grid."""
    return geometry.nside if isinstance(geometry, Sphere) else 0


def side_by_side(name: str, parts: Sequence[MapSet]) -> MapSet:
    """The columns of several maps of one Nside, on all of their pixels."""
    if len(parts) == 1:
        return parts[0]
    frame, names = check_compatible(parts), [column for part in parts for column in part.columns]
    if len({grid_nside(part.geometry) for part in parts}) > 1 or len(set(names)) < len(names):
        raise InputError(
            f"{name} holds maps that differ in Nside or share a name. Choose among "
            f"{', '.join(str(part.header.get('EXTNAME')) for part in parts)} with `file_table={Path(name).name}=NAME`."
        )
    assert isinstance(parts[0].geometry, Sphere)
    geometry = Sphere(parts[0].geometry.nside, union(*(part.geometry.pixels for part in parts)), frame)
    columns: dict[str, Array] = {}
    for part in parts:
        regrid = Regrid(part.geometry, geometry)
        columns |= {column: regrid.mean(values) for column, values in part.columns.items()}
    units = {column: unit for part in parts for column, unit in part.units.items()}
    notes = tuple(note for part in parts for note in part.notes)
    return replace(parts[0], name=name, geometry=geometry, columns=columns, units=units, notes=notes)


def check_compatible(maps: Sequence[MapSet]) -> str | None:
    """Refuse maps that cannot be overlaid, and return the frame that they share."""
    for other in maps[1:]:
        check_same_grid(maps[0], other)
    frames = {each.frame: each.name for each in maps if each.frame}
    if len(frames) > 1:
        found = ", and ".join(f"{name} is {FRAME_NAMES[frame]}" for frame, name in frames.items())
        raise InputError(
            f"The maps are in different frames: {found}. Only templates are rotated, since resampling "
            "would blur counts, weights or a mask. Make these in one frame."
        )
    return next(iter(frames), None)


def resized(geometry: Sphere, nside: int) -> Sphere:
    """The pixels at `nside` that overlap those of `geometry`."""
    if nside == geometry.nside:
        return geometry
    if nside < geometry.nside:
        return replace(geometry, nside=nside, pixels=union(_parents(geometry, nside)))
    return replace(geometry, nside=nside, pixels=np.sort(sub_pixels(geometry, nside).ravel()))


def sub_pixels(geometry: Sphere, nside: int) -> Index:
    """One row for each pixel, of the RING pixels that it holds at the finer `nside`."""
    children = (nside // geometry.nside) ** 2
    nested = healpix_base(geometry.nside).ring2nest(geometry.pixels)
    return healpix_base(nside).nest2ring(nested[:, None] * children + np.arange(children))


class Regrid:
    """Pairs each source pixel with the target pixel that holds it, or the reverse if the source is coarser."""

    def __init__(self, source: Grid, target: Grid) -> None:
        self.size = len(target.pixels)
        self.children = 1
        self.source_rows: Index
        self.target_rows: Index
        sources, targets = source.pixels, target.pixels
        if isinstance(source, Sphere) and isinstance(target, Sphere):
            self.children = max(source.nside // target.nside, 1) ** 2
            sources, targets = _parents(source, target.nside), _parents(target, source.nside)
        if same_pixels(source, target):
            self.source_rows = self.target_rows = np.arange(self.size)
        elif self.children > 1:
            self.source_rows, self.target_rows = matching_rows(sources, targets)
        else:
            self.target_rows, self.source_rows = matching_rows(targets, sources)

    def total(self, values: Array) -> Array:
        """For counts: the sum over sub-pixels, where a missing one adds nothing."""
        picked = values[self.source_rows]
        return np.bincount(self.target_rows, np.where(np.isfinite(picked), picked, 0.0), self.size).astype(float)

    def fraction(self, coverage: Array) -> Array:
        """For coverage: the mean over all sub-pixels, observed or not."""
        return self.total(coverage) / self.children

    def mean(self, values: Array, coverage: Array | None = None) -> Array:
        """For templates: the coverage-weighted mean over observed sub-pixels, or NaN if there is none."""
        if self.children == 1:
            means = np.full(self.size, np.nan)
            means[self.target_rows] = values[self.source_rows]
            return np.where(np.isinf(means), np.nan, means)
        observed = np.isfinite(values) * (1.0 if coverage is None else coverage)
        with np.errstate(invalid="ignore"):
            return self.total(values * observed) / self.total(observed)


def _parents(geometry: Sphere, nside: int) -> Index:
    if nside >= geometry.nside:
        return geometry.pixels
    nested = healpix_base(geometry.nside).ring2nest(geometry.pixels)
    return healpix_base(nside).nest2ring(nested // (geometry.nside // nside) ** 2)


def union(*numbers: Index) -> Index:
    """Ascending and distinct. NumPy's own hashes them, which for millions of pixels is ten times slower than a sort."""
    ascending = np.sort(np.concatenate(numbers))
    return np.delete(ascending, np.flatnonzero(ascending[1:] == ascending[:-1]))


def matching_rows(wanted: Index, ascending: Index) -> tuple[Index, Index]:
    """The rows of `wanted` that occur in `ascending`, and where."""
    found = np.minimum(np.searchsorted(ascending, wanted), len(ascending) - 1)
    rows = np.flatnonzero(ascending[found] == wanted)
    return rows, found[rows]


def _image_shape(maps: MapSet) -> tuple[int, int] | None:
    return maps.geometry.shape if isinstance(maps.geometry, Flat) else None
