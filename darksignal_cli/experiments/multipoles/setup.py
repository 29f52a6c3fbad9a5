"""From a user's catalogue to the mocks that match it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.optimize import brentq

from darksignal_cli.core.corrector import weights_from
from darksignal_cli.core.inputs import InputFile, Inputs
from darksignal_cli.core.results import InputSummary, Provenance
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.experiments.multipoles.galaxies import Galaxies, check_randoms_cover, read_mock
from darksignal_cli.experiments.multipoles.measurement import Measurement
from darksignal_cli.experiments.multipoles.settings import RANGES, MultipoleSettings
from darksignal_cli.experiments.multipoles.survey import SpectroscopicSurvey
from darksignal_cli.geometry.bands import gate_bands
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.regions import split
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.io.catalogue.objects import Catalogue
from darksignal_cli.io.options import ReadOptions
from darksignal_cli.io.sources import record_file
from darksignal_cli.methods.method import Method
from darksignal_cli.statistics.outliers import screened
from darksignal_cli.volume.clustering import Clustering
from darksignal_cli.volume.selection import Objects

Sample = Inputs | Mapping[str, Inputs]
"""From `load` or `load_bins`, of a catalogue with redshifts."""

THEORY_K = np.geomspace(1e-5, 30, 1500)
NEEDS_CATALOGUE = "P(k) needs a catalogue with redshifts as the data, and its footprint from `randoms` or a `mask`."


@dataclass(frozen=True)
class VolumeSummary:
    """What the mocks and the estimator assume. A `bias` that was fitted to the data is None in a blind run."""

    area: float
    """In deg²."""
    z_min: float
    z_max: float
    z_effective: float
    objects: float
    """The number of unweighted objects with the data's shot noise."""
    bias: float | None
    bias_is_fitted: bool
    growth_rate: float
    fkp_power: float
    normalisation: float
    """I = ∫ d³x n̄² w², summed over the grids."""
    cell: float
    grids: tuple[tuple[int, ...], ...]

    def sentence(self) -> str:
        value = "withheld (`blind`)" if self.bias is None else f"{self.bias:.2f}"
        return (
            f"The volume has {self.objects:,.0f} objects on {self.area:,.0f} deg² from z = {self.z_min:.2f} to "
            f"{self.z_max:.2f}, clustered as at z = {self.z_effective:.2f} with a "
            f"{'fitted ' * self.bias_is_fitted}bias of {value}. FKP weights take P₀ = {self.fkp_power:,.0f}."
        )


@dataclass(frozen=True, eq=False)
class MultipoleSetup:
    bins: Sequence[Inputs]
    settings: MultipoleSettings
    reading: ReadOptions
    galaxies: Galaxies
    """The data, or else the first of the user's mocks."""
    survey: SpectroscopicSurvey
    measurement: Measurement
    own_mocks: tuple[InputFile, ...]
    seed: int

    @classmethod
    def of(
        cls, sample: Sample | None, settings: MultipoleSettings, seed: int, own_mocks: Sequence[str | Path] = ()
    ) -> Self:
        """Makes every refusal, and nothing slow."""
        bins = list(sample.values()) if isinstance(sample, Mapping) else [sample]
        if not bins or not all(isinstance(each, Inputs) and each.survey is not None for each in bins):
            raise InputError(NEEDS_CATALOGUE)
        loaded = [each for each in bins if each]
        reading = _reading(loaded)
        if not (catalogues := Catalogue.reopen(loaded[0].files, "data", loaded[0].read_options)):
            raise InputError(NEEDS_CATALOGUE)
        frame = loaded[0].footprint.geometry.describe()["frame"]
        galaxies = Galaxies.read(catalogues, reading, frame)
        survey = SpectroscopicSurvey.of(loaded, galaxies, reading.zbins, settings.cosmology, settings.fkp_power)
        randoms = Catalogue.reopen(loaded[0].files, "randoms", loaded[0].read_options)
        check_randoms_cover(galaxies, survey.geometry, randoms, reading)
        if files := tuple(record_file(Path(path), "mock") for path in own_mocks):
            survey = survey.like((str(file.path), read_mock(file.path, reading, frame)) for file in files)
            galaxies = read_mock(files[0].path, reading, frame)
        edges = settings.bin_edges(survey.area * np.diff(survey.bin_edges[[0, -1]] ** 3)[0] / 3)
        measurement = Measurement.of(survey.volumes, edges, settings.multipoles, settings.cell)
        return cls(loaded, settings, reading, galaxies, survey, measurement, files, seed)

    @cached_property
    def clustering(self) -> Clustering:
        cosmology, z = self.settings.cosmology, self.survey.effective_redshift
        matter = cosmology.power(THEORY_K * cosmology.h, z) * cosmology.h**3
        unbiased = Clustering(THEORY_K, matter, 1.0, float(cosmology.growth_rate(z)) if self.settings.rsd else 0.0)
        return replace(unbiased, bias=self.settings.bias or self._fitted_bias(unbiased))

    @cached_property
    def covariance(self) -> Array:
        """Of one measurement of the multipoles, flattened from axes (multipole, bin)."""
        with one_thread():
            return self.measurement.window.covariance(self.clustering.power)

    @property
    def sigma(self) -> Array:
        return np.sqrt(np.diag(self.covariance)).reshape(len(self.measurement.ells), -1)

    @property
    def parts(self) -> list[Inputs]:
        return [part for inputs in self.bins for part in split(inputs).values()]

    def selection(self, contamination: str) -> Array:
        """F, with axes (redshift bin, pixel): 1, or what the reference model fits to each part of the data."""
        if contamination not in ("none", "fitted"):
            raise InputError(f"For P(k), `contamination` takes none or fitted, not {contamination!r}.")

        def of_part(part: Inputs) -> Array:
            response = SurveySetup.of(part, None, self.seed).fitted_response if contamination == "fitted" else None
            return (
                np.ones(len(part.footprint))
                if response is None
                else 1 / weights_from(response, part.footprint.coverage)
            )

        return self.survey.maps((part, of_part(part)) for part in self.parts)

    def unlike_data(self, blind: bool) -> str | None:
        """Why no log-normal mock can stand for the corrected maps, if none can."""
        for part in self.parts:
            found = SurveySetup.of(part, None, self.seed, blind).resemblance(gate_bands(part.footprint.geometry))
            if found and found.problem:
                return found.problem
        return None

    def summary(self, blind: bool = False) -> VolumeSummary:
        survey, grids, fitted = self.survey, self.measurement.grids, self.settings.bias is None
        return VolumeSummary(
            survey.area * np.degrees(1) ** 2,
            survey.redshifts[0],
            survey.redshifts[-1],
            survey.effective_redshift,
            sum(volume.integral(1, 0) for volume in survey.volumes),
            None if blind and fitted else self.clustering.bias,
            fitted,
            self.clustering.growth_rate,
            self.settings.fkp_power,
            sum(volume.normalisation for volume in survey.volumes),
            grids[0].cell,
            tuple(grid.shape for grid in grids),
        )

    def record(self, **options: Any) -> tuple[Provenance, InputSummary]:
        first = self.bins[0]
        whole = replace(
            first,
            regions={},
            notes=tuple(dict.fromkeys(note for part in self.parts for note in part.notes)),
            files=(*first.files, *self.own_mocks),
            read_options=self.reading.given(),
        )
        return SurveySetup.of(whole, None, self.seed).record(statistic="pk", **vars(self.settings), **options)

    def _fitted_bias(self, unbiased: Clustering) -> float:
        """From the upper half of the monopole's bins, after linear regression, which removes little there."""
        with one_thread():
            window, measured = self.measurement.window, self.measurement(self._corrected(), (), shuffled=True)[-1, 0]
        modes = np.diff(self.measurement.edges**3)
        modes[: len(modes) // 2] = 0

        def excess(bias: float) -> float:
            return float(modes @ (window(replace(unbiased, bias=bias).multipoles(window.k))[0] - measured))

        low, high, _ = RANGES["bias"]
        if not excess(low) < 0 < excess(high):
            raise InputError(f"No linear bias from {low:g} to {high:g} fits this catalogue's monopole. Give `bias`.")
        return float(brentq(excess, low, high, xtol=1e-4))

    def _corrected(self) -> list[Objects]:
        """The objects, weighted so that they project to the loaded maps as linear regression corrects them.

        Those maps have the vetoes of a mask finer than their pixels. Outliers that would swamp a fit are left out.
        """
        survey = self.survey
        samples = survey.place(self.galaxies)
        counts = wanted = survey.project(samples, [objects.weights for objects in samples])
        if not self.own_mocks:
            maps = ((each, screened(each.survey)) for each in self.parts if each.survey)
            wanted = survey.maps((each, 1 + data.values) for each, data in maps)
            for part in survey.parts:
                coverage = part.footprint.coverage
                wanted[part.bin, part.rows] *= coverage * counts[part.bin, part.rows].sum() / coverage.sum()
        factors = survey.fit_weights(Method("linear"), wanted, wanted, self.seed) * wanted / np.maximum(counts, 1e-30)
        pairs = zip(samples, survey.on_objects(factors, samples), strict=True)
        return [replace(objects, weights=objects.weights * each) for objects, each in pairs]


def _reading(bins: Sequence[Inputs]) -> ReadOptions:
    """The options that read every bin at once."""
    each = [ReadOptions(**inputs.read_options) for inputs in bins]
    if len(bins) == 1:
        return each[0]
    if not all(a.zbins and b.zbins and a.zbins[-1] == b.zbins[0] for a, b in pairwise(each)):
        raise InputError("For P(k), the bins must be consecutive `zbins` of one catalogue.")
    return replace(each[0], zbins=(*(options.zbins[0] for options in each), each[-1].zbins[-1]))
