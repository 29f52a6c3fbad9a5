"""A tracer set against one footprint: the bands that it can test, and the sample's own cross-power with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Self

import numpy as np

from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.seeds import stream
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.core.tracer import AlignedTracer
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.bands import GATE_EDGES, MIN_MODES, Band, band_slices, merged_bands
from darksignal_cli.geometry.base import Array, Geometry, Index
from darksignal_cli.io.tracer import TooLittleOverlap, Tracer
from darksignal_cli.statistics.tracer_cross import TracerCross

# The audit's own edges, and one more where a tracer has the most to say.
BAND_EDGES = tuple(sorted({*GATE_EDGES, 60}))
# Below this significance the sample's correlation with the tracer is too weak to divide by.
DETECTION_SIGMAS = 4.0
# Noise keeps any independent map's correlation with the counts below this.
SAME_MAP = 0.999
EXPECTATION_MOCKS = 48


@dataclass(frozen=True, eq=False)
class TracerMeasurement:
    """`footprint` and `survey` keep only the pixels that the tracer covers, which are `rows` of the whole."""

    tracer: AlignedTracer
    footprint: Footprint
    survey: Survey | None
    rows: Index
    cross: TracerCross
    seed: int

    @classmethod
    def of(
        cls, inputs: Inputs, tracer: Tracer, lmin: int | None = None, lmax: int | None = None, seed: int = 0
    ) -> Self:
        """Over the multipoles from `lmin` to `lmax` at which the tracer has power."""
        aligned = tracer.on(inputs.footprint)
        rows = np.flatnonzero(aligned.mask)
        footprint, survey = inputs.footprint.subset(rows), inputs.survey and inputs.survey.subset(rows)
        _check_usable(aligned, aligned.values[rows], survey)
        bands = _bands(footprint.geometry, aligned, lmin, lmax)
        cross = TracerCross.of(footprint.geometry, footprint.coverage * aligned.mask[rows], bands, aligned.values[rows])
        cross = cross if aligned.imprint is None else cross.without(aligned.imprint[None, rows])
        return cls(aligned, footprint, survey, rows, cross, seed)

    @property
    def bands(self) -> Sequence[Band]:
        return self.cross.bands

    @cached_property
    def without_foregrounds(self) -> TracerCross:
        declared = np.isin(self.footprint.template_names, self.tracer.foregrounds)
        return self.cross.without(self.footprint.templates.T[declared]) if declared.any() else self.cross

    @cached_property
    def as_stored(self) -> TracerCross | None:
        """With the imprint of the tracer's mask left in, if it had one."""
        if self.tracer.imprint is None:
            return None
        stored = (self.tracer.values + self.tracer.imprint)[self.rows]
        return TracerCross.of(self.cross.geometry, self.cross.mask, self.bands, stored)

    @cached_property
    def data_modes(self) -> Array | None:
        return None if self.survey is None else self.cross.modes([self.survey.values])[0]

    def denominator(self, cross: TracerCross) -> tuple[Array, Array]:
        """X(δ) by band, and its scatter. With no data it is the user's cross-spectrum, as this mask would see it."""
        if self.data_modes is None:
            return self._expected, np.zeros((len(self.bands), len(cross.tracer)))
        if cross is self.cross:
            return self._measured
        return cross.sums(self.data_modes), cross.scatter(self.data_modes)

    @cached_property
    def detection(self) -> float | None:
        """The significance, in σ, of the data's correlation with the tracer, over the run of bands where it is most."""
        if self.data_modes is None:
            return None
        sums, scatter = self._measured
        return float(np.max(np.abs(self.runs @ sums) / np.linalg.norm(self.runs @ scatter, axis=1)))

    @property
    def is_detected(self) -> bool:
        return self.detection is None or self.detection >= DETECTION_SIGMAS

    @property
    def undetected_sentence(self) -> str:
        return (
            f"{self.tracer.name} does not correlate with the data at {DETECTION_SIGMAS:g}σ, so it can show nothing; "
            "check its frame and ordering, or use a tracer that overlaps the sample more"
        )

    @cached_property
    def runs(self) -> Array:
        """Each band alone, then each with all those above it, as rows of zeros and ones."""
        count = len(self.bands)
        return np.vstack([np.eye(count), np.triu(np.ones((count, count)))[:-1]])

    def span_of(self, run: Array) -> Band:
        first, last = (self.bands[i] for i in np.flatnonzero(run)[[0, -1]])
        return merged_bands(self.footprint.geometry, [first.low, last.high], 0)[0]

    def fields(self, geometry: Geometry, power: Array) -> Iterator[Array]:
        return (geometry.draw(power, stream(self.seed, "tracer", index)) for index in range(EXPECTATION_MOCKS))

    def band_sums(self, products: Array) -> Array:
        return np.array([products[a:b].sum() for a, b in band_slices(self.footprint.geometry, self.bands)])

    @cached_property
    def _measured(self) -> tuple[Array, Array]:
        assert self.data_modes is not None
        return self.cross.sums(self.data_modes), self.cross.scatter(self.data_modes)

    @cached_property
    def _expected(self) -> Array:
        """A mask couples a cross-spectrum as it does an auto-spectrum, so fields with that power measure the effect."""
        assert self.tracer.cross_spectrum is not None
        geometry = self.footprint.geometry
        power = self.tracer.cross_spectrum.at(geometry.scales) * self.tracer.response
        if not all(power[band.low : band.high].any() for band in self.bands):
            raise InputError(f"The cross-spectrum ({self.tracer.cross_spectrum.origin}) is 0 on scales that are gated.")
        fields = self.fields(geometry, power)
        return np.mean([self.band_sums(self.cross.modes([field])[0] ** 2) for field in fields], axis=0)


def check_tracer(tracer: Tracer, names: Sequence[str]) -> None:
    """That it is one, and that its foregrounds are among the templates `names`."""
    if not isinstance(tracer, Tracer):
        raise InputError(f"`tracer` takes the result of load_tracer(), not a {type(tracer).__name__}.")
    if unknown := [name for name in tracer.foregrounds if name not in names]:
        nearest = get_close_matches(unknown[0], names, 1, cutoff=0)
        raise InputError(
            f"`tracer_foregrounds` names {unknown[0]}, which is not a template. Did you mean {nearest[0]}?"
        )


def _check_usable(tracer: AlignedTracer, values: Array, survey: Survey | None) -> None:
    if survey is not None and tracer.cross_spectrum is not None:
        raise InputError("`data` and `tracer_cross_cl` both give the sample's correlation with the tracer: give one.")
    if survey is None and tracer.cross_spectrum is None:
        raise InputError(
            "A `tracer` measures a share of the sample's own correlation with it. Give the counts with `data`, or that "
            "cross-spectrum with `tracer_cross_cl`."
        )
    if survey is None and not tracer.frames_stated:
        raise InputError(
            f"{tracer.name}, or the other maps, state no frame. With no data a wrong frame would pass any weights, so "
            "give both frames with `file_frame`."
        )
    if survey is not None and abs(np.corrcoef(values, survey.values)[0, 1]) > SAME_MAP:
        raise InputError(f"{tracer.name} is the data itself. A tracer must be an independent map.")


def _bands(geometry: Geometry, tracer: AlignedTracer, lmin: int | None, lmax: int | None) -> tuple[Band, ...]:
    low = max(geometry.min_scale if lmin is None else max(lmin, 1), tracer.lmin)
    last = min(geometry.max_scale if lmax is None else lmax, tracer.lmax)
    if table := tracer.cross_spectrum:
        low, last = max(low, int(np.ceil(table.scales[0]))), min(last, int(table.scales[-1]))
    edges = [low, *(edge for edge in BAND_EDGES if low < edge < last * 0.9), last + 1]
    bands = merged_bands(geometry, edges, MIN_MODES) if low <= last else ()
    if not bands or bands[0].modes < MIN_MODES:
        raise TooLittleOverlap(
            f"{tracer.name} has power at {tracer.lmin} ≤ ℓ ≤ {tracer.lmax}, and shares fewer than {MIN_MODES} modes "
            "with the survey on the scales to be tested. Widen `lmin` and `lmax`, or leave out `tracer`."
        )
    return bands
