"""Whether two catalogues hold the same objects, judged from a small sample of each that is chosen by position.

A sketch keeps the lowest hashes of its positions. An object that two files share has the same hash in both, so
below the lower of their two cut-offs the sketches overlap as the files do (the MinHash of Broder 1997).
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.io.regrid import union

SKETCH_SIZE = 1 << 14
# Cells of 0.36″: a copy in float32 or in rounded text mostly keeps its cell, and unrelated objects rarely share one.
CELLS_PER_DEGREE = 10_000
# By chance, 45,000 randoms to a square degree meet 0.05% of the galaxies.
MAX_SHARED = 0.1
MIN_MATCHES = 5
# 2⁶⁴ over the golden ratio: its multiples spread neighbouring cells evenly.
MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass
class Sketch:
    hashes: Index = field(default_factory=lambda: np.empty(0, np.uint64))

    @property
    def cut_off(self) -> np.uint64:
        return np.uint64(self.hashes[-1] if len(self.hashes) == SKETCH_SIZE else 2**64 - 1)

    def add(self, ra: Array, dec: Array) -> None:
        """A hash is that of the cell's row in its upper half, so most objects are passed over on Dec alone."""
        upper = (_cells(dec) * MIXER) & np.uint64(0xFFFFFFFF00000000)
        chosen = np.flatnonzero(upper <= self.cut_off)
        chosen = chosen[~np.isnan(dec[chosen])]
        hashes = upper[chosen] + _cells(ra[chosen]) % np.uint64(360 * CELLS_PER_DEGREE)
        self.hashes = union(self.hashes, hashes)[:SKETCH_SIZE]

    def shared_with(self, other: "Sketch") -> float:
        """The share of the smaller file's objects that the other holds too, or 0 if too few match to tell."""
        cut_off = min(self.cut_off, other.cut_off)
        fewer, more = sorted((each.hashes[each.hashes <= cut_off] for each in (self, other)), key=len)
        matches = np.count_nonzero(np.isin(fewer, more, assume_unique=True))
        return matches / len(fewer) if matches >= MIN_MATCHES else 0.0


def _cells(degrees: Array) -> Index:
    with np.errstate(invalid="ignore"):
        return (degrees * CELLS_PER_DEGREE + (720 * CELLS_PER_DEGREE + 0.5)).astype(np.int64).view(np.uint64)


def check_no_shared_objects(sketches: Mapping[str, Sketch]) -> None:
    """Refuses files of one sample that repeat each other, as NGC does beside a file of both caps."""
    every = np.concatenate([each.hashes for each in sketches.values()])
    found, counts = np.unique(every, return_counts=True)
    repeated = found[counts > 1]
    # Only files with repeats are compared in pairs, since a sample may come in hundreds.
    suspects = [name for name, each in sketches.items() if np.isin(each.hashes, repeated).sum() >= MIN_MATCHES]
    for first, second in combinations(suspects, 2):
        if (share := sketches[first].shared_with(sketches[second])) > MAX_SHARED:
            raise InputError(
                f"{first} and {second} share about {share:.0%} of their objects, which would be counted twice. "
                "Give each object once."
            )


def check_randoms_are_not_galaxies(galaxies: Mapping[str, Sketch], randoms: Mapping[str, Sketch]) -> None:
    every_galaxy = Sketch(union(*(each.hashes for each in galaxies.values()))[:SKETCH_SIZE])
    for name, sketch in randoms.items():
        if (share := sketch.shared_with(every_galaxy)) > MAX_SHARED:
            raise InputError(
                f"{name} is given as randoms, but shares about {share:.0%} of its positions with the galaxies. "
                "Coverage taken from the galaxies would erase their clustering. Give the survey's own `randoms`."
            )
