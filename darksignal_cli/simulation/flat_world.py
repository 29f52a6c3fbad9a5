"""The paper's flat, periodic, additive world: d = s + c + n."""

from dataclasses import dataclass

import numpy as np

from darksignal_cli.core.seeds import stream
from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.core.survey import Footprint, World
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.simulation.fields import GaussianField, smooth_maps, with_correlation
from darksignal_cli.simulation.responses import RESPONSES
from darksignal_cli.simulation.sky import Sky

TEMPLATE_NAMES = ("DEPTH", "EXTINCTION", "STARS", "SEEING", "AIRMASS", "STRIPES")
STAR_DUST_CORRELATION = 0.9
SIGNAL_SLOPE = 2.0


@dataclass(frozen=True)
class FlatWorld:
    """The settings of a simulated world. The defaults are the paper's canonical one; the noise has s.d. 1."""

    size: int = 64
    signal_sd: float = 1.0
    contamination: str = "linear"
    amplitude: float = 1.5
    rho: float = 0.3

    def __post_init__(self) -> None:
        if not 16 <= self.size <= 2048:
            raise InputError(f"--size must be between 16 and 2048, not {self.size}.")
        if self.contamination not in ("none", *RESPONSES):
            raise InputError(f"Unknown contamination {self.contamination!r}. Use none, {', '.join(RESPONSES)}.")
        if not (1e-6 <= self.signal_sd <= 1e6 and 0 <= self.amplitude <= 1e6):
            raise InputError("--signal-sd must be positive and --amplitude zero or more, both below 1e6.")

    def sky(self, seed: int, index: int = 0) -> Sky:
        """The templates, signal model and noise of world number `index`."""
        geometry = Flat((self.size, self.size), np.arange(self.size**2), periodic=True)
        spectrum = Spectrum.power_law(geometry, SIGNAL_SLOPE, geometry.turnover).with_sd(geometry, self.signal_sd)
        footprint = _footprint(geometry, stream(seed, "templates", index))
        return Sky(footprint, spectrum, GaussianField.of(geometry, spectrum), 1.0, "Gaussian", False)

    def draw(self, seed: int, index: int = 0) -> World:
        sky = self.sky(seed, index)
        rng = stream(seed, "signal", index)
        signal = with_correlation(sky.draw_signal(rng), sky.footprint.span, self.rho, self.signal_sd, rng)
        response = None
        if self.contamination != "none":
            response = self.amplitude * RESPONSES[self.contamination](sky.footprint, stream(seed, "response", index))
        return sky.observe(signal, response, stream(seed, "noise", index))


def _footprint(geometry: Flat, rng: np.random.Generator) -> Footprint:
    depth, extinction, own_stars, seeing, airmass, wobble = smooth_maps(geometry, 6, rng).T
    stars = STAR_DUST_CORRELATION * extinction + np.sqrt(1 - STAR_DUST_CORRELATION**2) * own_stars
    scan_phase = 2 * np.pi * (4 * geometry.positions[:, 0] / geometry.shape[0] + rng.random())
    stripes = np.sqrt(2) * np.sin(scan_phase + 0.3 * wobble)
    templates = np.column_stack([depth, extinction, stars, seeing, airmass, stripes])
    return Footprint(geometry, templates, TEMPLATE_NAMES, np.ones(len(templates)))
