"""The fields that a team analyses together: redshift bins, and perhaps a tracer such as CMB lensing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np

from darksignal_cli.core.inputs import InputFile, Inputs
from darksignal_cli.core.results import InputSummary, Provenance
from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.core.survey import Footprint
from darksignal_cli.core.tracer import AlignedTracer
from darksignal_cli.errors import InputError
from darksignal_cli.experiments.transfer.bins import Bin
from darksignal_cli.geometry.bands import MIN_MODES, Band, band_means, gate_bands, log_bands, weighted_modes
from darksignal_cli.geometry.base import Array, Geometry
from darksignal_cli.geometry.sphere import Sphere, pixel_window
from darksignal_cli.grading.survey_setup import Source
from darksignal_cli.io.tracer import Tracer
from darksignal_cli.mocks.correlated import CorrelatedFields
from darksignal_cli.mocks.matched_recipe import Assumptions
from darksignal_cli.mocks.recipe import SkySummary
from darksignal_cli.statistics.spectra import Spectra
from darksignal_cli.statistics.tracer_cross import smooth_power
from darksignal_cli.theory.angular import Theory

Sources = Source | Mapping[str, Inputs]
Sky = Callable[[np.random.Generator], list[Array]]
"""Draws the signal of every field."""

GALAXIES, TRACER = "galaxies", "tracer"
# The covariance of n bins has about n⁴ elements.
MAX_BINS = 12
# Correlations are measured from here upward, clear of the few modes that corrections and their errors reach.
FIRST_CLEAN_MULTIPOLE = 10


@dataclass(frozen=True, eq=False)
class OneField:
    draw: Callable[[np.random.Generator], Array]

    def __call__(self, rng: np.random.Generator) -> list[Array]:
        return [self.draw(rng)]


@dataclass(frozen=True, eq=False)
class Collection:
    bins: Sequence[Bin]
    tracer: AlignedTracer | None = None
    """On the first bin's pixels."""
    theory: Theory | None = None
    theory_terms: Array | None = None
    """`Theory.spectra`, before the pixels smooth them."""

    @classmethod
    def of(
        cls,
        source: Sources,
        assume: Assumptions | None,
        seed: int,
        *,
        tracer: Tracer | None = None,
        theory: Theory | None = None,
        fnl: bool = False,
        blind: bool = False,
    ) -> Self:
        sources = named_sources(source, theory)
        maps = [each for each in sources.values() if isinstance(each, Inputs)]
        grids = [each.footprint.geometry.describe() for each in maps]
        if (len(sources) > 1 or tracer or theory) and not (maps and grids[0]["kind"] == "sphere"):
            raise InputError("Several bins, a `tracer` and `nz` each need your maps, as HEALPix.")
        if any(grid != grids[0] for grid in grids) or len({each.survey is None for each in maps}) > 1:
            raise InputError("The bins must share one Nside and frame, and all have data or none.")
        if len(sources) > MAX_BINS:
            raise InputError(f"There are {len(sources)} bins, and at most {MAX_BINS} can be analysed together.")
        if (len(sources) > 1 or tracer) and theory is None and maps[0].survey is None:
            raise InputError("Without data, only `nz` and `bias` can say how the fields correlate. Give them.")
        if tracer and tracer.foregrounds:
            raise InputError(
                "`tracer_foregrounds` applies to tests of the real sky, and these spectra keep every mode."
            )
        if tracer:
            sources = {name: tracer.recorded_in(each) for name, each in zip(sources, maps, strict=True)}
        assumptions, terms = [assume] * len(sources), None
        if theory:
            assume, ell = assume or Assumptions(), maps[0].footprint.geometry.scales
            if assume.spectrum or assume.signal_sd:
                raise InputError("`nz` gives the mocks their spectrum, so it takes no `spectrum` or `signal_sd`.")
            terms = theory.spectra(len(ell) - 1, lensing=tracer is not None, fnl=fnl)
            spectra = (Spectrum(ell, terms[0, i, i], "from linear theory") for i in range(len(sources)))
            assumptions = [replace(assume, spectrum=each) for each in spectra]
        bins = [Bin.of(*named, each, seed, blind) for named, each in zip(sources.items(), assumptions, strict=True)]
        return cls(bins, tracer.on(bins[0].footprint) if tracer else None, theory, terms)

    @property
    def geometry(self) -> Geometry:
        return self.bins[0].footprint.geometry

    @property
    def has_data(self) -> bool:
        return self.bins[0].whole.survey is not None

    @property
    def seed(self) -> int:
        return self.bins[0].whole.seed

    @cached_property
    def footprints(self) -> list[Footprint]:
        own = [each.footprint for each in self.bins]
        return own + ([replace(own[0], coverage=self.tracer.mask, noise_scale=None)] if self.tracer else [])

    def statistic(self, bands: Sequence[Band], without_dipole: bool = False) -> Spectra:
        names = [each.name or GALAXIES for each in self.bins] + [TRACER] * (self.tracer is not None)
        return Spectra(names, self.footprints, bands, self.tracer is not None, without_dipole)

    @cached_property
    def response(self) -> Array:
        """What pixels and the tracer's filter make of a theory spectrum, with axes (field, field, ℓ)."""
        assert isinstance(self.geometry, Sphere)
        ell, count = self.geometry.scales, len(self.footprints)
        response = np.tile(pixel_window(self.geometry.nside, ell) ** 2 * (ell > 0), (count, count, 1))
        if self.tracer:
            response[-1], response[:, -1] = self.tracer.response, self.tracer.response
            response[-1, -1] = 0
        return response

    @cached_property
    def terms(self) -> Array:
        """The pixelised spectra as a polynomial in f_NL, with axes (term, field, field, ℓ).

        A tracer's own spectrum is the measured one, noise included. Without theory there is one term: two bins have a
        constant correlation coefficient, and a tracer's cross-spectrum is proportional to the bin's own.
        """
        ell, count = self.geometry.scales, len(self.footprints)
        terms = (
            np.zeros((1, count, count, len(ell))) if self.theory_terms is None else self.theory_terms * self.response
        )
        for i, each in enumerate(self.bins):
            terms[0, i, i] = each.whole.recipe.spectrum.at(ell)
        if self.tracer:
            power = smooth_power(
                self.geometry, weighted_modes(self.geometry, self.tracer.mask, [self.tracer.values])[0]
            )
            terms[0, -1, -1] = np.interp(ell, self.geometry.mode_scales, power) * (ell > 0)
        if self.theory_terms is None and count > 1:
            self._fit_cross_spectra(terms[0])
        return terms

    def sky(self, spectra: Array | None = None) -> Sky:
        """With these pixelised spectra, which have axes (field, field, ℓ), or else the assumed ones."""
        recipe = self.bins[0].whole.recipe
        if len(self.footprints) == 1:
            return OneField(
                (recipe if spectra is None else recipe.with_spectrum(self.spectrum(spectra, 0))).draw_signal
            )
        lognormal = [each.whole.recipe.multiplicative for each in self.bins] + [False] * (self.tracer is not None)
        geometries = [each.geometry for each in self.footprints]
        return CorrelatedFields.of(geometries, self.terms[0] if spectra is None else spectra, lognormal)

    def spectrum(self, spectra: Array, field: int) -> Spectrum:
        power = np.maximum(spectra[field, field], 0)
        return replace(self.bins[field].whole.recipe.spectrum, scales=self.geometry.scales, power=power)

    def mismatch(self, bands: Sequence[Band], spectra: Array | None = None) -> str | None:
        """Why mocks with these spectra, or the assumed ones, cannot stand for the data over these bands, if so."""
        if not self.has_data:
            return None
        thin = sum(band.modes for band in bands) < MIN_MODES
        broad = gate_bands(self.geometry, bands[0].low, None if thin else bands[-1].high - 1)
        for field, each in enumerate(self.bins):
            each = each if spectra is None else each.with_spectrum(self.spectrum(spectra, field))
            if (found := each.whole.resemblance(broad)) and found.problem:
                return f"in {each.name}, {found.problem}" if each.name else found.problem
        return None

    def skies(self) -> dict[str, SkySummary]:
        return {each.name or GALAXIES: each.whole.sky_summary() for each in self.bins}

    def record(self, files: Sequence[InputFile] = (), **options: Any) -> tuple[Provenance, InputSummary]:
        """The two parts that every result starts with."""
        options |= {"theory": self.theory.describe()} if self.theory else {}
        files = (*files, *(self.theory.files if self.theory else ()))
        records = [each.whole.record(**options) for each in self.bins]
        every_file = dict.fromkeys([*(file for each, _ in records for file in each.files), *files])
        notes = [note for _, each in records for note in each.notes] + list(self.tracer.notes if self.tracer else ())
        provenance, summary = records[0]
        return replace(provenance, files=tuple(every_file)), replace(summary, notes=tuple(dict.fromkeys(notes)))

    def _fit_cross_spectra(self, spectra: Array) -> None:
        """Fills in each cross-spectrum's shape, times its inverse-variance amplitude in the corrected data."""
        geometry, every_band = self.geometry, log_bands(self.geometry)
        statistic = self.statistic([band for band in every_band if band.low >= FIRST_CLEAN_MULTIPOLE] or every_band)
        maps = [
            each.apply([region.clean_survey for region in each.regions], each.whole.fitted_response).values
            for each in self.bins
            if each.whole.fitted_response is not None
        ]
        measured = statistic.by_pair(statistic(maps + ([self.tracer.values] if self.tracer else [])))
        power = dict(zip(statistic.pairs, measured, strict=True))
        for i, j in combinations(range(len(spectra)), 2):
            shape = np.sqrt(spectra[i, i] * spectra[j, j])
            if self.tracer and j == len(self.bins):
                shape = spectra[i, i] * self.tracer.response / np.maximum(self.response[i, i], 1e-300)
            model = band_means(geometry, statistic.bands, shape[geometry.mode_scales.astype(int)])
            weight = model * [band.modes for band in statistic.bands] / (power[i, i] * power[j, j])
            spectra[i, j] = spectra[j, i] = shape * (weight @ power[i, j]) / (weight @ model + 1e-300)


def named_sources(source: Sources, theory: Theory | None) -> dict[str, Source]:
    """One for each bin. Before there are data, each of the theory's samples is a bin on the same footprint."""
    sources: dict[str, Source] = dict(source) if isinstance(source, Mapping) else {"": source}
    if not sources:
        raise InputError("There are no bins to analyse.")
    if theory is None or len(theory.samples) == len(sources):
        return sources
    only, *others = sources.values()
    if others or (isinstance(only, Inputs) and only.survey is not None):
        raise InputError(f"Give one `nz` for each bin, in order: there are {len(sources)}, not {len(theory.samples)}.")
    return {f"bin{number}": only for number in range(1, len(theory.samples) + 1)}
