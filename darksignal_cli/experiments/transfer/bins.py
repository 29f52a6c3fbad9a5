"""One redshift bin with its imaging regions: its data, and mocks that are corrected as the data are."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from darksignal_cli.core.corrector import SELECTION_FLOOR, Correction, apply_prediction
from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.core.survey import Footprint, Survey, World
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.grading.regions import split, undivided
from darksignal_cli.grading.survey_setup import Source, SurveySetup
from darksignal_cli.methods.method import Method
from darksignal_cli.mocks.matched_recipe import Assumptions
from darksignal_cli.mocks.planted import modulated
from darksignal_cli.statistics.outliers import screened


@dataclass(frozen=True, eq=False)
class Contrast:
    """A map, with the variance of its shot noise in each pixel."""

    values: Array
    shot_noise: Array


@dataclass(frozen=True, eq=False)
class MockBin:
    """What a corrector meets in each region, and the truth, which has one mean density for the whole footprint."""

    worlds: Sequence[World]
    signal: Array
    clean: Contrast


@dataclass(frozen=True, eq=False)
class Bin:
    """`whole` has the signal's spectrum. Each region has a density, a selection and a fit of its own."""

    name: str
    whole: SurveySetup
    regions: Sequence[SurveySetup]
    rows: Sequence[Index]

    @classmethod
    def of(cls, name: str, source: Source, assume: Assumptions | None, seed: int, blind: bool) -> Self:
        if not (isinstance(source, Inputs) and source.regions):
            setup = SurveySetup.of(source, assume, seed, blind).prepared()
            return cls(name, setup, [setup], [np.arange(len(setup.footprint))])
        regions = [SurveySetup.of(part, assume, seed, blind).prepared() for part in split(source).values()]
        rows, whole = list(source.regions.values()), undivided(source)
        if source.survey is not None:
            whole = replace(whole, fitted_response=_joined(rows, (each.fitted_response for each in regions)))
        return cls(name, SurveySetup.of(whole, assume, seed, blind).prepared(), regions, rows)

    @property
    def footprint(self) -> Footprint:
        return self.whole.footprint

    @property
    def surveys(self) -> list[Survey]:
        """The data of each region, if there are any."""
        return [each.survey for each in self.regions if each.survey]

    @property
    def shot_noise(self) -> Array:
        """Its variance in each pixel, before any weights."""
        return _joined(self.rows, (each.recipe.noise / each.footprint.precision for each in self.regions))

    def with_spectrum(self, spectrum: Spectrum) -> Self:
        """With another signal, and no new fit to the data."""
        setup = self.whole
        assert setup.inputs
        inputs = replace(setup.inputs, fitted_response=setup.fitted_response)
        return replace(self, whole=replace(setup, source=inputs, stored_recipe=setup.recipe.with_spectrum(spectrum)))

    def fit(self, method: Method, surveys: Sequence[Survey]) -> Array:
        """The method's response, fitted to the data of each region without any outliers that would swamp it."""
        return _joined(self.rows, (method.correct(screened(each), self.whole.seed).prediction for each in surveys))

    def apply(self, surveys: Sequence[Survey], response: Array) -> Contrast:
        corrections = [apply_prediction(each, response[rows]) for each, rows in zip(surveys, self.rows, strict=True)]
        return self._contrast(corrections)

    def weighted(self, surveys: Sequence[Survey]) -> Contrast:
        """The data under the weights that they were loaded with, normalised in each region."""
        corrections = []
        for survey, region in zip(surveys, self.regions, strict=True):
            assert region.inputs and region.inputs.weight_map
            given = region.inputs.weight_map.values
            weights = given / np.average((1 + survey.values) * given, weights=survey.coverage)
            corrections.append(Correction(1 / weights - 1, (1 + survey.values) * weights - 1, weights))
        return self._contrast(corrections)

    def baselines(self) -> Iterator[Contrast]:
        """The data, corrected for each selection that they allow."""
        return (self.apply([each.clean_survey for each in self.regions], draw) for draw in self.selections())

    def selections(self) -> Iterator[Array]:
        return (_joined(self.rows, draws) for draws in zip(*(each.selections for each in self.regions), strict=True))

    def linear_residual(self, values: Array) -> Array:
        return linear_residual([each.footprint for each in self.regions], self.rows, values)

    def observe(self, signal: Array, response: Array, rng: np.random.Generator) -> MockBin:
        worlds, cleans = [], []
        for region, rows in zip(self.regions, self.rows, strict=True):
            world = region.recipe.observe(signal[rows], response[rows], rng)
            clean = world.signal + world.noise
            if len(self.rows) > 1 and world.survey.multiplicative:
                # Counts were normalised to the region's own mean, which took that mean's signal and noise with it.
                error = np.sqrt(region.recipe.noise / region.footprint.precision.sum())
                clean = (1 + clean) * rng.normal(1 + region.footprint.span.coverage @ world.signal, error) - 1
            worlds.append(self._with_own_mean(world))
            cleans.append(clean)
        return self._mock(worlds, signal, _joined(self.rows, cleans))

    def contaminate(self, clean: Array, response: Array) -> MockBin:
        """A user's mock does not hold its signal and noise apart, so the whole of it counts as signal."""
        worlds = []
        for region, rows in zip(self.regions, self.rows, strict=True):
            recipe, own = region.recipe, clean[rows]
            selection = np.maximum(1 + response[rows], SELECTION_FLOOR) if recipe.multiplicative else None
            values = own + response[rows] if selection is None else (1 + own) * selection - 1
            survey = Survey(
                recipe.footprint, values, recipe.multiplicative, 1 / recipe.noise if recipe.poisson else None
            )
            worlds.append(self._with_own_mean(World(survey, own, values - own, np.zeros_like(own), selection)))
        return self._mock(worlds, clean, clean)

    def correct(self, method: Method, mock: MockBin, seed: int, pattern: Array | None = None) -> Contrast:
        """The mock after the method, with a true `pattern` such as a dipole planted in it first."""
        worlds = [
            world if pattern is None else replace(world, survey=modulated(world.survey, pattern[rows]))
            for world, rows in zip(mock.worlds, self.rows, strict=True)
        ]
        return self._contrast([method.correct(world, seed) for world in worlds])

    def _with_own_mean(self, world: World) -> World:
        return world if len(self.rows) == 1 else replace(world, survey=modulated(world.survey, 0.0))

    def _mock(self, worlds: Sequence[World], signal: Array, clean: Array) -> MockBin:
        weights = None
        if worlds[0].selection is not None:
            weights = 1 / _joined(self.rows, (world.selection for world in worlds))
        return MockBin(worlds, signal, Contrast(clean, self._shot_noise(clean, weights)))

    def _contrast(self, corrections: Sequence[Correction]) -> Contrast:
        values = _joined(self.rows, (each.corrected for each in corrections))
        weights = None if corrections[0].weights is None else _joined(self.rows, (each.weights for each in corrections))
        return Contrast(values, self._shot_noise(values, weights))

    def _shot_noise(self, corrected: Array, weights: Array | None) -> Array:
        """Σw² over a pixel's objects: w²·(1 + δ)/n̄, where w·(1 + δ) is one plus the corrected contrast."""
        return self.shot_noise if weights is None else self.shot_noise * weights * (1 + corrected)


def linear_residual(regions: Sequence[Footprint], rows: Sequence[Index], values: Array) -> Array:
    """What least squares on a constant and the templates, in each region, leaves of a map."""
    pieces = (
        each.span.centre(values[at]) - each.span.project(values[at]) for each, at in zip(regions, rows, strict=True)
    )
    return _joined(rows, pieces)


def _joined(rows: Sequence[Index], pieces: Iterable[Array | None]) -> Array:
    whole = np.empty(sum(map(len, rows)))
    for at, piece in zip(rows, pieces, strict=True):
        whole[at] = piece
    return whole
