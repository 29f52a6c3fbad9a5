"""Sums over the objects in each pixel, in time that follows the rows and memory that follows the footprint."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Flags, Index
from darksignal_cli.geometry.sphere import Sphere, healpix_base
from darksignal_cli.io.catalogue.objects import Catalogue, Completeness, in_redshift_bin
from darksignal_cli.io.catalogue.overlap import Sketch, check_no_shared_objects
from darksignal_cli.io.coverage import Coverage
from darksignal_cli.io.formats.rows import Chunk
from darksignal_cli.io.frames import rotated, unit_vectors
from darksignal_cli.io.layouts.tables import region_codes
from darksignal_cli.io.options import ReadOptions
from darksignal_cli.io.regrid import Regrid, matching_rows

REGION_PREFIX = "in "
# Where the pixels span no more than this many for each object, counting into all of them beats sorting.
DENSE_SPAN = 4
Terms = Callable[[Chunk, Flags, Array], dict[str, Array]]


@dataclass(frozen=True, eq=False)
class Binning:
    """The pixels that objects are counted in, and the mask that vetoes them at its own resolution."""

    nside: int
    frame: str
    mask: Coverage | None = None

    def locate(self, ra: Array, dec: Array) -> tuple[Index, Flags]:
        """Each object's pixel, and whether it counts. One with no position does not."""
        blank = np.isnan(ra)
        if blank.any():
            ra, dec = np.nan_to_num(ra), np.nan_to_num(dec)
        vectors = rotated(unit_vectors(ra, dec), "C", self.frame)
        unmasked = np.full(len(ra), self.mask is None)
        if self.mask is not None and isinstance(self.mask.geometry, Sphere):
            fine = healpix_base(self.mask.geometry.nside).vec2pix(vectors)
            objects, rows = matching_rows(fine, self.mask.geometry.pixels)
            unmasked[objects] = self.mask.fraction[rows] > 0
        return healpix_base(self.nside).vec2pix(vectors), unmasked & ~blank


@dataclass(frozen=True, eq=False)
class PixelSums:
    """`sums` has "objects", "weights" and "squares", the objects of each region, and any further terms."""

    geometry: Sphere
    sums: dict[str, Array]
    description: str
    weighted: bool
    sketches: dict[str, Sketch]
    """Of each file's positions, by its name."""

    def on(self, geometry: Sphere) -> dict[str, Array]:
        regrid = Regrid(self.geometry, geometry)
        return {key: regrid.total(values) for key, values in self.sums.items()}


def pixelise(
    catalogues: Sequence[Catalogue],
    binning: Binning,
    bins: Sequence[ReadOptions],
    are_randoms: bool = False,
    columns: Sequence[str] = (),
    terms: Terms | None = None,
) -> list[PixelSums]:
    """One pass over the files gives the sums of each of `bins`, which differ only in their redshifts.

    `terms` gives more to sum, from a chunk with `columns`, its kept rows and their completeness weights.
    """
    options = bins[0]
    redshifts = [each.redshift_column(options, are_randoms) if options.zbins else None for each in catalogues]
    if any(redshifts) and not all(redshifts):
        raise InputError(f"{catalogues[redshifts.index(None)].name} has no redshifts, and the other randoms have.")
    totals = [_Totals() for _ in (bins if any(redshifts) else [options])]
    read, blank, formulas, sketches = 0, 0, {}, {}
    for catalogue, redshift in zip(catalogues, redshifts, strict=True):
        weighting = Completeness.of(
            catalogue, options.random_weight if are_randoms else options.object_weight, are_randoms
        )
        unused = [
            name for name in catalogue.rows.columns if "WEIGHT" in name and name not in (*weighting.columns, *columns)
        ]
        formulas[f"{weighting} (not by {', '.join(unused)})" if unused else str(weighting)] = bool(weighting.formula)
        regions = [name for name in [options.region_column] if name in catalogue.rows.columns]
        numbers = [*weighting.columns, *columns, *([redshift] if redshift else [])]
        sketch = sketches[catalogue.name] = Sketch()
        for ra, dec, chunk in catalogue.chunks(numbers, regions, every_row=True):
            pixels, unmasked = binning.locate(ra, dec)
            sketch.add(ra, dec)
            read, blank = read + len(ra), blank + int(np.isnan(ra).sum())
            for total, each in zip(totals, bins, strict=False):
                kept = unmasked & in_redshift_bin(chunk, each, redshift) if redshift else unmasked
                weights = weighting.values(chunk, kept, catalogue.name)
                values = {"objects": np.ones(len(weights)), "weights": weights, "squares": weights**2}
                for name in regions:
                    values |= _region_terms(catalogue.name, chunk[name][kept])
                total.add(pixels[kept], values | (terms(chunk, kept, weights) if terms else {}))
    check_no_shared_objects(sketches)
    found = []
    for total, each in zip(totals, bins, strict=False):
        pixels, sums = total.merged()
        cuts = [f"{each.zbins[0]:g} ≤ {redshifts[0]} < {each.zbins[-1]:g}"] if redshifts[0] else []
        cuts += ["the mask"] if binning.mask else []
        if not sums["weights"].any():
            raise InputError(f"{catalogues[0].name} has no object with a weight in {' and '.join(cuts) or 'any row'}.")
        within = f" of {read:,}, in {' and '.join(cuts)}" if cuts else ""
        within += f" (and not {blank:,} rows with no position)" if blank else ""
        description = f"{sums['objects'].sum():,.0f} objects{within}, {' or '.join(formulas)}"
        geometry = Sphere(binning.nside, pixels, binning.frame)
        found.append(PixelSums(geometry, sums, description, any(formulas.values()), sketches))
    return found if any(redshifts) else found * len(bins)


def nearby_sums(geometry: Sphere, objects: Array, needed: int, values: Sequence[Array]) -> Array:
    """Each of `values`, summed over the smallest HEALPix parent of each pixel that holds `needed` objects."""
    stack, nested = np.array(values), geometry.quadtree
    found = np.repeat(stack.sum(axis=1, keepdims=True), len(objects), axis=1)
    for level in reversed(range(geometry.nside.bit_length())):
        parents = np.unique(nested >> (2 * level), return_inverse=True)[1]
        enough = np.bincount(parents, objects)[parents] >= needed
        found[:, enough] = [np.bincount(parents, row)[parents[enough]] for row in stack]
    return found


def _region_terms(name: str, labels: NDArray[Any]) -> dict[str, Any]:
    codes, names = region_codes(name, labels)
    return {REGION_PREFIX + label: codes == code for code, label in enumerate(names)}


@dataclass
class _Totals:
    parts: list[tuple[Index, dict[str, Array]]] = field(default_factory=list)

    def add(self, pixels: Index, values: dict[str, Array]) -> None:
        self.parts.append(_summed(pixels, values))
        # Merging only once the backlog matches the total keeps the whole cost linear.
        if sum(len(pixels) for pixels, _ in self.parts[1:]) >= len(self.parts[0][0]):
            self.parts = [self.merged()]

    def merged(self) -> tuple[Index, dict[str, Array]]:
        keys = dict.fromkeys(key for _, sums in self.parts for key in sums)
        joined = {key: np.concatenate([sums.get(key, np.zeros(len(p))) for p, sums in self.parts]) for key in keys}
        return _summed(np.concatenate([pixels for pixels, _ in self.parts]), joined)


def _summed(pixels: Index, values: dict[str, Array]) -> tuple[Index, dict[str, Array]]:
    if len(pixels) and np.ptp(pixels) < DENSE_SPAN * len(pixels):
        rows = pixels - pixels.min()
        filled = np.flatnonzero(np.bincount(rows))
        sums = {key: np.bincount(rows, each)[filled].astype(float) for key, each in values.items()}
        return filled + pixels.min(), sums
    occupied, rows = np.unique(pixels, return_inverse=True)
    return occupied, {key: np.bincount(rows, each, len(occupied)).astype(float) for key, each in values.items()}
