"""Where a survey expects its galaxies: an angular coverage times a radial density."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import roots_legendre

from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.geometry.sphere import Sphere, healpix_base


@dataclass(frozen=True, eq=False)
class Objects:
    """Galaxies inside a volume. `positions` has axes (object, component); `rows` are their pixels in its geometry."""

    positions: Array
    rows: Index
    weights: Array

    @cached_property
    def distances(self) -> Array:
        return np.sqrt(np.einsum("ij,ij->i", self.positions, self.positions))


@dataclass(frozen=True, eq=False)
class Volume:
    """One contiguous part of a survey, such as a Galactic cap, where n̄(x) = angular(pixel) × density(r)."""

    geometry: Sphere
    angular: Array
    regions: Index
    """Each pixel's region, counted from 0. The randoms are normalised to the data in each."""
    distances: Array
    """Evenly spaced, from the survey's near edge to its far one."""
    density: Array
    fkp_power: float

    def density_at(self, distances: Array) -> Array:
        return np.interp(distances, self.distances, self.density, left=0, right=0)

    def fkp_weights(self, distances: Array) -> Array:
        """w = 1 / (1 + n̄ P₀), from Feldman, Kaiser & Peacock (1994)."""
        return 1 / (1 + self.density_at(distances) * self.fkp_power)

    def weighted_density(self, distances: Array) -> Array:
        return self.density_at(distances) * self.fkp_weights(distances)

    def rows_of(self, vectors: Array) -> Index:
        """The row of the pixel that each vector points at, or −1 outside the footprint."""
        pixels, known = healpix_base(self.geometry.nside).vec2pix(vectors.astype(float)), self.geometry.pixels
        rows = np.minimum(np.searchsorted(known, pixels), len(known) - 1)
        return np.where(known[rows] == pixels, rows, -1)

    def radial_nodes(self, count: int) -> tuple[Array, Array]:
        """Distances and weights such that Σ weight × f(distance) = ∫ f r² dr across the survey."""
        nodes, weights = roots_legendre(count)
        half = (self.distances[-1] - self.distances[0]) / 2
        distances = self.distances[0] + half * (1 + nodes)
        return distances, half * weights * distances**2

    def integral(self, densities: int, weights: int) -> float:
        """∫ d³x n̄^densities w^weights."""
        r, shells = self.radial_nodes(200)
        radial = shells @ (self.density_at(r) ** densities * self.fkp_weights(r) ** weights)
        return float(radial * self.geometry.pixel_area * self.angular @ self._nearby ** (densities - 1))

    @cached_property
    def normalisation(self) -> float:
        return self.integral(2, 2)

    @property
    def outline(self) -> Array:
        """Points whose hull holds the volume, to within a pixel."""
        return np.concatenate([self.geometry.positions * distance for distance in self.distances[[0, -1]]])

    @cached_property
    def _nearby(self) -> Array:
        """The mean of each pixel's observed neighbours. Squaring its own coverage would square the randoms' noise."""
        pixels = self.geometry.pixels
        neighbours = healpix_base(self.geometry.nside).neighbors(pixels)
        rows = np.minimum(np.searchsorted(pixels, neighbours), len(pixels) - 1)
        seen = pixels[rows] == neighbours
        means = np.sum(self.angular[rows] * seen, axis=1) / np.maximum(seen.sum(axis=1), 1)
        return np.where(seen.any(axis=1), means, self.angular)
