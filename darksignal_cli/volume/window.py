"""What the estimator expects in a volume: theory through the window, and the Gaussian covariance."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import eval_legendre, roots_legendre, spherical_jn

from darksignal_cli.geometry.base import Array
from darksignal_cli.volume.selection import Volume

THEORY_ELLS = (0, 2, 4)
# The window carries power from up to this many times the highest k into the bins.
THEORY_REACH = 2.5
MU, MU_WEIGHTS = roots_legendre(12)


class Window:
    """The expected multipoles of a survey that is measured in several volumes, and averaged with weights I.

        P_ℓ(k) = 4π (−i)^ℓ ∫ s² ds j_ℓ(ks) Σ_ℓ'L (2ℓ + 1) (ℓ ℓ' L; 0 0 0)² ξ_ℓ'(s) Q_L(s)

    as in Wilson et al. (2017), less the global integral constraint. Q_L are the multipoles of the selection's pair
    counts. Wide-angle terms are left out.
    """

    def __init__(self, volumes: Sequence[Volume], edges: Array, ells: Sequence[int]) -> None:
        self.volumes, self.edges, self.ells = volumes, edges, ells
        norms = np.array([volume.normalisation for volume in volumes])
        self.shares = norms / norms.sum()
        longest, highest = 2 * volumes[0].distances[-1], THEORY_REACH * edges[-1]
        ds, dk = np.pi / (2 * highest), np.pi / (2 * longest)
        self.s, self.k = np.arange(ds / 2, longest, ds), np.arange(dk / 2, highest, dk)
        self._shells = 4 * np.pi * self.s**2 * ds
        self._bessels = {ell: self._bin_means(ell) for ell in ells}
        self._masks = [_mask_correlation(volume) for volume in volumes]
        to_correlation = [
            (-1) ** (ell // 2) * spherical_jn(ell, np.outer(self.s, self.k)) * self.k**2 * dk / (2 * np.pi**2)
            for ell in THEORY_ELLS
        ]
        self._matrix = sum(
            share * self._matrix_of(volume, mask, to_correlation)
            for share, volume, mask in zip(self.shares, volumes, self._masks, strict=True)
        )

    def __call__(self, theory: Array) -> Array:
        """From the multipoles 0, 2 and 4 at `k` to those observed, with axes (multipole, bin)."""
        return (self._matrix @ theory.ravel()).reshape(len(self.ells), -1)

    def covariance(self, power: Callable[[Array, Array], Array]) -> Array:
        """Of the flattened multipoles, for a Gaussian field of power(k, μ) with Poisson noise. Without the window,

            C_ℓℓ'(k) = 2 (2ℓ + 1)(2ℓ' + 1) (2π)³/V_k ⟨L_ℓ L_ℓ' ∫ d³x n̄⁴ w⁴ (P + 1/n̄)²⟩_μ / I²

        (Feldman, Kaiser & Peacock 1994), where V_k is the bin's volume. The window then shares each bin's variance with
        its neighbours and the other multipoles, by the pair counts of n̄² w² (P + 1/n̄).
        """
        clustering = power((self.edges[1:, None] + self.edges[:-1, None]) / 2, MU)
        legendre = np.array([(2 * ell + 1) * eval_legendre(ell, MU) for ell in self.ells])
        modes = np.diff(self.edges**3) / (6 * np.pi**2)
        total = np.zeros((len(self.ells) * len(modes),) * 2)
        for share, volume, mask in zip(self.shares, self.volumes, self._masks, strict=True):
            variance = sum(factor * volume.integral(n + 2, 4) * clustering**n for n, factor in enumerate((1, 2, 1)))
            by_bin = np.einsum("am,bm,im,m->iab", legendre, legendre, variance, MU_WEIGHTS) / volume.normalisation**2
            root = np.einsum("iab,ij->aibj", _square_roots(by_bin), np.eye(len(modes))).reshape(total.shape)
            density, weights = volume.density, volume.fkp_weights(volume.distances)
            noisy = density * weights**2 * (1 + density * clustering.mean())
            total += share**2 * root @ self._coupling(_Pairs(volume, mask, noisy, self.s)) @ root.T
        return total

    def _coupling(self, pairs: "_Pairs") -> Array:
        """The covariance of sums over pairs with the kernels j_ℓ(ks) L_ℓ(ŝ·x̂), for white noise. x is either end."""
        angular = {ell: sum(eval_legendre(ell, mu) for mu in pairs.cosines) / 2 for ell in self.ells}
        radial = {ell: (-1) ** (ell // 2) * (2 * ell + 1) ** 0.5 * each for ell, each in self._bessels.items()}
        shells = self._shells / pairs.count(1.0)[0]
        return np.block(
            [
                [(radial[a] * shells * pairs.count(angular[a] * angular[b])) @ radial[b].T for b in self.ells]
                for a in self.ells
            ]
        )

    def _bin_means(self, ell: int) -> Array:
        """j_ℓ(ks) averaged over the volume of each bin, with axes (bin, separation)."""
        widths = np.diff(self.edges)
        nodes, weights = roots_legendre(int(widths.max() * self.s[-1] / 2) + 4)
        k = self.edges[:-1, None] + widths[:, None] * (1 + nodes) / 2
        weights = weights * k**2
        return np.einsum(
            "in,ins->is", weights / weights.sum(axis=1, keepdims=True), spherical_jn(ell, k[..., None] * self.s)
        )

    def _matrix_of(self, volume: Volume, mask: Callable[[Array], Array], to_correlation: list[Array]) -> Array:
        found = _Pairs(volume, mask, volume.weighted_density(volume.distances), self.s)
        counts = [(2 * ell + 1) * found.count(eval_legendre(ell, found.cosines[0])) for ell in range(0, 9, 2)]
        pairs = np.array(counts) / volume.normalisation
        legendre = np.array([eval_legendre(ell, MU) for ell in range(0, 9, 2)])
        # (ℓ ℓ' L; 0 0 0)² is the mean of the product of the three Legendre polynomials.
        couplings = np.einsum("am,bm,cm,m,cs->abs", legendre, legendre[:3], legendre, MU_WEIGHTS / 2, pairs)

        def through(ell: int, kernel: Array) -> Array:
            terms = zip(couplings[ell // 2], to_correlation, strict=True)
            return (2 * ell + 1) * np.hstack([(kernel * coupling) @ each for coupling, each in terms])

        mean_mode = through(0, self._shells) / (self._shells @ pairs[0])
        kernels = {ell: (-1) ** (ell // 2) * each * self._shells for ell, each in self._bessels.items()}
        return np.vstack(
            [through(ell, each) - np.outer(each @ pairs[ell // 2], mean_mode) for ell, each in kernels.items()]
        )


def _mask_correlation(volume: Volume) -> Callable[[Array], Array]:
    """∫ dΩ a(n̂) a(n̂') for the angular selection a, as a function of n̂·n̂'."""
    geometry = volume.geometry
    power = np.bincount(geometry.mode_scales.astype(int), geometry.modes(volume.angular[None])[0] ** 2)
    cosines = np.cos(np.pi * np.linspace(1, 0, 2000) ** 2)
    table = np.polynomial.legendre.legval(cosines, power)
    return lambda cosine: np.interp(cosine, cosines, table)


class _Pairs:
    """A quadrature over the pairs of W = a × `radial`, on axes (separation; distance of one end; of the other).

    `cosines` are those between the separation and the line of sight of each end.
    """

    def __init__(self, volume: Volume, mask: Callable[[Array], Array], radial: Array, separations: Array) -> None:
        near, far = volume.distances[[0, -1]]
        self.separations = separations
        self.knots = separations[0] + (separations[-1] - separations[0]) * np.linspace(0, 1, 200) ** 2
        (r, shells), (nodes, weights) = volume.radial_nodes(64), roots_legendre(48)
        s, r = self.knots[:, None, None], r[:, None]
        low, high = np.maximum(np.abs(r - s), near), np.minimum(r + s, far)
        half = np.maximum(high - low, 0) / 2
        other = low + half * (1 + nodes)
        mu = np.clip((other**2 - r**2 - s**2) / (2 * r * s), -1, 1)
        self.cosines = mu, np.clip((r * mu + s) / other, -1, 1)
        ends = np.interp(r, volume.distances, radial) * np.interp(other, volume.distances, radial)
        self.weights = ends * mask((r + s * mu) / other) * shells[:, None] * half * weights * other / (2 * r * s)

    def count(self, factor: Array | float) -> Array:
        """∫ d³x ⟨W(x) W(x + s) × factor⟩ at each separation, where the mean is over its directions."""
        return np.interp(self.separations, self.knots, np.sum(self.weights * factor, axis=(1, 2)))


def _square_roots(matrices: Array) -> Array:
    values, vectors = np.linalg.eigh(matrices)
    return vectors * values[:, None] ** 0.5 @ vectors.mT
