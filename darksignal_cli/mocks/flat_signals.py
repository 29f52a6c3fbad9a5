"""The four signal families of the flat world."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.mocks.fields import GaussianField, LogNormalField

SLOPE = 2.0
FEATURE_SCALE, FEATURE_WIDTH, FEATURE_SHARE = 8.0, 0.75, 0.5
PIXELS_PER_EVENT, EVENT_WIDTH, EVENT_SHARE = 256, 1.5, 0.9

Field = Callable[[np.random.Generator], Array]


@dataclass(frozen=True, eq=False)
class EventField:
    """Equal Gaussian bumps at random pixels, on a weak background."""

    geometry: Flat
    background: GaussianField
    event_sd: float

    def centres(self, rng: np.random.Generator) -> Index:
        """The rows at which a call with the same generator state puts its events."""
        pixels = len(self.geometry.pixels)
        return rng.choice(pixels, max(pixels // PIXELS_PER_EVENT, 1), replace=False)

    def __call__(self, rng: np.random.Generator) -> Array:
        spikes = np.bincount(self.centres(rng), minlength=len(self.geometry.pixels)).astype(float)
        profile = _event_profile(self.geometry).reshape(self.geometry.shape)
        events = np.fft.ifft2(np.fft.fft2(self.geometry.image(spikes, 0.0)) * profile).real.flat[self.geometry.pixels]
        return self.event_sd * (events - events.mean()) / events.std() + self.background(rng)


def _power_law(geometry: Flat, sd: float) -> tuple[Spectrum, Field]:
    spectrum = _continuum(geometry, sd)
    return spectrum, GaussianField.of(geometry, spectrum)


def _lognormal(geometry: Flat, sd: float) -> tuple[Spectrum, Field]:
    # Drawn as a contrast of unit variance, so that the signal-to-noise ratio does not change its skewness.
    field, spectrum = LogNormalField.of(geometry, _continuum(geometry, 1.0)), _continuum(geometry, sd)
    return replace(spectrum, origin=f"{spectrum.origin}, log-normal"), lambda rng: sd * field(rng)


def _feature(geometry: Flat, sd: float) -> tuple[Spectrum, Field]:
    peak = np.exp(-0.5 * ((geometry.scales - FEATURE_SCALE) / FEATURE_WIDTH) ** 2)
    spectrum = _mixture(geometry, sd, peak, FEATURE_SHARE, f"a narrow peak at k = {FEATURE_SCALE:g}")
    return spectrum, GaussianField.of(geometry, spectrum)


def _events(geometry: Flat, sd: float) -> tuple[Spectrum, Field]:
    spectrum = _mixture(geometry, sd, _event_profile(geometry) ** 2, EVENT_SHARE, "sparse events")
    background = GaussianField.of(geometry, _continuum(geometry, sd * np.sqrt(1 - EVENT_SHARE)))
    return spectrum, EventField(geometry, background, sd * np.sqrt(EVENT_SHARE))


SIGNALS = {"power-law": _power_law, "lognormal": _lognormal, "feature": _feature, "events": _events}


def _continuum(geometry: Flat, sd: float) -> Spectrum:
    return Spectrum.power_law(geometry, SLOPE, geometry.turnover).with_sd(geometry, sd)


def _mixture(geometry: Flat, sd: float, extra: Array, share: float, name: str) -> Spectrum:
    """The power law, with `share` of the variance moved into the power `extra`."""
    continuum = _continuum(geometry, sd)
    scales, first = np.unique(geometry.scales, return_index=True)
    added = Spectrum(scales, extra[first]).with_sd(geometry, sd)
    power = (1 - share) * continuum.power + share * added.power
    return replace(continuum, power=power, origin=f"{continuum.origin}, with {name}")


def _event_profile(geometry: Flat) -> Array:
    """The Fourier transform of one event."""
    return np.exp(-2 * (np.pi * EVENT_WIDTH * geometry.scales / max(geometry.shape)) ** 2)
