"""What SKA-Low makes of a cube: its thermal noise and its resolution. tools21cm supplies the array."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from astropy import units
from astropy.cosmology import Planck18
from scipy import fft

from darksignal_cli.plugin import Array
from darksignal_tau.cosmology import background
from darksignal_tau.settings import Layout, Mode

LINE = 1420.405751768 * units.MHz
CORE_METRES = 1000.0
"""The diameter of the array's dense core. Beyond it baselines are too sparse to image the signal."""
TRACK_HOURS, DECLINATION = 6, -30.0
RING_METRES = 20.0


@dataclass(frozen=True, eq=False)
class Telescope:
    """Arrays have axes (redshift, k_y, k_x), as a slice's real transform has."""

    beam: Array
    noise: Mapping[Mode, Array]
    """In mK, before the beam: the standard deviation that a pixel would have if every mode were as noisy."""

    @classmethod
    def ska_low(cls, layout: Layout, hours: float) -> Self:
        """The radiometer equation gives a mode of a slice the variance

            σ² = (λ² SEFD / 2 k_B)² / (Δν t n(u) Ω_pixel),

        where n(u) is the density of baselines and their mirrors in the uv plane, and Δν is a cell's depth. The beam is
        Gaussian, of FWHM λ / 1 km. The cut removes the same share of the noise's k∥ as of the signal's.
        Angles and frequencies are Planck18's for every box, so that the noise says nothing of a box's cosmology.
        """
        import tools21cm

        z, grid = np.array(layout.redshifts)[:, None, None], layout.grid
        frequency, cell = LINE / (1 + z), layout.box_size / grid / Planck18.h * units.Mpc
        pixel = (cell / Planck18.comoving_distance(z)).to_value(units.one)
        channel = (frequency * cell / (1 + z) * Planck18.efunc(z) / Planck18.hubble_distance).to_value(units.Hz)
        wavelength = frequency.to_value(units.m, units.spectral())
        cycles = np.hypot(fft.fftfreq(grid)[:, None], fft.rfftfreq(grid))
        metres = cycles / pixel * wavelength
        rings = baseline_density()
        density = rings[np.minimum(metres / RING_METRES, len(rings) - 1).astype(int)] * wavelength**2
        sefd = tools21cm.get_SEFD(frequency.to_value(units.MHz), sefd_data="SKA1-LOW") * units.Jy / units.sr
        brightness = sefd.to_value(units.mK, units.brightness_temperature(frequency))
        seen = (density > 0) & (cycles > 0)
        noise = seen * brightness / (pixel * np.sqrt(channel * 3600 * hours * np.where(seen, density, 1)))
        along, slope = np.sort(np.abs(fft.fftfreq(grid))), background("Planck18").wedge_slope(z)
        kept = 1 - np.searchsorted(along, slope * cycles) / grid
        beam = seen * np.exp(-((np.pi * metres / CORE_METRES) ** 2) / (4 * np.log(2)))
        return cls(beam, {Mode.FULL: noise, Mode.CUT: noise * np.sqrt(kept)})

    def observe(self, cubes: Mapping[Mode, Array], rng: np.random.Generator) -> dict[Mode, Array]:
        shape = next(iter(cubes.values())).shape
        white = fft.rfft2(rng.standard_normal(shape, np.float32))
        return {
            mode: fft.irfft2(self.beam * (fft.rfft2(cube) + self.noise[mode] * white), shape[1:]).astype(np.float32)
            for mode, cube in cubes.items()
        }


@cache
def baseline_density() -> Array:
    """Baselines and their mirrors per square metre, in rings of projected length, over a track about the meridian.

    This is the full array of 512 stations (AA4). The last ring, and so everything beyond three cores, is empty.
    """
    import tools21cm

    stations = tools21cm.get_SKA_Low_layout("AA4", unit="xyz", verbose=False).to_value(units.m)
    first, second = np.triu_indices(len(stations), 1)
    hours = np.arange(TRACK_HOURS) + 0.5
    tracks = tools21cm.earth_rotation_effect(stations[first] - stations[second], hours, 3600, TRACK_HOURS, DECLINATION)
    edges = np.arange(0, 3 * CORE_METRES, RING_METRES)
    counts = np.histogram(np.hypot(tracks[..., 0], tracks[..., 1]), edges)[0] / TRACK_HOURS
    return np.append(2 * counts / (np.pi * np.diff(edges**2)), 0)
