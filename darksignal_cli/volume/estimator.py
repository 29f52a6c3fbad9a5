"""The power spectrum's multipoles, with a line of sight that varies across the survey."""

from collections.abc import Iterator, Sequence
from math import factorial

import numpy as np
from numpy.polynomial import Legendre, Polynomial
from scipy import fft

from darksignal_cli.geometry.base import Array
from darksignal_cli.volume.grid import Grid, Vectors, directions, lengths

# The shot noise's small leak into ℓ > 0 is taken from a sample of about this many objects.
NOISE_SAMPLE = 50_000


class MultipoleEstimator:
    """Yamamoto et al.'s (2006) estimator, by FFTs of real harmonics as in Hand et al. (2017).

        I P_ℓ(k) = (2ℓ + 1) ⟨F₀*(k) F_ℓ(k) − Σ w² L_ℓ(k̂·x̂)⟩,    F_ℓ(k) = ∫ d³x F(x) L_ℓ(k̂·x̂) exp(−i k·x)

    The mean is over the grid's modes in each bin of `edges`, and the sum is over the objects. Results have axes
    (multipole, bin), and are not yet divided by the normalisation I = ∫ d³x n̄² w².
    """

    def __init__(self, grid: Grid, edges: Array, ells: Sequence[int]) -> None:
        self.grid, self.ells, self.count = grid, ells, len(edges) - 1
        vectors = grid.wavevectors()
        k = lengths(vectors)
        where = np.nonzero((k >= max(edges[0], 1e-9)) & (k < edges[-1]))
        self.modes = np.ravel_multi_index(where, k.shape)
        self.bins = np.clip(np.searchsorted(edges, k[where], side="right") - 1, 0, self.count - 1)
        # A real FFT leaves out the conjugates of all the modes but those of its first plane.
        multiplicity = np.where(where[2] == 0, 1.0, 2.0)
        self.shares = multiplicity / np.bincount(self.bins, multiplicity, self.count)[self.bins]
        x, y, z = (each.ravel()[index] for each, index in zip(vectors, where, strict=True))
        k_hat, x_hat = directions((x, y, z)), directions(grid.centres)
        self.of_modes = {ell: np.array(list(real_harmonics(ell, k_hat))) for ell in ells}
        self.of_cells = {ell: list(real_harmonics(ell, x_hat)) for ell in ells if ell}
        self.anisotropy = {ell: np.array([self._mean(each) for each in self.of_modes[ell]]) for ell in ells}

    def __call__(self, field: Array) -> Array:
        """With its shot noise, for F from `Grid.paint`."""
        plain, rows = self._transform(field), []
        for ell in self.ells:
            pairs = zip(self.of_modes[ell], self.of_cells.get(ell, []), strict=False)
            weighted = sum(of_k * self._transform(field * of_x) for of_k, of_x in pairs) if ell else plain
            rows.append((2 * ell + 1) * self._mean((plain.conj() * weighted).real))
        return np.array(rows)

    def shot_noise(self, positions: Array, weights: Array) -> Array:
        """The pairs of each object with itself. Above ℓ = 0 they count only because the modes are discrete."""
        squares = weights.astype(float) ** 2
        step = len(squares) // NOISE_SAMPLE + 1
        x, y, z = self.grid.axes @ positions[::step].T
        x_hat, sample = directions((x, y, z)), squares[::step] * squares.sum() / squares[::step].sum()
        moments = {ell: np.array([each @ sample for each in real_harmonics(ell, x_hat)]) for ell in self.ells}
        return np.array([(2 * ell + 1) * moments[ell] @ self.anisotropy[ell] for ell in self.ells])

    def _transform(self, field: Array) -> Array:
        return fft.rfftn(field).ravel()[self.modes]

    def _mean(self, values: Array) -> Array:
        return np.bincount(self.bins, values * self.shares, self.count).astype(float)


def real_harmonics(ell: int, unit: Vectors) -> Iterator[Array]:
    """The 2ℓ + 1 Schmidt semi-normalised harmonics S_m, for which L_ℓ(a·b) = Σ_m S_m(a) S_m(b)."""
    x, y, z = unit
    legendre = Legendre.basis(ell).convert(kind=Polynomial)
    cosine, sine = np.ones_like(x), np.zeros_like(x)
    for m in range(ell + 1):
        norm = np.sqrt((2 if m else 1) * factorial(ell - m) / factorial(ell + m))
        polar = np.polyval((norm * legendre.deriv(m).coef[::-1]).astype(z.dtype), z)
        yield polar * cosine
        if m:
            yield polar * sine
        cosine, sine = cosine * x - sine * y, cosine * y + sine * x
