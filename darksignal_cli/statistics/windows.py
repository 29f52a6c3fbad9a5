"""How a footprint couples multipoles: the band windows of `Spectra`, and the covariance of its bands."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy.special import roots_legendre

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.bands import band_slices
from darksignal_cli.geometry.base import Array
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.statistics.spectra import Spectra

# The mask's own spectrum is taken to this many times Nside.
MASK_REACH = 4


@dataclass(frozen=True, eq=False)
class Windows:
    """Both rest on Ξ_ℓℓ′ = ½∫ P_ℓ(μ)·P_ℓ′(μ)·ξ(μ) dμ, where ξ is the correlation function of two masks.

    (2ℓ′ + 1)·Ξ_ℓℓ′ is the coupling matrix of Hivon et al. 2002. Gauss–Legendre quadrature gives the integral exactly.
    """

    spectra: Spectra

    def __post_init__(self) -> None:
        if not isinstance(self.spectra.geometry, Sphere):
            raise InputError("Band windows need HEALPix maps, and these are flat images.")

    @cached_property
    def matrix(self) -> Array:
        """W, with axes (pair, band, ℓ from 0), such that ⟨C_b⟩ = Σ W_bℓ·C_ℓ for the C_ℓ of the pixelised fields."""
        ell = self.spectra.geometry.scales
        legendre, weights, by_band = self._quadrature
        coupled = [
            by_band * (weights * self._correlation(pair, 1)) @ legendre[:, : len(ell)] for pair in self._distinct
        ]
        return self._for_each_pair(np.array(coupled) * (2 * ell + 1) / 2) + self._removed

    @cached_property
    def white(self) -> Array:
        """The share of white noise that each band keeps once the mean is removed, with axes (pair, band)."""
        return 1 + self._removed.sum(axis=-1)

    @cached_property
    def band_coupling(self) -> Array:
        """G, with axes (pair, band, band), such that Cov(C_b^ij, C_b′^ij) ≈ (C^ii·C^jj + C^ij·C^ij)·G_bb′.

        This is the narrow-kernel approximation (Efstathiou 2004): Ξ of the squared masks, averaged over the bands. It
        applies to `Spectra.matrices`. On a whole sky, G_bb is one over the number of modes.
        """
        _, weights, by_band = self._quadrature
        coupled = [by_band * (weights * self._correlation(pair, 2)) @ by_band.T / 2 for pair in self._distinct]
        return np.array(coupled)[self._places]

    def deconvolution(self) -> Array:
        """K⁻¹, with axes (pair, band, band), where K_bb′ = Σ_{ℓ ∈ b′} W_bℓ: exact for a spectrum flat in each band."""
        return np.linalg.inv(np.stack([self.matrix[..., b.low : b.high].sum(axis=-1) for b in self.spectra.bands], -1))

    @cached_property
    def _removed(self) -> Array:
        return self._for_each_pair(np.array([self._removal(*pair) for pair in self._distinct]))

    def _removal(self, i: int, j: int) -> Array:
        """The change in the windows from removing each map's mean, or its mean and dipole.

        With u the modes of the coverage times each orthonormal pattern removed, a sky a gives the pseudo-modes
        K·a − Σ u·(u·a), where K multiplies by the coverage. Their mean product is linear in C_ℓ.
        """
        geometry, patterns = self.spectra.geometry, {field: self._patterns(field) for field in (i, j)}
        ell = geometry.mode_scales.astype(int)

        def by_multipole(products: Array) -> Array:
            return np.bincount(ell, products, len(geometry.scales)).astype(float)

        def masked(field: int, modes: Array) -> Array:
            footprint = self.spectra.footprints[field]
            return footprint.geometry.modes(footprint.geometry.maps_from(modes) * self._coverage(field))

        shared = [(u, v, by_multipole(u * v)) for u, v in product(patterns[i], patterns[j])]
        rows = []
        for start, stop in band_slices(geometry, self.spectra.bands):
            row = np.sum([u[start:stop] @ v[start:stop] * power for u, v, power in shared], axis=0)
            for own, other in {(i, j), (j, i)}:
                in_band = patterns[own][:, : ell[stop - 1] ** 2 + 2 * ell[stop - 1] + 1].copy()
                in_band[:, :start] = 0
                row -= (1 + (i == j)) * by_multipole(np.sum(masked(other, in_band) * patterns[own], axis=0))
            rows.append(row / (stop - start))
        return np.array(rows)

    def _patterns(self, field: int) -> Array:
        footprint, coverage = self.spectra.footprints[field], self._coverage(field)
        maps = [
            np.ones(len(footprint)),
            *(self.spectra.dipoles[field].span.basis.T if self.spectra.without_dipole else ()),
        ]
        return footprint.geometry.modes(
            np.array(maps) * coverage / np.sqrt(coverage.sum() * footprint.geometry.pixel_area)
        )

    def _coverage(self, field: int) -> Array:
        """Scaled to a mean square of one over the sky."""
        footprint = self.spectra.footprints[field]
        return footprint.coverage / np.sqrt(footprint.geometry.sky_fraction * np.mean(footprint.coverage**2))

    def _correlation(self, pair: tuple[int, int], exponent: int) -> Array:
        """ξ of the two fields' scaled coverages, each to this power, at the quadrature's nodes."""
        import healpy

        legendre, coefficients = self._quadrature[0], []
        for field in set(pair):
            sky = np.zeros(12 * self._nside**2)
            sky[self.spectra.footprints[field].geometry.pixels] = self._coverage(field) ** exponent
            coefficients.append(healpy.map2alm(sky, lmax=MASK_REACH * self._nside, iter=0))
        power = healpy.alm2cl(*coefficients)
        return legendre @ (power * (2 * np.arange(len(power)) + 1) / (4 * np.pi))

    @cached_property
    def _quadrature(self) -> tuple[Array, Array, Array]:
        """P_ℓ with axes (node, ℓ), the nodes' weights, and the mean P_ℓ of each band's modes with axes (band, node)."""
        nodes, weights = roots_legendre((MASK_REACH + 5) * self._nside // 2 + 1)
        legendre = np.polynomial.legendre.legvander(nodes, MASK_REACH * self._nside)
        ranges = [np.arange(band.low, band.high) for band in self.spectra.bands]
        return legendre, weights, np.array([np.average(legendre[:, ell], 1, 2 * ell + 1) for ell in ranges])

    @property
    def _nside(self) -> int:
        return self.spectra.geometry.max_scale // 2

    @cached_property
    def _mask_pairs(self) -> list[tuple[int, int]]:
        """Each pair, with its fields replaced by the first that have the same coverage."""
        masks = [(each.geometry.pixels.tobytes(), each.coverage.tobytes()) for each in self.spectra.footprints]
        return [(masks.index(masks[i]), masks.index(masks[j])) for i, j in self.spectra.pairs]

    @property
    def _distinct(self) -> list[tuple[int, int]]:
        return sorted(set(self._mask_pairs))

    @property
    def _places(self) -> list[int]:
        return list(map(self._distinct.index, self._mask_pairs))

    def _for_each_pair(self, windows: Array) -> Array:
        return windows[self._places] / self.spectra.overlaps[:, None, None]
