"""With no tracer, the one sign of a template that holds signal: its slope changes with scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from darksignal_cli.core.survey import Survey
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.geometry.bands import Band
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.smoothing import template_noise
from darksignal_cli.mocks.spectrum_fit import fit_spectrum
from darksignal_cli.statistics.outliers import screened
from darksignal_cli.statistics.scale_slopes import NormalEquations, ScaleFit, octave_bands

# The chance that any clean template is found significant, shared among them all.
SUSPECT_ERROR = 0.02
# A nonlinear response that the curves miss can mimic a smoothed template's signal, though on mocks it does not mimic
# signal that reaches the pixel. So the coarser reaches get only this share of that chance.
COARSE_SHARE = 0.02
# Above the tracer's 0.02, since this estimate is the noisier, and below the 0.05 that the audit allows.
MAX_ERASURE = 0.03
# Another template is named too if it explains the same change to within this much χ², which is 2σ.
AS_GOOD = 4.0


@dataclass(frozen=True)
class TemplateSlopes:
    name: str
    suspect: bool
    p_value: float
    """That noise alone would change its slope so much. It is NaN for a template too little followed to be tested."""
    signal_share: float
    """If the change is signal, the template holds this many times it, in its own unit."""
    implied_erasure: float
    """The share of that signal which the template's slope takes away, or adds if negative."""
    noise: float
    """The s.d. of its white floor, over its own."""
    slopes: Array
    errors: Array
    """Of the density on the template in units of its s.d., by band, in a linear fit with all the others."""

    def sentence(self) -> str:
        moved = abs(self.implied_erasure)
        size = "" if np.isnan(moved) else f", which would move the transfer by {moved:.2f}"
        return f"the slope on {self.name} changes with scale more than its noise explains, as if it held signal{size}"


@dataclass(frozen=True)
class SlopeEvidence:
    bands: tuple[Band, ...]
    templates: tuple[TemplateSlopes, ...]
    """Empty where the map has too few scales to compare."""
    limit: float
    """The p-value below which a template is a suspect, if its implied erasure is large enough."""

    @property
    def suspects(self) -> tuple[str, ...]:
        flagged = (each for each in self.templates if each.suspect)
        return tuple(each.name for each in sorted(flagged, key=lambda each: each.p_value))


def examine_slopes(survey: Survey, tests: int = 1) -> SlopeEvidence:
    """Find the templates whose slopes change with scale, in either sense, by more than their noise can explain.

    The test is the fall in χ² when one template is allowed signal; statistics/scale_slopes.py has the model. The best
    is allowed it, and the rest are tested again. `tests` is the number of regions and bins that share the error.
    """
    geometry, names = survey.geometry, survey.template_names
    bands = octave_bands(geometry, len(names))
    if len(bands) < 2 or not names:
        return SlopeEvidence(bands, (), 0.0)
    with one_thread():
        survey = screened(survey)
        spectrum = fit_spectrum(survey, survey.density and 1 / survey.density).spectrum
        noise = template_noise(survey.footprint)
        equations = NormalEquations.of(survey, bands, spectrum.at(geometry.mode_scales)).with_needed_curves()
        limit = SUSPECT_ERROR / (tests * len(equations.tested))
        suspect, p_values, shares, slopes = np.zeros(len(names), bool), *np.full((3, len(names)), np.nan)
        fit, tested = ScaleFit.of(equations, noise**2 * geometry.pixel_area), equations.tested
        slopes[tested] = equations.largest_slopes
        suspect[tested], p_values[tested], shares[tested] = _search(fit, slopes[tested], limit)
    figures = (
        each.tolist() for each in (suspect, p_values, shares * survey.footprint.span.spread, shares * slopes, noise)
    )
    return SlopeEvidence(bands, tuple(map(TemplateSlopes, names, *figures, equations.slopes, equations.errors)), limit)


def pool_regions(own: SlopeEvidence, regions: Sequence[tuple[SlopeEvidence, float]], tests: int = 1) -> SlopeEvidence:
    """One region's evidence, with the suspects that only all the `regions`, each with its area, show together.

    Each region has slopes of its own, but a template that holds signal holds it everywhere. So the signed σ add, as
    Σ z·√area / √Σ area (Stouffer's method).
    """

    def pooled(template: TemplateSlopes) -> TemplateSlopes:
        rows = [
            (-np.sign(each.signal_share) * ndtri(max(each.p_value, 1e-300) / 2), each.implied_erasure, area)
            for evidence, area in regions
            for each in evidence.templates
            if each.name == template.name and not np.isnan(each.p_value)
        ]
        if template.suspect or np.isnan(template.p_value):
            return template
        sigmas, erasures, areas = np.transpose(rows)
        p_value = float(2 * ndtr(-abs(sigmas @ np.sqrt(areas / areas.sum()))))
        erasure = float(np.average(erasures, weights=areas))
        # The regions share this one test.
        if p_value < own.limit * min(len(regions), tests) and abs(erasure) > MAX_ERASURE:
            return replace(template, suspect=True, p_value=p_value, implied_erasure=erasure)
        return template

    return replace(own, templates=tuple(map(pooled, own.templates)))


def _search(fit: ScaleFit, slopes: Array, limit: float) -> tuple[Array, Array, Array]:
    """For each template: whether it is a suspect, its p-value, and γ. Its implied erasure is β·γ."""
    count = len(slopes)
    (suspect, settled), (p_values, shares) = np.zeros((2, count), bool), np.zeros((2, count))
    holding: list[tuple[int, int]] = []
    while len(rest := np.flatnonzero(~settled)):
        # Axes (reach, template).
        fits = [[fit.best([*holding, (reach, int(j))]) for j in rest] for reach in range(fit.reaches)]
        gains = np.maximum(fit.best(holding)[0] - np.array([[chi2 for chi2, _ in row] for row in fits]), 0)
        held = np.array([[gammas[-1] for _, gammas in row] for row in fits])
        # In logarithms, since a plain case is far past what a float can hold.
        chances = np.log(2) + log_ndtr(-np.sqrt(gains))
        chances[1:] -= np.log(COARSE_SHARE)
        reaches = chances.argmin(axis=0)
        gain, chance, shares[rest] = (each[reaches, np.arange(len(rest))] for each in (gains, chances, held))
        p_values[rest] = np.minimum(np.exp(chance), 1)
        significant = p_values[rest] < limit
        if not significant.any():
            break
        best = np.argmax(gain * significant)
        alike = rest[significant & (gain > gain[best] - AS_GOOD)]
        settled[alike], suspect[alike] = True, np.abs(shares[alike] * slopes[alike]) > MAX_ERASURE
        holding.append((int(reaches[best]), int(rest[best])))
    return suspect, p_values, shares
