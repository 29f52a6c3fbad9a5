"""Poisson catalogues of a log-normal field with linear redshift distortions, in a survey's volume."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, pairwise

import numpy as np
from numpy.polynomial import polynomial
from scipy import fft
from scipy.ndimage import maximum_filter1d

from darksignal_cli.geometry.base import Array
from darksignal_cli.geometry.sphere import healpix_base
from darksignal_cli.volume.clustering import Clustering
from darksignal_cli.volume.grid import Grid, Vectors, directions, lengths
from darksignal_cli.volume.selection import Objects, Volume

# The Gaussian field's power is solved for on a small box, and matched at the two Gauss-Legendre nodes in μ.
SOLVER_CELLS = 64
MATCHED_MU = (0.33998, 0.86114)
# The cells' window is made up for less and less, from the Nyquist frequency to this many times it.
COMPENSATED = 1.15
# A slab is so thin that an angle means nearly one wavenumber throughout it.
SLAB_RATIO = 1.15
# Clustering below the cell is left out of a slab where its variance is under this share of the shot noise.
NEGLIGIBLE_VARIANCE = 0.05
CELLS_AT_ONCE = 500_000


class LogNormalMocks:
    """1 + δ = exp(G − σ²/2) is constant in each cell, with G(k) = [A(k) + B(k) (k̂·x̂)²] × white noise.

    A and B are such that δ has the power of `clustering` up to the Nyquist frequency, about each point's own line of
    sight. A corrector also sees angles smaller than a cell, so each radial slab has a further log-normal map with the
    power that the grid lacks. `bin_edges` are the distances that bound the redshift bins.
    """

    def __init__(self, volume: Volume, grid: Grid, clustering: Clustering, bin_edges: Sequence[float]) -> None:
        self.volume, self.grid = volume, grid
        self._isotropic, self._radial = _amplitudes(grid, clustering)
        self._k_hat = directions(grid.wavevectors())
        self._slab_edges = np.unique(np.concatenate([_slabs(*ends) for ends in pairwise(bin_edges)]))
        self._slab_bins = np.searchsorted(bin_edges, self._slab_edges[:-1], side="right") - 1
        self._fine_power = [_fine_power(volume, grid, clustering, *ends) for ends in pairwise(self._slab_edges)]
        self._prepare_cells()

    def draw(self, selection: Array, rng: np.random.Generator) -> Objects:
        """`selection` multiplies the expected density, with axes (redshift bin, pixel). Weights are its inverse."""
        volume = self.volume
        selection = selection[self._slab_bins]
        angular = volume.angular * selection * [self._fine_map(power, rng) for power in self._fine_power]
        # Candidates are drawn in each cell at a density that none of its points exceeds, and then thinned.
        ceiling = self._ceiling(angular.max(axis=0))[self._parents] * self._peak_density
        counts = rng.poisson(ceiling * self._density_field(rng) * self.grid.cell**3)
        found = []
        for batch in np.array_split(np.arange(len(counts)), len(counts) // CELLS_AT_ONCE + 1):
            homes = np.repeat(batch, counts[batch])
            positions = self.grid.positions(self._cells[homes], rng.random((len(homes), 3), "f4") - 0.5)
            rows, distances = volume.rows_of(positions), lengths(tuple(positions.T))
            slabs = np.searchsorted(self._slab_edges[1:-1], distances)
            chance = volume.density_at(distances) * angular[slabs, rows] / ceiling[homes]
            kept = (rows >= 0) & (rng.random(len(homes)) < chance)
            found.append((positions[kept], rows[kept], 1 / selection[slabs[kept], rows[kept]]))
        return Objects(*map(np.concatenate, zip(*found, strict=True)))

    def _density_field(self, rng: np.random.Generator) -> Array:
        """1 + δ in the survey's cells. As Σ x̂_i² = 1, the term A shares the transforms of the diagonal of k̂_i k̂_j."""
        noise = fft.rfftn(rng.standard_normal(self.grid.shape, "f4"))
        gaussian = np.zeros(len(self._cells), "f4")
        for i, j in combinations_with_replacement(range(3), 2):
            tidal = self._radial * self._k_hat[i] * self._k_hat[j]
            term = fft.irfftn(noise * (self._isotropic + tidal if i == j else 2 * tidal), overwrite_x=True)
            gaussian += term.ravel()[self._cells] * self._x_hat[i] * self._x_hat[j]
        return np.exp(gaussian - gaussian.var() / 2)

    def _fine_map(self, power: Array | None, rng: np.random.Generator) -> Array:
        geometry = self.volume.geometry
        if power is None:
            return np.ones(len(geometry.pixels))
        return np.exp(geometry.draw(power, rng) - geometry.variance(power) / 2)

    def _prepare_cells(self) -> None:
        """Finds the cells that may touch the survey, each with a coarse pixel whose neighbours surround it."""
        volume, grid, geometry = self.volume, self.grid, self.volume.geometry
        reach = grid.cell * 3**0.5 / 2
        near, far = volume.distances[[0, -1]]
        # Every point within 0.6/Nside radians of a pixel lies in one of its neighbours.
        nside = min(2 ** int(np.log2(max(0.6 * max(near, far / 4) / reach, 1))), geometry.nside)
        coarse = healpix_base(nside, nested=True)
        self._pixel_parents = geometry.quadtree // (geometry.nside // nside) ** 2
        self._neighbours = coarse.neighbors(np.arange(12 * nside**2))
        distances = lengths(grid.centres).ravel()
        cells = np.flatnonzero((distances > near - reach) & (distances < far + reach))
        parents = coarse.vec2pix(grid.positions(cells).astype(float))
        parents[distances[cells] < reach * nside / 0.6] = -1
        touching = self._ceiling(volume.angular)[parents] > 0
        self._cells, self._parents = cells[touching], parents[touching]
        window = 2 * int(reach / (volume.distances[1] - near)) + 5
        self._peak_density = np.interp(
            distances[self._cells], volume.distances, maximum_filter1d(volume.density, window)
        )
        self._x_hat = directions(tuple(grid.axes.astype("f4") @ grid.positions(self._cells).T))

    def _ceiling(self, angular: Array) -> Array:
        """The largest value in and around each coarse pixel; and last, for cells too near for that, on the sky."""
        peaks = np.zeros(len(self._neighbours) + 1)
        np.maximum.at(peaks, self._pixel_parents, angular)
        return np.append(np.maximum(peaks[:-1], peaks[self._neighbours].max(axis=1)), peaks.max())


def _cell_window(vectors: Vectors, cell: float) -> Array:
    """The share of a mode's power that a field keeps when it is held constant in each cell."""
    x, y, z = (np.sinc(k * cell / (2 * np.pi)) for k in vectors)
    return (x * y * z) ** 2


def _cell_power(clustering: Clustering, vectors: Vectors, mu: Array | float, cell: float) -> Array:
    """The power of the cells' values, which makes up for their window as far as the Nyquist frequency.

    Making up for it in the grid's corners too would double the variance, and skew the field far more than it should be.
    """
    k = lengths(vectors)
    share = np.clip((COMPENSATED - k * cell / np.pi) / (COMPENSATED - 1), 0, 1)
    return clustering.power(k, mu) / _cell_window(vectors, cell) ** share


def _amplitudes(grid: Grid, clustering: Clustering) -> tuple[Array, Array]:
    """A and B on the grid's modes, from ξ_G = ln(1 + ξ) (Coles & Jones 1991) about a fixed line of sight."""
    vectors = Grid(np.eye(3), np.zeros(3), (SOLVER_CELLS,) * 3, grid.cell).wavevectors()
    k, mu = lengths(vectors).ravel() / grid.nyquist, directions(vectors)[2]
    correlation = fft.irfftn(_cell_power(clustering, vectors, mu, grid.cell)) / grid.cell**3
    # What the exponential adds to the Gaussian power is smooth, so a low polynomial carries it to any grid.
    added = fft.rfftn(correlation - np.log1p(correlation)).real.ravel() * grid.cell**3
    terms, emphasis = polynomial.polyvander2d(k, mu.ravel() ** 2, [7, 1]), 1 / (k + 0.1) ** 2
    fitted = np.linalg.lstsq(terms * emphasis[:, None], added * emphasis)[0].reshape(-1, 2)

    vectors = grid.wavevectors()
    k = lengths(vectors) / grid.nyquist
    gaussian = (
        _cell_power(clustering, vectors, each, grid.cell) - polynomial.polyval(k, fitted @ [1, each**2])
        for each in MATCHED_MU
    )
    across, along = (np.sqrt(np.maximum(each, 0) / grid.cell**3).astype("f4") for each in gaussian)
    radial = (along - across) / (MATCHED_MU[1] ** 2 - MATCHED_MU[0] ** 2)
    return across - radial * MATCHED_MU[0] ** 2, radial


def _slabs(near: float, far: float) -> Array:
    start = max(near, far / 4)
    edges = np.geomspace(start, far, int(np.ceil(np.log(far / start) / np.log(SLAB_RATIO))) + 1)
    return np.concatenate([[near], edges[1:-1], [far]])


def _fine_power(volume: Volume, grid: Grid, clustering: Clustering, near: float, far: float) -> Array | None:
    """The Gaussian C_ℓ of a slab's clustering below the cell. By Limber, C_ℓ = ΔP(ℓ/r) ∫ p(r)² dr / r².

    p is the slab's radial distribution, and ΔP the power across the line of sight less what the cells' edges supply.
    """
    geometry, r = volume.geometry, np.linspace(near, far, 100)
    counts = volume.density_at(r) * r**2
    if (total := np.trapezoid(counts, r)) == 0:
        return None
    middle = np.average(r, weights=counts)
    k = geometry.scales / middle
    vectors = tuple(k * each[:, None] for each in healpix_base(4).pix2vec(np.arange(192)).T)
    folded = tuple((each + grid.nyquist) % (2 * grid.nyquist) - grid.nyquist for each in vectors)
    present = _cell_power(clustering, folded, 0, grid.cell) * _cell_window(vectors, grid.cell)
    missing = np.maximum(clustering.power(k, 0) - present.mean(axis=0), 0) * (k > grid.nyquist)
    pixel_window = np.exp(-(geometry.scales**2) * geometry.pixel_area / 12)
    power = missing * pixel_window * np.trapezoid(counts**2, r) / (total * middle) ** 2
    variance = geometry.variance(power)
    if variance * total * geometry.pixel_area < NEGLIGIBLE_VARIANCE:
        return None
    return power * np.log1p(variance) / variance
