"""One box of semi-analytic reionization (Battaglia et al. 2013), and its 21 cm slices.

A box's first axis is the line of sight.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from darksignal_cli.plugin import Array
from darksignal_tau.cosmology import background, top_hat
from darksignal_tau.settings import Mode, Simulation

LARGE_SCALE_BIAS = 0.593
SMOOTHING_RADIUS = 1.0
"""In Mpc/h: the scale on which the bias was fitted."""


@dataclass(frozen=True, eq=False)
class Box:
    cubes: dict[Mode, Array]
    labels: dict[str, float]
    """τ and what produced it. The duration is the redshift interval from 25% to 75% of the volume ionised."""


class Simulator:
    """Draws boxes, keeping what they all share."""

    def __init__(self, settings: Simulation) -> None:
        self.settings = settings
        self.background = background(settings.cosmology.value)
        self.redshifts = np.array(settings.layout.redshifts)
        self.shape = (settings.grid,) * 3
        axis = 2 * np.pi * fft.fftfreq(settings.grid, settings.box_size / settings.grid)
        self.k_parallel = np.abs(axis)[:, None, None]
        self.k_perpendicular = np.hypot(axis[:, None], axis[: settings.grid // 2 + 1])

    def draw(self, rng: np.random.Generator) -> Box:
        settings = self.settings
        midpoint, alpha, k0 = (rng.uniform(*limits) for limits in (settings.midpoint, settings.alpha, settings.k0))
        modes = self.density_modes(rng)
        density = fft.irfftn(modes, self.shape)
        growth = float(self.background.growth(midpoint))
        reionized_at = self.reionization_redshift(growth * modes, midpoint, alpha, k0)
        tau = self.background.optical_depth(np.ravel(reionized_at), np.maximum(1 + growth * density, 0).ravel())
        late, early = np.quantile(reionized_at, [0.25, 0.75])
        # Real slices lie too far apart for one box to hold, so each takes a plane at random.
        planes = rng.integers(settings.grid, size=len(self.redshifts))
        labels = {"tau": tau, "midpoint": midpoint, "duration": float(early - late), "alpha": alpha, "k0": k0}
        return Box(self.observe(density, reionized_at, planes), labels)

    def density_modes(self, rng: np.random.Generator) -> np.ndarray:
        """The Fourier transform of a Gaussian linear density contrast, today."""
        return fft.rfftn(rng.standard_normal(self.shape, np.float32)) * self._amplitude

    def reionization_redshift(self, modes: np.ndarray, midpoint: float, alpha: float, k0: float) -> Array:
        """z_re = z̄ + (1 + z̄) δ_z, where δ_z(k) = b(k) δ(k) and `modes` is δ(k) at the midpoint z̄."""
        bias = LARGE_SCALE_BIAS / (1 + self._k / k0) ** alpha
        return midpoint + (1 + midpoint) * fft.irfftn(modes * (bias * self._smoothing), self.shape)

    def observe(self, density: Array, reionized_at: Array, planes: np.ndarray) -> dict[Mode, Array]:
        """For each redshift, one plane of the box's brightness temperature in mK, less its mean."""
        cubes = {mode: np.zeros(self.settings.layout.shape, np.float32) for mode in Mode}
        last_ionised = reionized_at.min()
        for number, (z, growth, brightness, slope) in enumerate(self._epochs):
            if z > last_ionised:
                temperature = np.maximum(brightness + brightness * growth * density, 0) * (reionized_at < z)
                cubes[Mode.FULL][number] = temperature[planes[number]]
                cubes[Mode.CUT][number] = self.without_wedge(temperature, slope, planes[number])
        return {mode: cube - cube.mean(axis=(1, 2), keepdims=True) for mode, cube in cubes.items()}

    def without_wedge(self, temperature: Array, slope: float, plane: int) -> Array:
        """One plane of the box once the modes with k∥ < slope · k⊥ are gone."""
        grid = self.settings.grid
        # Beyond these columns every k∥ lies in the wedge, so they need no further transform.
        columns = np.count_nonzero(slope * self.k_perpendicular[0] <= self.k_parallel.max())
        modes = fft.fft2(fft.rfft(temperature)[..., :columns], axes=(0, 1))
        modes *= self.k_parallel >= slope * self.k_perpendicular[:, :columns]
        return fft.irfft2(fft.ifft(modes, axis=0)[plane], (grid, grid))

    @cached_property
    def _k(self) -> np.ndarray:
        return np.hypot(self.k_parallel, self.k_perpendicular).astype(np.float32)

    @cached_property
    def _amplitude(self) -> np.ndarray:
        cell = self.settings.box_size / self.settings.grid
        return np.sqrt(self.background.power(self._k.astype(float)) / cell**3).astype(np.float32)

    @cached_property
    def _smoothing(self) -> np.ndarray:
        return top_hat(SMOOTHING_RADIUS * self._k.astype(float)).astype(np.float32)

    @cached_property
    def _epochs(self) -> list[list[float]]:
        z, known = self.redshifts, self.background
        return np.column_stack([z, known.growth(z), known.neutral_brightness(z), known.wedge_slope(z)]).tolist()
