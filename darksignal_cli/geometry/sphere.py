"""HEALPix footprints. This is the only module that runs spherical harmonic transforms."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import isqrt
from typing import Any, Self

import ducc0
import numpy as np

from darksignal_cli.geometry.base import Array, Geometry, Index

# A transform of fewer pixels is over before a second thread could help.
THREADED_PIXELS = 100_000

_threads = ContextVar("transform threads", default=1)


@contextmanager
def transform_threads(count: int) -> Iterator[None]:
    """Lets this thread's transforms use `count` cores. They give the same numbers on any."""
    token = _threads.set(count)
    try:
        yield
    finally:
        _threads.reset(token)


def healpix_base(nside: int, nested: bool = False) -> Any:
    return ducc0.healpix.Healpix_Base(nside, "NEST" if nested else "RING")


def pixel_window(nside: int, ell: Array) -> Array:
    """2·J₁(x)/x, with x = (ℓ + ½)·θ, for a disc of radius θ and one pixel's area. It needs no downloaded table."""
    from scipy.special import j1

    phase = (ell + 0.5) / (np.sqrt(3) * nside)
    return 2 * j1(phase) / phase


@dataclass(frozen=True, eq=False)
class Sphere:
    """Ascending RING pixels at one Nside, in the frame "G", "C" or "E" where that is known."""

    nside: int
    pixels: Index
    frame: str | None = None

    scale_name = "ℓ"
    min_scale = 2
    turnover = 10.0
    period = None

    @property
    def max_scale(self) -> int:
        return 2 * self.nside

    @property
    def pixel_area(self) -> float:
        return np.pi / (3 * self.nside**2)

    @property
    def sky_fraction(self) -> float:
        return len(self.pixels) / (12 * self.nside**2)

    @cached_property
    def positions(self) -> Array:
        return healpix_base(self.nside).pix2vec(self.pixels)

    @cached_property
    def quadtree(self) -> Index:
        return healpix_base(self.nside).ring2nest(self.pixels)

    @property
    def scales(self) -> Array:
        return np.arange(3.0 * self.nside)

    @cached_property
    def mode_scales(self) -> Array:
        ell = np.arange(self.max_scale + 1)
        return np.repeat(ell, 2 * ell + 1).astype(float)

    def subset(self, index: Index) -> Self:
        return replace(self, pixels=self.pixels[index])

    def blocks(self, count: int) -> Index:
        pixels_per_block = max(len(self.pixels) / count, 1.0)
        levels = min(round(np.log2(pixels_per_block) / 2), int(np.log2(self.nside)))
        return np.unique(self.quadtree >> (2 * levels), return_inverse=True)[1]

    def draw(self, power: Array, rng: np.random.Generator) -> Array:
        lmax = int(np.flatnonzero(power).max(initial=0))
        ell = _multipoles(lmax)
        alm = rng.standard_normal(2 * len(ell)).view(complex) * np.sqrt(power / 2)[ell]
        alm[: lmax + 1] = np.sqrt(2) * alm[: lmax + 1].real
        rings, slots, _ = self._rings
        return ducc0.sht.synthesis(alm=alm[None], lmax=lmax, spin=0, nthreads=self._threads, **rings)[0, slots]

    def variance(self, power: Array) -> float:
        """σ² = Σ (2ℓ + 1) C_ℓ / 4π."""
        return float((2 * self.scales + 1) @ power / (4 * np.pi))

    def correlation(self, power: Array) -> Array:
        """ξ(θ) = Σ (2ℓ + 1) C_ℓ P_ℓ(cos θ) / 4π, at Gauss–Legendre nodes."""
        # Twice the Gauss-Legendre nodes, so that a nonlinear function of the result does not alias.
        alm = (power * self._legendre_norm).astype(complex)[None]
        return ducc0.sht.synthesis_2d(alm=alm, ntheta=2 * len(power), nphi=1, **self._zonal)[0, :, 0]

    def power_from(self, correlation: Array) -> Array:
        alm = ducc0.sht.analysis_2d(map=correlation[None, :, None], **self._zonal)
        return alm[0].real / self._legendre_norm

    def modes(self, maps: Array, below: int | None = None) -> Array:
        rings, slots, length = self._rings
        lmax = self.max_scale if below is None else min(below - 1, self.max_scale)
        padded = np.zeros((len(maps), 1, length))
        for row, values in zip(padded, maps, strict=True):
            row[0, slots] = values
        alm = ducc0.sht.adjoint_synthesis(map=padded, lmax=lmax, spin=0, nthreads=self._threads, **rings)[:, 0]
        order, norm = _real_modes(lmax)
        return np.take(alm.view(float), order, axis=1) * (self.pixel_area * norm)

    def maps_from(self, modes: Array) -> Array:
        rings, slots, _ = self._rings
        lmax = isqrt(modes.shape[1]) - 1
        order, norm = _real_modes(lmax)
        alm = np.zeros((len(modes), 1, (lmax + 1) * (lmax + 2)))
        alm[:, 0, order] = modes / norm
        maps = ducc0.sht.synthesis(alm=alm.view(complex), lmax=lmax, spin=0, nthreads=self._threads, **rings)
        return maps[:, 0, slots]

    def ring_means(self, scales: Array, edges: Array) -> Array:
        """∫P_ℓ dμ = (P_{ℓ+1} − P_{ℓ−1})/(2ℓ + 1), over each ring's range of μ = cos θ, divided by that range."""
        ell, cosines = scales.astype(int), np.cos(edges)
        legendre = np.polynomial.legendre.legvander(cosines, ell.max() + 1)
        integrals = (legendre[:, ell + 1] - legendre[:, np.maximum(ell - 1, 0)]) / (2 * ell + 1)
        return np.diff(integrals, axis=0) / np.diff(cosines)[:, None]

    def describe(self) -> dict[str, Any]:
        return {"kind": "sphere", "nside": self.nside, "frame": self.frame}

    @property
    def _threads(self) -> int:
        return _threads.get() if len(self.pixels) > THREADED_PIXELS else 1

    @cached_property
    def _rings(self) -> tuple[dict[str, Any], Index, int]:
        """The rings that the footprint touches, packed end to end, and each pixel's slot in them."""
        info = healpix_base(self.nside).sht_info()
        starts = info["ringstart"].astype(np.int64)
        ring = np.searchsorted(starts, self.pixels, side="right") - 1
        used, position = np.unique(ring, return_inverse=True)
        lengths = info["nphi"][used].astype(np.int64)
        packed = np.cumsum(lengths) - lengths
        rings = {key: values[used] for key, values in info.items()} | {"ringstart": packed.astype(np.uint64)}
        return rings, packed[position] + self.pixels - starts[ring], int(lengths.sum())

    @property
    def _legendre_norm(self) -> Array:
        return np.sqrt((2 * self.scales + 1) / (4 * np.pi))

    @property
    def _zonal(self) -> dict[str, Any]:
        return {"spin": 0, "lmax": 3 * self.nside - 1, "mmax": 0, "geometry": "GL"}


def degraded(geometry: Geometry, nside: int) -> tuple[Geometry, Index]:
    """The cells, no finer than `nside`, that hold these pixels, and the row of each pixel's cell."""
    if not isinstance(geometry, Sphere) or geometry.nside <= nside:
        return geometry, np.arange(len(geometry.pixels))
    owners = healpix_base(nside).vec2pix(geometry.positions)
    used = np.bincount(owners) > 0
    return Sphere(nside, np.flatnonzero(used), geometry.frame), np.cumsum(used)[owners] - 1


@lru_cache(maxsize=8)
def _real_modes(lmax: int) -> tuple[Index, Array]:
    """Where the 2ℓ + 1 real coefficients of each ℓ lie in the a_ℓm, and their normalisation."""
    ell = np.repeat(_multipoles(lmax), 2)
    slot = np.arange(len(ell))
    zonal = slot < 2 * (lmax + 1)
    order = slot[~zonal | (slot % 2 == 0)]
    order = order[np.argsort(ell[order], kind="stable")]
    return order, np.where(zonal[order], 1.0, np.sqrt(2))


@lru_cache(maxsize=8)
def _multipoles(lmax: int) -> Index:
    """The ℓ of each a_ℓm, in the usual m-major order."""
    return np.concatenate([np.arange(m, lmax + 1) for m in range(lmax + 1)])
