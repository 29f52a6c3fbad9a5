"""What weights and templates alone can show: a bound on the signal that the weights can have erased."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from darksignal_cli.core.results import Estimate
from darksignal_cli.core.seeds import stream
from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.bands import Band, band_means
from darksignal_cli.geometry.base import Array
from darksignal_cli.metrics.band_response import band_power
from darksignal_cli.metrics.jackknife import Jackknife, leave_one_out
from darksignal_cli.simulation.fields import GaussianField

FORCED_LOSS_MOCKS = 64
LINKS: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "F": (np.positive, np.positive),
    "1/F": (np.reciprocal, np.reciprocal),
    "log F": (np.log, np.exp),
}


@dataclass(frozen=True)
class BandBound:
    band: Band
    forced_loss: Estimate
    whole_bound: float
    remainder_bound: float


@dataclass(frozen=True)
class WeightEvidence:
    link: str
    degrees_of_freedom: int
    explained: float
    bands: tuple[BandBound, ...]


def examine_weights(
    footprint: Footprint, weights: Array, spectrum: Spectrum, bands: Sequence[Band], seed: int
) -> WeightEvidence:
    """By Cauchy–Schwarz, a map r can erase at most √(P_r/P_s) of a band."""
    span = footprint.span
    remainders = {
        link: weights * inverse(span.predict(forward(1 / weights), footprint.templates)) - 1
        for link, (forward, inverse) in LINKS.items()
    }
    link = min(remainders, key=lambda name: np.nan_to_num(span.variance(remainders[name]), nan=np.inf))
    power = band_power(footprint, bands, [weights, remainders[link]])
    signal = band_means(footprint.geometry, bands, spectrum.at(footprint.geometry.mode_scales))
    bounds = np.sqrt(np.einsum("bii->ib", power) / signal)
    explained = 1 - span.variance(remainders[link]) / span.variance(weights) if np.ptp(weights) > 0 else 1.0
    rows = map(BandBound, bands, forced_loss(footprint, spectrum, bands, seed).estimates(), *bounds)
    return WeightEvidence(link, span.rank, explained, tuple(rows))


def forced_loss(footprint: Footprint, spectrum: Spectrum, bands: Sequence[Band], seed: int) -> Jackknife:
    """The share of each band that linear regression loses to chance overlap with the templates."""
    field, powers = GaussianField.of(footprint.geometry, spectrum), []
    for index in range(FORCED_LOSS_MOCKS):
        signal = field(stream(seed, "forced loss", index))
        powers.append(band_power(footprint, bands, [signal, footprint.span.project(signal)]))
    power = leave_one_out(powers)
    return Jackknife(power[..., 0, 1] / power[..., 0, 0])
