"""What each template holds, duplicates, removes and costs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from darksignal_cli.core.span import weighted_gram
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.geometry.bands import Band
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.diagnosis.chance import Chance
from darksignal_cli.methods.whitened.smoothing import template_noise


class SignalTest(NamedTuple):
    holds_signal: bool | None = None
    by: str | None = None
    evidence: str | None = None


@dataclass(frozen=True)
class VettedTemplate:
    name: str
    holds_signal: bool | None
    """None if it could not be tested."""
    signal_test: str | None
    """tracer or slopes."""
    signal_evidence: str | None
    noise: float
    """The most of its s.d. that can be pixel noise."""
    most_like: str | None
    correlation: float
    """With the template that it is most like."""
    duplicated: float
    """The share of its variance that all the others explain."""
    trend: float
    """The s.d. of the density contrast that a line in this template removes."""
    removes: float
    """The same for the part of it that no other template holds."""
    forced_loss: float
    """The share of the signal in the first band that leaving it out would save."""


def vet_templates(
    survey: Survey, chance: Chance, band: Band, tests: Mapping[str, SignalTest]
) -> tuple[VettedTemplate, ...]:
    footprint, span, names = survey.footprint, survey.footprint.span, survey.template_names
    # Axes (template, basis vector): each template standardised, and the unit direction that it alone adds.
    along = np.array([span.coefficients(span.standardise(column)) for column in footprint.templates.T])
    own = np.linalg.pinv(along).T
    duplicated = 1 - 1 / np.sum(own**2, axis=1)
    own /= np.linalg.norm(own, axis=1, keepdims=True)
    if span.rank < len(names):
        # A template that the others reproduce exactly adds nothing.
        alone = np.abs(np.diag(along @ np.linalg.pinv(along)) - 1) < 1e-6
        own, duplicated = own * alone[:, None], np.where(alone, duplicated, 1.0)
    correlations, density = along @ along.T - np.eye(len(names)), span.coefficients(survey.values)
    losses = np.einsum("ti,ij,tj->t", own, loss_matrix(footprint, chance, band), own)
    closest, noise = np.abs(correlations).argmax(axis=1), template_noise(footprint)
    return tuple(
        VettedTemplate(
            name,
            *tests.get(name, SignalTest()),
            float(noise[i]),
            names[closest[i]] if len(names) > 1 else None,
            float(correlations[i, closest[i]]) if len(names) > 1 else np.nan,
            float(max(duplicated[i], 0)),
            float(abs(along[i] @ density)),
            float(abs(own[i] @ density)),
            float(losses[i]),
        )
        for i, name in enumerate(names)
    )


def loss_matrix(footprint: Footprint, chance: Chance, band: Band) -> Array:
    """L, such that fitting the unit vector v of the templates' basis loses the share vᵀ·L·v of the band's signal.

    A fit to the map u takes the share Σ C_ℓ·u_ℓm² of Σ C_ℓ·f_sky, where the sums are over the band's modes and
    ∫ u² = 1. This neglects the coupling of modes by the mask, so the audit's figure, from mocks, differs a little.
    """
    span, scales = footprint.span, chance.coarse.mode_scales
    power = chance.spectrum.at(scales) * (scales >= band.low) * (scales < band.high)
    modes = np.array([chance.modes([np.sqrt(span.coverage) * column])[0] for column in span.basis.T])
    geometry = footprint.geometry
    return weighted_gram(modes.T, power) * geometry.pixel_area / (power.sum() * geometry.sky_fraction)
