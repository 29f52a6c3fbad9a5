"""Galaxies less the randoms of their volume, and the multipoles of that field."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import fft

from darksignal_cli.geometry.base import Array, Flags, Index
from darksignal_cli.geometry.sphere import healpix_base
from darksignal_cli.volume.estimator import MultipoleEstimator
from darksignal_cli.volume.grid import Grid, lengths
from darksignal_cli.volume.selection import Objects, Volume

POINTS_AT_ONCE = 4_000_000
# The radial counts are binned this many times finer than the cells, and followed for this many cells past each edge.
RADIAL_REFINEMENT = 16
RADIAL_MARGIN = 8


class VolumeEstimator:
    """F(x) = w [n_galaxies − α n̄], with α set in each region so that F sums to zero there.

    The randoms are replaced by their expectation n̄, which has no shot noise and is painted only once.
    """

    def __init__(self, volume: Volume, grid: Grid, edges: Array, ells: Sequence[int]) -> None:
        self.volume, self.grid, self.estimator = volume, grid, MultipoleEstimator(grid, edges, ells)
        self.expected = [self._expected(volume.regions == region) for region in range(volume.regions.max() + 1)]
        self.totals = np.array([field.sum(dtype=float) for field in self.expected])
        self._prepare_shells()

    def __call__(self, objects: Objects, corrections: Sequence[Array] = (), shuffled: bool = False) -> Array:
        """P_ℓ(k) of the objects, and then with their weights times each of `corrections`. If `shuffled`, a last row has
        no correction and randoms that take the redshifts of their region's objects. Axes are (row, multipole, bin).
        """
        plain = objects.weights * self.volume.fkp_weights(objects.distances)
        changes = {row: plain * each for row, each in enumerate(corrections, 1) if np.any(each != 1)}
        fields = self._fields(objects, [plain, *changes.values()])
        field = next(fields)
        rows = [self._multipoles(field, objects, plain)] * (1 + len(corrections))
        if shuffled:
            field.ravel()[self._cells] -= self._radial_excess(objects, plain)
            rows.append(self._multipoles(field, objects, plain))
        for (row, weights), field in zip(changes.items(), fields, strict=True):
            rows[row] = self._multipoles(field, objects, weights)
        return np.array(rows)

    def _fields(self, objects: Objects, weights: Sequence[Array]) -> Iterator[Array]:
        for start in range(0, len(weights), 2):
            pair = weights[start : start + 2]
            painted = self.grid.paint(objects.positions, pair[0] + 1j * pair[-1])
            for part, each in zip((painted.real, painted.imag), pair, strict=False):
                yield self._less_randoms(part, objects, each)

    def _multipoles(self, field: Array, objects: Objects, weights: Array) -> Array:
        power = self.estimator(field) - self.estimator.shot_noise(objects.positions, weights)
        return power / (self.volume.normalisation * (weights.sum() / self.totals.sum()) ** 2)

    def _less_randoms(self, painted: Array, objects: Objects, weights: Array) -> Array:
        alphas = np.bincount(self.volume.regions[objects.rows], weights, len(self.totals)) / self.totals
        return painted - sum(np.float32(alpha) * field for alpha, field in zip(alphas, self.expected, strict=True))

    def _expected(self, inside: Flags) -> Array:
        """w n̄ on the grid, from points at Gauss–Legendre distances in pixels no wider than about a cell."""
        volume, geometry = self.volume, self.volume.geometry
        depth = volume.distances[-1] - volume.distances[0]
        distances, shells = volume.radial_nodes(int(self.grid.nyquist * depth / 2) + 12)
        levels = max(int(np.ceil(np.log2(volume.distances[-1] * geometry.pixel_area**0.5 / self.grid.cell / 0.7))), 0)
        children = (geometry.quadtree[inside, None] << 2 * levels) + np.arange(4**levels)
        unit = healpix_base(geometry.nside << levels, nested=True).pix2vec(children.ravel()).astype("f4")
        areas = np.repeat(volume.angular[inside], 4**levels) * geometry.pixel_area / 4**levels
        radial, field = shells * volume.weighted_density(distances), np.zeros(self.grid.shape, "f4")
        for batch in np.array_split(np.arange(len(unit)), len(unit) * len(distances) // POINTS_AT_ONCE + 1):
            points = unit[batch, None] * distances[:, None].astype("f4")
            field += self.grid.paint(points.reshape(-1, 3), np.outer(areas[batch], radial).ravel())
        return field

    def _prepare_shells(self) -> None:
        """Finds the cells in the survey's cone, and how each shares in the randoms of its region and distance."""
        volume, grid = self.volume, self.grid
        near, far = volume.distances[[0, -1]] + RADIAL_MARGIN * grid.cell * np.array([-1, 1])
        self._shell_edges = np.arange(near, far + grid.cell, grid.cell / RADIAL_REFINEMENT)
        distances = lengths(grid.centres).ravel()
        cells = np.flatnonzero((distances > max(near, grid.cell)) & (distances < far))
        rows = volume.rows_of(grid.positions(cells))
        self._cells, rows = cells[rows >= 0], rows[rows >= 0]
        areas = np.bincount(volume.regions, volume.angular) * volume.geometry.pixel_area
        self._slots = self._slot(volume.regions[rows], distances[self._cells])
        cone = volume.angular[rows] / (areas[volume.regions[rows]] * distances[self._cells] ** 2)
        self._shares = cone * grid.cell**2 * RADIAL_REFINEMENT
        fine = np.linspace(volume.distances[0], volume.distances[-1], 64 * len(self._shell_edges))
        profile = np.histogram(fine, self._shell_edges, weights=volume.weighted_density(fine) * fine**2)[0]
        self._profile = profile / profile.sum()

    def _slot(self, regions: Index, distances: Array) -> Index:
        shells = ((distances - self._shell_edges[0]) * RADIAL_REFINEMENT / self.grid.cell).astype(int)
        return regions * (len(self._shell_edges) - 1) + shells

    def _radial_excess(self, objects: Objects, weights: Array) -> Array:
        """What the randoms gain in each cell by taking the objects' radial distribution for their own."""
        shape = len(self.totals), len(self._profile)
        slots = self._slot(self.volume.regions[objects.rows], objects.distances)
        counts = np.bincount(slots, weights, shape[0] * shape[1]).reshape(shape)
        excess = counts - counts.sum(axis=1, keepdims=True) * self._profile
        k = 2 * np.pi * fft.rfftfreq(shape[1], self.grid.cell / RADIAL_REFINEMENT)
        return fft.irfft(fft.rfft(excess) * self.grid.taper(k), shape[1]).ravel()[self._slots] * self._shares
