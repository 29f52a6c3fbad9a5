"""The data map: counts, weighted counts or a density contrast."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.coverage import Coverage, coverage_columns
from darksignal_cli.io.layouts.columns import DATA_COLUMNS
from darksignal_cli.io.maps import Grid, MapSet, is_whole
from darksignal_cli.io.options import ReadOptions
from darksignal_cli.io.regrid import Regrid, resized

# A patch that should hold this many galaxies, and holds none, was not observed.
GALAXIES_PER_PATCH = 100
MAX_BLANK_SHARE = 0.01
# Counts that should hold this many zeros, and hold none, have lost their empty pixels.
EXPECTED_ZEROS = 20


@dataclass(frozen=True, eq=False)
class DataMap:
    maps: MapSet
    column: str
    coverage: Array
    """On the file's pixels, and zero where the data are missing."""
    is_counts: bool
    is_whole: bool
    per_area: bool

    @classmethod
    def read(cls, maps: MapSet, column: str, coverage: Array, options: ReadOptions) -> Self:
        finite = np.isfinite(maps.columns[column])
        if not finite.any():
            raise InputError(f"{maps.name}: every value of {column} is NaN or missing.")
        values = maps.columns[column][finite & (coverage > 0)]
        if len(values) == 0:
            raise InputError(f"{maps.name} has no pixel inside the mask or coverage: they do not overlap.")
        if np.ptp(values) == 0:
            raise InputError(f"{maps.name}: {column} is {values[0]:g} in every pixel.")
        kind, covered = options.data_kind, coverage[finite & (coverage > 0)]
        if maps.pixelised and kind not in (None, "counts"):
            raise InputError(f"{maps.name} is a catalogue, which gives counts. Leave out `data_kind={kind}`.")
        whole = not maps.pixelised.weighted if maps.pixelised else is_whole(values)
        is_counts = _is_counts(maps.name, column, values, whole, kind)
        if kind == "density":
            whole, maps = False, replace(maps, columns=maps.columns | {column: maps.columns[column] * coverage})
        elif is_counts and whole and options.missing is None:
            _check_empty_pixels_are_there(maps.name, column, values, covered)
        elif is_counts and not whole and kind is None and column != "COUNTS":
            _check_follows_coverage(maps.name, column, values, covered)
        return cls(maps, column, coverage * finite, is_counts, whole, kind == "density")

    @property
    def description(self) -> str:
        if self.per_area:
            return f"{self.column} as a density, already divided by the coverage"
        if not self.is_counts:
            return f"{self.column} as a density contrast"
        weighted = "weighted counts" + ("" if self.maps.pixelised else ", since they are not whole numbers")
        return f"{self.column} as {'counts' if self.is_whole else weighted}"

    def on(self, geometry: Grid) -> Array:
        regrid, values = Regrid(self.maps.geometry, geometry), self.maps.columns[self.column]
        return (
            regrid.total(np.where(self.coverage > 0, values, 0))
            if self.is_counts
            else regrid.mean(values, self.coverage)
        )

    def with_shot_noise(self, footprint: Footprint, geometry: Grid) -> tuple[Footprint, float | None]:
        """The footprint with each pixel's shot noise, and the noise of a full one, where a catalogue gave them."""
        if self.maps.pixelised is None or self.maps.pixelised.dispersion is None:
            return footprint, None
        dispersion = Regrid(self.maps.geometry, geometry).mean(self.maps.pixelised.dispersion, self.coverage)
        typical = 1.0 if self.is_whole else float(np.average(dispersion, weights=footprint.coverage))
        density = self.on(geometry).sum() / footprint.coverage.sum()
        return replace(footprint, noise_scale=dispersion / typical), float(typical / density)

    def survey(self, footprint: Footprint, values: Array) -> Survey:
        self._check_no_blank_region(footprint, values)
        if self.is_counts:
            return Survey.from_counts(footprint, values, poisson=self.is_whole)
        return Survey(footprint, values, multiplicative=isinstance(footprint.geometry, Sphere))

    def _check_no_blank_region(self, footprint: Footprint, values: Array) -> None:
        """An empty pixel is data, but a whole empty region is sky that the file pads with a constant."""
        patches = len(values) / 16
        least_area = 0.0
        if self.is_counts and (self.is_whole or self.maps.pixelised):
            patches = min(patches, values.sum() / GALAXIES_PER_PATCH)
            # Patches come in only some sizes, and one that is much too small may be empty by chance.
            least_area = GALAXIES_PER_PATCH / 4 * footprint.coverage.sum() / values.sum()
        blocks = footprint.geometry.blocks(max(int(patches), 1))
        area = np.bincount(blocks, footprint.coverage)
        for padding in (0,) if self.is_counts else (0, -1):
            blank = (np.bincount(blocks, values != padding) == 0) & (area >= max(np.median(area) / 2, least_area))
            if (share := area[blank].sum() / area.sum()) > MAX_BLANK_SHARE:
                raise InputError(
                    f"{self.maps.name}: {self.column} is {padding} throughout regions that cover {share:.0%} of "
                    "the map, which looks like unobserved sky. Give the footprint with `mask`."
                )


def data_column(maps: MapSet, asked: str | None, option: str, regions: str) -> str:
    if maps.pixelised and asked:
        raise InputError(f"{maps.name} is a catalogue, so it takes no {option}. `object_weight` weights its objects.")
    return maps.column(asked, DATA_COLUMNS, (*coverage_columns(maps), regions, "RA", "DEC"), option)


def with_empty_pixels(maps: MapSet, column: str, mask: Coverage | None) -> MapSet:
    """`maps` on the whole of the mask, with zero counts wherever it had none."""
    if mask is None or not isinstance(mask.geometry, Sphere) or not isinstance(maps.geometry, Sphere):
        raise InputError("`missing=empty` needs HEALPix maps, and a `mask` that says which pixels were observed.")
    observed = resized(mask.geometry.subset(np.flatnonzero(mask.fraction)), maps.geometry.nside)
    geometry = replace(maps.geometry, pixels=observed.pixels)
    regrid = Regrid(maps.geometry, geometry)
    columns = {name: regrid.mean(values) for name, values in maps.columns.items()}
    if maps.coverage:
        columns[maps.coverage] = np.where(np.isnan(columns[maps.coverage]), mask.on(geometry), columns[maps.coverage])
    note = f"{maps.name}: took {np.isnan(columns[column]).sum():,} missing pixels inside the mask as empty."
    columns[column] = regrid.total(maps.columns[column])
    return replace(maps, geometry=geometry, columns=columns, notes=(*maps.notes, note))


def _check_empty_pixels_are_there(name: str, column: str, counts: Array, coverage: Array) -> None:
    expected = np.exp(-coverage * counts.sum() / coverage.sum()).sum()
    if counts.min() > 0 and expected > EXPECTED_ZEROS:
        raise InputError(
            f"{name}: {column} is never 0, though about {expected:,.0f} pixels should be empty at this density. "
            "Leaving them out biases the fit. Pass `missing=empty` with a `mask`, or `missing=unobserved` to go on."
        )


def _check_follows_coverage(name: str, column: str, values: Array, coverage: Array) -> None:
    """Counts rise in proportion to the coverage. A density does not, and must not be divided by it again."""
    if np.std(coverage) < 1e-3:
        return
    lever, relative = coverage / coverage.mean() - 1, values / values.mean() - 1
    slope = lever @ relative / (lever @ lever)
    error = np.sqrt(np.sum((lever * (relative - slope * lever)) ** 2)) / (lever @ lever)
    if slope < 0.5 and slope + 4 * error < 1:
        raise InputError(
            f"{name}: {column} does not rise with the coverage as counts do. If it is already divided by the "
            "coverage, pass `data_kind=density`; if not, `data_kind=counts`."
        )


def _is_counts(name: str, column: str, values: Array, whole: bool, kind: str | None) -> bool:
    kind = kind or {"COUNTS": "counts", "CONTRAST": "contrast"}.get(column)
    negative = np.count_nonzero(values < 0)
    if kind is None and not (whole or negative == 0):
        # A contrast averages to about zero. Anything else with negative values is not settled by its numbers.
        if abs(values.mean()) > 0.5 * values.std():
            raise InputError(
                f"{name}: {column} has {negative:,} negative values, so it is not counts, but its mean of "
                f"{values.mean():.3g} is not that of a density contrast. If it is one, pass `data_kind=contrast`."
            )
        return False
    if kind != "contrast" and negative:
        raise InputError(
            f"{name}: {column} has negative counts in {negative:,} pixels (the lowest is {values.min():g}). "
            "Mask them, or pass `data_kind=contrast` for a density contrast."
        )
    return kind != "contrast"
