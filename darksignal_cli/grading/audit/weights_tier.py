"""What weights and templates alone can show.

Fixed weights do not respond to an injected signal, so nothing here measures a transfer. By Cauchy–Schwarz, a map
r can erase at most √(P_r/P_s) of a band and add at most P_r/P_s, and that bound is all that can be proved.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from darksignal_cli.core.results import Estimate
from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.bands import Band, band_means
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.audit.forced_loss import forced_losses
from darksignal_cli.grading.audit.smooth_part import RemainderKind, remainder_kind, smooth_part
from darksignal_cli.statistics.band_response import band_power

# DESI clips its weights to this range.
USUAL_RANGE = (0.5, 2.0)

Risk = Literal["low", "moderate", "high", "unknown"]


@dataclass(frozen=True)
class BandBound:
    band: Band
    forced_loss: Estimate
    """Of linear regression on these templates."""
    basis_loss: Estimate
    """Of least squares on the basis that explains the weights."""
    whole_bound: float
    remainder_bound: float
    remainder_added_power: float


@dataclass(frozen=True)
class Driver:
    template: str
    correlation: float
    own_share: float
    """The share of the weights' variance that no other template's linear term explains."""


@dataclass(frozen=True)
class Extremes:
    lowest: float
    highest: float
    pixels_outside_usual_range: int
    shot_noise_factor: float


@dataclass(frozen=True)
class WeightEvidence:
    basis: str
    link: str
    degrees_of_freedom: int
    explained: float
    remainder: RemainderKind
    remainder_follows_templates: float | None
    drivers: tuple[Driver, ...]
    extremes: Extremes
    lost_variance: float
    bands: tuple[BandBound, ...]


def examine_weights(
    footprint: Footprint, weights: Array, lost_variance: float, spectrum: Spectrum, bands: Sequence[Band], seed: int
) -> WeightEvidence:
    """In each band, the bound on erasure is √(P_r/P_s), for r the whole of the weights or their remainder."""
    part = smooth_part(footprint, weights)
    signal = band_means(footprint.geometry, bands, spectrum.at(footprint.geometry.mode_scales))
    powers = np.einsum("bii->ib", band_power(footprint, bands, [weights, 1 / weights, part.remainder])) / signal
    spans = [footprint.span] if part.span is footprint.span else [footprint.span, part.span]
    losses = forced_losses(footprint, spans, spectrum, bands, seed)
    whole, remainder = np.sqrt(powers[:2].max(axis=0)), np.sqrt(powers[2])
    rows = map(BandBound, bands, (row[0] for row in losses), (row[-1] for row in losses), whole, remainder, powers[2])
    outside = int(np.count_nonzero((weights < USUAL_RANGE[0]) | (weights > USUAL_RANGE[1])))
    return WeightEvidence(
        part.basis,
        part.link,
        part.span.rank,
        part.explained,
        *remainder_kind(footprint, part, seed),
        _drivers(footprint, np.log(weights)),
        # Counts go as 1/w and are weighted by w², so the shot noise grows by the mean of w.
        Extremes(float(weights.min()), float(weights.max()), outside, float(footprint.span.coverage @ weights)),
        lost_variance,
        tuple(rows),
    )


def rate_risk(evidence: WeightEvidence, passed: bool, tolerance: float) -> tuple[Risk, str]:
    """The risk that the weights erased signal, and why."""
    bound = max(row.remainder_bound for row in evidence.bands)
    beyond_linear = max(row.basis_loss.value - row.forced_loss.value for row in evidence.bands)
    if passed:
        return "low", "what they can have erased is within the gates"
    if bound > tolerance and evidence.remainder in ("flexible", "smoothed"):
        return "high", "they follow the templates more closely than a small, smooth function can, as flexible fits do"
    if bound > tolerance and evidence.remainder == "unclear":
        return "high", "they follow the templates only in part, as a noisy fit does, or one with a template missing"
    if bound > tolerance and evidence.remainder == "unexplained":
        return "unknown", "part of them follows none of these templates, so a template seems to be missing"
    if beyond_linear > 2 * tolerance:
        return "high", f"least squares with {evidence.degrees_of_freedom} terms would lose much more than a linear fit"
    return "moderate", "they are a smooth function of the templates, but rescaled or cherry-picked fits are too"


def _drivers(footprint: Footprint, values: Array) -> tuple[Driver, ...]:
    """Each template's correlation with `values`, and its own share βⱼ²/(G⁻¹)ⱼⱼ of their variance.

    β are the least-squares slopes and G the templates' covariance, so the share is what dropping it would lose.
    """
    span = footprint.span
    standard = span.centre(values) / np.sqrt(span.variance(values) + 1e-24)
    correlations = span.correlations(values, footprint.templates)
    shares = (span.rotation @ span.coefficients(standard)) ** 2 / (np.sum(span.rotation**2, axis=1) + 1e-300)
    drivers = map(Driver, footprint.template_names, correlations, shares)
    return tuple(sorted(drivers, key=lambda driver: -abs(driver.correlation)))
