"""Every auto- and cross-spectrum of several fields, as one statistic."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from darksignal_cli.core.survey import Footprint
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.bands import Band, cross_power, weighted_modes
from darksignal_cli.geometry.base import Array, Geometry, Index
from darksignal_cli.statistics.dipole import Dipole

MIN_OVERLAP = 0.01


@dataclass(frozen=True, eq=False)
class Spectra:
    """C_b^ij = ⟨a_ℓm[W_i·δ_i]·a_ℓm[W_j·δ_j]*⟩_b / ⟨W_i·W_j⟩, for the coverages W (Hivon et al. 2002).

    The first mean is over the modes of band b, and the second over the whole sky. Each map first loses its mean, and
    with `without_dipole` its dipole too. Shot noise is included. The vector runs over `pairs`, and within each over the
    bands. A tracer is the last field, and its own spectrum the last pair.
    """

    names: Sequence[str]
    footprints: Sequence[Footprint]
    bands: Sequence[Band]
    has_tracer: bool = False
    without_dipole: bool = False

    @property
    def geometry(self) -> Geometry:
        """The first field's. All have the same modes."""
        return self.footprints[0].geometry

    @property
    def bins(self) -> int:
        return len(self.names) - self.has_tracer

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """Each bin with itself, and then the cross-spectra 1 × 2, 1 × 3, …, 2 × 3, …"""
        own = [(i, i) for i in range(len(self.names))]
        return [*own[: self.bins], *combinations(range(len(own)), 2), *own[self.bins :]]

    @property
    def published(self) -> list[tuple[int, int]]:
        """The pairs that a correction can change."""
        return self.pairs[: len(self.pairs) - self.has_tracer]

    @property
    def labels(self) -> Sequence[str]:
        return [f"{self.names[i]} × {self.names[j]}, {band.label}" for i, j in self.pairs for band in self.bands]

    def __call__(self, maps: Sequence[Array]) -> Array:
        return self.from_modes([self.modes(field, [each])[0] for field, each in enumerate(maps)])

    def modes(self, field: int, maps: Sequence[Array], below: int | None = None) -> Array:
        """The `weighted_modes` of several maps of one field."""
        if self.without_dipole:
            maps = [each - self.dipoles[field].span.project(each) for each in maps]
        return weighted_modes(self.footprints[field].geometry, self.footprints[field].coverage, maps, below)

    def from_modes(self, modes: Sequence[Array]) -> Array:
        """From the `modes` of one map of each field."""
        return self.vector(cross_power(self.geometry, self.bands, np.array(modes)))

    def white_power(self, field: int, variance: Array) -> float:
        """The band power of noise with this variance in each pixel: Ω·Σ W²·σ² / Σ W²."""
        return float(self.geometry.pixel_area * np.average(variance, weights=self.footprints[field].coverage ** 2))

    def vector(self, matrices: Array) -> Array:
        """From the cross-power of `weighted_modes`, with axes (…, band, field, field)."""
        by_pair = matrices[..., *self.indices] / self.overlaps
        return by_pair.mT.reshape(*matrices.shape[:-3], -1)

    def matrices(self, vector: Array) -> Array:
        """The inverse of `vector`."""
        rows, columns = self.indices
        matrices = np.zeros((*vector.shape[:-1], len(self.bands), len(self.names), len(self.names)))
        matrices[..., rows, columns] = matrices[..., columns, rows] = self.by_pair(vector).mT * self.overlaps
        return matrices

    def by_pair(self, vector: Array) -> Array:
        """With its last axis split into (pair, band)."""
        return vector.reshape(*vector.shape[:-1], -1, len(self.bands))

    @cached_property
    def indices(self) -> tuple[Index, Index]:
        """The first and the second field of each pair."""
        rows, columns = np.array(self.pairs).T
        return rows, columns

    @cached_property
    def dipoles(self) -> list[Dipole]:
        return list(map(Dipole, self.footprints))

    @cached_property
    def overlaps(self) -> Array:
        """⟨W_i·W_j⟩ / √(⟨W_i²⟩·⟨W_j²⟩) for each pair."""
        overlaps = np.ones(len(self.pairs))
        for number, (i, j) in enumerate(self.pairs):
            first, second = self.footprints[i], self.footprints[j]
            if i != j:
                _, a, b = np.intersect1d(first.geometry.pixels, second.geometry.pixels, True, True)
                norm = np.linalg.norm(first.coverage) * np.linalg.norm(second.coverage)
                overlaps[number] = first.coverage[a] @ second.coverage[b] / norm
            if overlaps[number] < MIN_OVERLAP:
                raise InputError(f"{self.names[i]} and {self.names[j]} hardly overlap on the sky. Run them apart.")
        return overlaps
