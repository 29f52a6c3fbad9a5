"""The paper's flat, periodic, additive world: d = s + c + n."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from darksignal_cli.core.seeds import child_seed, stream
from darksignal_cli.core.survey import Footprint, World
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.mocks.fields import smooth_maps, with_correlation
from darksignal_cli.mocks.flat_signals import SIGNALS, EventField
from darksignal_cli.mocks.flat_templates import (
    CONTAMINATIONS,
    TEMPLATE_NAMES,
    template,
    true_footprint,
    unit_contamination,
)
from darksignal_cli.mocks.recipe import MockRecipe

CHOICES = {
    "signal": tuple(SIGNALS),
    "contamination": CONTAMINATIONS,
    "covariates": ("templates", "white", "coordinates", "smooth"),
}
RANGES = {
    "size": (16, 2048),
    "signal_sd": (1e-6, 1e6),
    "amplitude": (0, 1e6),
    "rho": (0, 1),
    "masked": (0, 0.9),
    "depth_noise": (0, 2),
    "template_noise": (0, 100),
    "spurious": (0, 100),
    "covariate_count": (1, 100),
    "covariate_slope": (0, 8),
}
MIN_PIXELS_PER_TEMPLATE = 10


@dataclass(frozen=True)
class FlatWorld:
    """The settings of a simulated world. The defaults are the paper's canonical one; the noise has s.d. 1.

    The contamination and ρ follow the six true templates. The settings from `template_noise` on change only
    what the corrector is handed.
    """

    size: int = 64
    signal_sd: float = 1.0
    contamination: str = "linear"
    amplitude: float = 1.5
    rho: float = 0.3
    signal: str = "power-law"
    masked: float = 0.0
    depth_noise: float = 0.0
    template_noise: float = 0.0
    drop: Sequence[str] = ()
    spurious: int = 0
    covariates: str = "templates"
    covariate_count: int = 6
    covariate_slope: float = 3.0

    def __post_init__(self) -> None:
        for name, (low, high) in RANGES.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise InputError(f"`{name}` must be between {low:g} and {high:g}, not {value:g}.")
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"Unknown {name} {getattr(self, name)!r}. Use {', '.join(choices)}.")
        dropped = {name.upper() for name in ([self.drop] if isinstance(self.drop, str) else self.drop)}
        if not dropped < set(TEMPLATE_NAMES):
            raise InputError(f"`drop` takes some, but not all, of {', '.join(TEMPLATE_NAMES)}.")
        object.__setattr__(self, "drop", tuple(sorted(dropped)))
        self._check_covariates()

    def recipe(self, seed: int, index: int = 0) -> MockRecipe:
        """The signal model and noise of world number `index`, with the templates that a corrector is handed."""
        return self._handed(self._true_recipe(seed, index), seed, index)

    def draw(self, seed: int, index: int = 0) -> World:
        recipe = self._true_recipe(seed, index)
        signal = self._signal(recipe, seed, index)
        response = unit_contamination(self.contamination, recipe.footprint, signal, stream(seed, "response", index))
        return self._observe(recipe, signal, response, seed, index)

    def draw_pair(self, seed: int, index: int, *, new_sky: bool, trained_on: str | None) -> tuple[World, World]:
        """A world to fit on, and world number `index` to apply the fit to.

        A new sky has its own templates, signal and noise. Both respond alike to their templates, unless the
        first has a response of its own from the family `trained_on`.
        """
        seeds = (child_seed(seed, "new sky") if new_sky else seed, seed)
        skies = [self._true_recipe(each, index) for each in seeds]
        signals = [self._signal(recipe, each, index) for recipe, each in zip(skies, seeds, strict=True)]
        # A response is normalised on its footprint, so only on both at once is it one function of the templates.
        both = _stacked(skies[0].footprint, skies[1].footprint)
        shared = unit_contamination(self.contamination, both, np.concatenate(signals), stream(seed, "response", index))
        responses = np.split(shared, [len(signals[0])])
        if trained_on is not None:
            responses[0] = unit_contamination(trained_on, skies[0].footprint, signals[0], stream(seed, "shift", index))
        train, test = (self._observe(*parts, index) for parts in zip(skies, signals, responses, seeds, strict=True))
        return train, test

    def event_rows(self, seed: int, index: int = 0) -> Index | None:
        """Where the events of world number `index` are, if its signal has any."""
        if self.signal != "events":
            return None
        field = self._true_recipe(seed, index).draw_signal
        assert isinstance(field, EventField)
        return field.centres(stream(seed, "signal", index))

    def _check_covariates(self) -> None:
        if self.drop and self.covariates != "templates":
            raise InputError("`covariates` replaces the templates, so there is none to `drop`.")
        if self.covariate_count != FlatWorld.covariate_count and self.covariates not in ("white", "smooth"):
            raise InputError("`covariate_count` needs `covariates` white or smooth.")
        if self.covariate_slope != FlatWorld.covariate_slope and self.covariates != "smooth":
            raise InputError("`covariate_slope` needs `covariates` smooth.")
        pixels, count = round(self.size**2 * (1 - self.masked)), self.covariate_count + self.spurious
        if pixels < MIN_PIXELS_PER_TEMPLATE * count:
            raise InputError(f"{pixels} unmasked pixels are too few for {count} templates. Raise `size`.")

    def _true_recipe(self, seed: int, index: int) -> MockRecipe:
        grid = Flat((self.size, self.size), np.arange(self.size**2), periodic=True)
        footprint = true_footprint(grid, stream(seed, "templates", index))
        if self.masked:
            holes = smooth_maps(grid, 1, stream(seed, "mask", index))[:, 0]
            footprint = footprint.subset(np.sort(np.argsort(holes)[round(self.masked * len(holes)) :]))
        if self.depth_noise:
            variance = np.exp(-2 * self.depth_noise * template(footprint, "DEPTH"))
            footprint = replace(footprint, noise_scale=variance / variance.mean())
        spectrum, field = SIGNALS[self.signal](replace(grid, pixels=footprint.geometry.pixels), self.signal_sd)
        return MockRecipe(footprint, spectrum, field, 1.0, "Gaussian", False)

    def _signal(self, recipe: MockRecipe, seed: int, index: int) -> Array:
        rng = stream(seed, "signal", index)
        return with_correlation(recipe.draw_signal(rng), recipe.footprint.span, self.rho, self.signal_sd, rng)

    def _observe(self, recipe: MockRecipe, signal: Array, response: Array, seed: int, index: int) -> World:
        return self._handed(recipe, seed, index).observe(
            signal, self.amplitude * response, stream(seed, "noise", index)
        )

    def _handed(self, recipe: MockRecipe, seed: int, index: int) -> MockRecipe:
        footprint = recipe.footprint
        columns = self._covariates(footprint, stream(seed, "covariates", index))
        if self.spurious:
            smooth = smooth_maps(footprint.geometry, self.spurious, stream(seed, "spurious", index))
            columns |= _numbered("SPURIOUS", smooth)
        maps = np.column_stack(list(columns.values()))
        if self.template_noise:
            errors = stream(seed, "template noise", index).standard_normal(maps.shape)
            maps += self.template_noise * maps.std(axis=0) * errors
        return replace(recipe, footprint=footprint.with_templates(maps, tuple(columns)))

    def _covariates(self, footprint: Footprint, rng: np.random.Generator) -> dict[str, Array]:
        if self.covariates == "white":
            return _numbered("WHITE", rng.standard_normal((len(footprint), self.covariate_count)))
        if self.covariates == "smooth":
            return _numbered(
                "COVARIATE", smooth_maps(footprint.geometry, self.covariate_count, rng, self.covariate_slope)
            )
        if self.covariates == "coordinates":
            return dict(zip(("ROW", "COLUMN"), footprint.geometry.positions.T, strict=True))
        return {name: template(footprint, name) for name in TEMPLATE_NAMES if name not in self.drop}


def _numbered(prefix: str, maps: Array) -> dict[str, Array]:
    return {f"{prefix}_{number}": column for number, column in enumerate(maps.T, 1)}


def _stacked(first: Footprint, second: Footprint) -> Footprint:
    assert isinstance(first.geometry, Flat)
    geometry = replace(first.geometry, pixels=np.concatenate([first.geometry.pixels, second.geometry.pixels]))
    templates = np.vstack([first.templates, second.templates])
    return Footprint(geometry, templates, first.template_names, np.ones(len(templates)))
