"""The mock sky for a user's footprint: their density and spectrum, or stated defaults."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Geometry
from darksignal_cli.geometry.sphere import Sphere, pixel_window
from darksignal_cli.mocks.recipe import MockRecipe
from darksignal_cli.mocks.spectrum_fit import TURNOVERS, fit_spectrum

# The default sky has this signal s.d. and this many galaxies in a pixel of Nside 64.
REFERENCE_GRID = Sphere(64, np.arange(1))
REFERENCE_SD = 0.07
REFERENCE_DENSITY = 200.0
# A binned spectrum may start this many times above the lowest scale; its first value is held below that.
FIRST_BIN_LIMIT = 5


@dataclass(frozen=True)
class Assumptions:
    """What the user knows of their signal and noise. Anything left as None is measured, or has a default.

    The last three shape the worlds of `simulate`, `decompose` and `crossfit`; the controls set their own.
    """

    spectrum: Spectrum | None = None
    signal_sd: float | None = None
    density: float | None = None
    noise_sd: float | None = None
    contamination: str | None = None
    amplitude: float | None = None
    rho: float | None = None

    def __post_init__(self) -> None:
        for name in ("signal_sd", "density", "noise_sd"):
            value = getattr(self, name)
            if value is not None and not 1e-6 <= value <= 1e9:
                raise InputError(f"`{name}` must be between 1e-6 and 1e9, not {value:g}.")
        if self.amplitude is not None and not 0 <= self.amplitude <= 1e6:
            raise InputError(f"`amplitude` must be between 0 and 1e6, not {self.amplitude:g}.")
        if self.amplitude is not None and self.contamination == "none":
            raise InputError("`contamination=none` has no `amplitude`.")
        if self.density is not None and self.noise_sd is not None:
            raise InputError("`density` and `noise_sd` both set the noise: give one of them.")


def matched_recipe(inputs: Inputs, assumed: Assumptions, turnovers: Sequence[int] = TURNOVERS) -> MockRecipe:
    geometry, survey = inputs.footprint.geometry, inputs.survey
    on_sphere = isinstance(geometry, Sphere)
    multiplicative = survey.multiplicative if survey else on_sphere or assumed.density is not None
    noise, noise_origin = _known_noise(inputs, assumed, multiplicative)
    spectrum, upper_limit = assumed.spectrum and _on_pixels(assumed.spectrum, geometry), False
    if survey is not None and (spectrum is None or noise is None):
        fit = fit_spectrum(survey, noise, spectrum, turnovers)
        spectrum, noise, upper_limit = fit.spectrum, fit.noise, fit.is_upper_limit and assumed.signal_sd is None
    assert noise is not None
    spectrum = spectrum or default_spectrum(geometry, multiplicative)
    if assumed.signal_sd is not None:
        spectrum = replace(spectrum.with_sd(geometry, assumed.signal_sd), origin=f"{spectrum.origin}, rescaled")
    poisson = multiplicative and assumed.noise_sd is None and (survey is None or survey.density is not None)
    return MockRecipe.of(inputs.footprint, spectrum, noise, noise_origin, multiplicative, poisson, upper_limit)


def default_spectrum(geometry: Geometry, multiplicative: bool = True) -> Spectrum:
    shape = Spectrum.power_law(geometry, 1.3, geometry.turnover)
    if isinstance(geometry, Sphere):
        reference = Spectrum.power_law(REFERENCE_GRID, 1.3, geometry.turnover)
        spectrum = shape.scaled(REFERENCE_SD**2 / reference.variance(REFERENCE_GRID))
    else:
        spectrum = shape.with_sd(geometry, REFERENCE_SD if multiplicative else 1.0)
    return replace(spectrum, origin=f"{shape.origin}, the default")


def _known_noise(inputs: Inputs, assumed: Assumptions, multiplicative: bool) -> tuple[float | None, str]:
    geometry = inputs.footprint.geometry
    if assumed.noise_sd is not None:
        return assumed.noise_sd**2, "from `noise_sd`"
    if assumed.density is not None:
        return 1 / assumed.density, "from `density`"
    if inputs.survey is None:
        if isinstance(geometry, Sphere):
            return REFERENCE_GRID.pixel_area / geometry.pixel_area / REFERENCE_DENSITY, "the default"
        return 1 / REFERENCE_DENSITY if multiplicative else 1.0, "the default"
    if inputs.survey.density is not None:
        return 1 / inputs.survey.density, "Poisson, at the data's density"
    if inputs.noise is not None:
        return inputs.noise, "recorded in the file"
    return None, "measured from the data's smallest scales"


def _on_pixels(spectrum: Spectrum, geometry: Geometry) -> Spectrum:
    """A theory C_ℓ times the window of a disc of one pixel's area, which needs no downloaded table."""
    if spectrum.scales[-1] < geometry.max_scale or spectrum.scales[0] > FIRST_BIN_LIMIT * geometry.min_scale:
        raise InputError(
            f"The spectrum ({spectrum.origin}) covers {spectrum.scales[0]:g} to {spectrum.scales[-1]:g}, and "
            f"these maps need {geometry.scale_name} = {geometry.min_scale} to {geometry.max_scale}."
        )
    if spectrum.pixelised or not isinstance(geometry, Sphere):
        return spectrum
    ell = geometry.scales
    return Spectrum(ell, spectrum.at(ell) * pixel_window(geometry.nside, ell) ** 2, spectrum.origin, pixelised=True)
