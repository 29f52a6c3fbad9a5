"""One box of semi-analytic reionization (Battaglia et al. 2013), and its 21 cm slices.

A box's first axis is the line of sight.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, linalg

from darksignal_cli.plugin import Array
from darksignal_tau.cosmology import Background, draw_background, top_hat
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
        self.redshifts = np.array(settings.layout.redshifts)
        self.shape = (settings.grid,) * 3
        self._waves = np.rint(fft.fftfreq(settings.grid) * settings.grid).astype(np.int32)
        self._fourier = linalg.dft(settings.grid)
        # Functions of |k| are tabulated by the squared number of waves across the box, a whole number.
        self._k = 2 * np.pi / settings.box_size * np.sqrt(np.arange(3 * (settings.grid // 2) ** 2 + 1))

    def draw(self, rng: np.random.Generator) -> Box:
        settings = self.settings
        midpoint, alpha, k0 = (rng.uniform(*limits) for limits in (settings.midpoint, settings.alpha, settings.k0))
        known = draw_background(settings.cosmology, rng)
        modes = self.density_modes(known, rng)
        density = fft.irfftn(modes, self.shape)
        growth = float(known.growth(midpoint))
        reionized_at = self.reionization_redshift(growth * modes, midpoint, alpha, k0)
        tau = known.optical_depth(np.ravel(reionized_at), np.maximum(1 + growth * density, 0).ravel())
        late, early = np.sort(reionized_at, axis=None)[[density.size // 4, 3 * density.size // 4]]
        # Real slices lie too far apart for one box to hold, so each takes a plane at random.
        planes = rng.integers(settings.grid, size=len(self.redshifts))
        labels = {"tau": tau, "midpoint": midpoint, "duration": float(early - late), "alpha": alpha, "k0": k0}
        return Box(self.observe(known, density, reionized_at, planes), labels | known.parameters)

    def density_modes(self, known: Background, rng: np.random.Generator) -> np.ndarray:
        """δ(k) = w(k) √(P(k) / V_cell), for unit white noise w: a Gaussian linear density contrast, today."""
        cell = self.settings.box_size / self.settings.grid
        amplitude = self._on_grid(np.sqrt(known.power(self._k) / cell**3))
        return fft.rfftn(rng.standard_normal(self.shape, np.float32)) * amplitude

    def reionization_redshift(self, modes: np.ndarray, midpoint: float, alpha: float, k0: float) -> Array:
        """z_re = z̄ + (1 + z̄) δ_z, where δ_z(k) = b(k) δ(k) and `modes` is δ(k) at the midpoint z̄."""
        bias = LARGE_SCALE_BIAS / (1 + self._k / k0) ** alpha * top_hat(SMOOTHING_RADIUS * self._k)
        return midpoint + (1 + midpoint) * fft.irfftn(modes * self._on_grid(bias), self.shape)

    def observe(self, known: Background, density: Array, reionized_at: Array, planes: np.ndarray) -> dict[Mode, Array]:
        """For each redshift, one plane of T = T₀(z) x_HI (1 + D(z) δ) in mK, less its mean. Axes (redshift, y, x)."""
        cubes = {mode: np.zeros(self.settings.layout.shape, np.float32) for mode in Mode}
        last_ionised, redshifts = reionized_at.min(), self.redshifts
        epochs = [redshifts, known.growth(redshifts), known.neutral_brightness(redshifts), known.wedge_slope(redshifts)]
        gas = np.empty_like(density)
        for number, (z, growth, brightness, slope) in enumerate(np.transpose(epochs).tolist()):
            if z > last_ionised:
                # δ + 1 / D, where it is neutral. In place, since these passes are most of a box's cost.
                np.add(density, 1 / growth, out=gas)
                gas *= (reionized_at < z) & (gas > 0)
                cubes[Mode.FULL][number] = brightness * growth * gas[planes[number]]
                cubes[Mode.CUT][number] = brightness * growth * self.without_wedge(gas, slope, planes[number])
        return {mode: cube - cube.mean(axis=(1, 2), keepdims=True) for mode, cube in cubes.items()}

    def without_wedge(self, temperature: Array, slope: float, plane: int) -> Array:
        """One plane of the box once the modes with k∥ < slope · k⊥ are gone."""
        grid, waves = self.settings.grid, self._waves
        # Beyond these k⊥ every k∥ lies in the wedge. Summing the few that are left is quicker than a whole transform.
        rows = np.flatnonzero(slope * np.abs(waves) <= grid // 2)
        columns = rows[rows <= grid // 2]
        fourier = self._fourier.astype(np.result_type(temperature, np.complex64), copy=False)
        along_x = temperature.reshape(-1, grid) @ fourier.take(columns, axis=1).view(temperature.dtype)
        modes = fourier[rows] @ along_x.view(fourier.dtype).reshape(grid, grid, -1)
        modes = fourier @ modes.reshape(grid, -1)
        modes *= np.abs(waves)[:, None] >= slope * np.hypot(waves[rows, None], columns).ravel()
        result = np.zeros((grid, grid // 2 + 1), fourier.dtype)
        result[rows, : len(columns)] = (fourier[plane].conj() @ modes).reshape(len(rows), -1) / grid
        return fft.irfft2(result, (grid, grid))

    def _on_grid(self, table: Array) -> np.ndarray:
        squares = self._waves**2
        return table.astype(np.float32)[squares[:, None, None] + squares[:, None] + squares[: len(squares) // 2 + 1]]
