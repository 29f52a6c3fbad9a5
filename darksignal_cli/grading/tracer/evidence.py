"""All that an audit learns from a tracer."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from darksignal_cli.core.results import NOT_IN_JSON, Estimate
from darksignal_cli.geometry.bands import Band, band_means, merged_bands
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.tracer.erasure import ErasedShare
from darksignal_cli.grading.tracer.measurement import TracerMeasurement
from darksignal_cli.grading.tracer.templates import TemplateSignal

SHOWN_BANDS, SHOWN_MODES = 10, 40


@dataclass(frozen=True, eq=False)
class CrossSpectra:
    """Pseudo-C_ℓ with the tracer in narrow bands, for a figure. Each curve has axes (value or 1σ error, band)."""

    scales: Array
    before: Array
    after: Array | None
    selection: Array


@dataclass(frozen=True)
class TracerEvidence:
    name: str
    erased: Estimate
    """The share of the sample's correlation with the tracer, summed over all the gated scales that it has."""
    chance_loss: float
    overlap: float
    """The share of the footprint that the tracer covers."""
    bands: tuple[ErasedShare, ...]
    untested: tuple[Band, ...]
    """Gated scales at which the tracer has no power."""
    detection: float | None
    """The significance of the data's own correlation with the tracer, in σ. It is None without data."""
    untestable: str | None
    """Why the tracer can give no PASS, if so."""
    templates: tuple[TemplateSignal, ...]
    """With the slopes that the weights have."""
    overall: ErasedShare = field(metadata=NOT_IN_JSON)
    spectra: CrossSpectra | None = field(metadata=NOT_IN_JSON, repr=False)

    @property
    def holding(self) -> tuple[str, ...]:
        """The templates through which the weights erase signal."""
        return tuple(each.name for each in self.templates if each.holds_signal)


def untested_scales(measured: TracerMeasurement, gated: Sequence[Band]) -> tuple[Band, ...]:
    ranges = (gated[0].low, measured.bands[0].low), (measured.bands[-1].high, gated[-1].high)
    return tuple(merged_bands(measured.footprint.geometry, edges, 0)[0] for edges in ranges if edges[0] < edges[1])


def cross_spectra(measured: TracerMeasurement, weights: Array) -> CrossSpectra:
    """The errors are Gaussian, √(C^xx·C^κκ/modes), and only for the eye."""
    geometry, cross, weights = measured.footprint.geometry, measured.cross, weights[measured.rows]
    edges = np.unique(np.geomspace(measured.bands[0].low, measured.bands[-1].high, SHOWN_BANDS + 1).round())
    bands = merged_bands(geometry, edges.astype(int).tolist(), SHOWN_MODES)

    def curve(values: Array) -> Array:
        modes = cross.modes([values])[0]
        both, first, second = band_means(geometry, bands, np.array([modes * cross.tracer, modes**2, cross.tracer**2]))
        return np.array([both, np.sqrt(first * second / [band.modes for band in bands])])

    scales, survey, given = (
        band_means(geometry, bands, geometry.mode_scales),
        measured.survey,
        measured.tracer.cross_spectrum,
    )
    if survey is not None:
        return CrossSpectra(scales, curve(survey.values), curve((1 + survey.values) * weights), curve(1 / weights))
    assert given is not None
    expected = given.at(scales) * np.interp(scales, geometry.scales, measured.tracer.response)
    return CrossSpectra(scales, np.array([expected, 0 * expected]), None, curve(1 / weights))
