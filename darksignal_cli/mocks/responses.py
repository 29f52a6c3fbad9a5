"""Random responses of the observed density to the templates, each with zero mean and unit variance."""

import numpy as np

from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.base import Array
from darksignal_cli.mocks.fields import smooth_maps

ARTEFACT_PERCENTILE = 95


def standardised_templates(footprint: Footprint) -> Array:
    centred, spread = footprint.templates - footprint.span.mean, footprint.span.spread
    centred /= np.where(spread > 0, spread, 1.0)
    return centred


def stellar_columns(footprint: Footprint) -> list[int]:
    return [column for column, name in enumerate(footprint.template_names) if "STAR" in name.upper()]


def linear_response(footprint: Footprint, rng: np.random.Generator) -> Array:
    templates = standardised_templates(footprint)
    return footprint.span.standardise(templates @ rng.standard_normal(templates.shape[1]))


def nonlinear_response(footprint: Footprint, rng: np.random.Generator) -> Array:
    """Equal parts of a saturating, a quadratic and an interaction term, in randomly chosen templates."""
    chosen = np.resize(rng.permutation(len(footprint.template_names)), 4)
    first, second, third, fourth = (_bounded(footprint.templates[:, column]) for column in chosen)
    terms = [np.tanh(2 * first), second**2, third * fourth]
    span = footprint.span
    varying = [span.standardise(term) for term in terms if span.variance(term) > 1e-12]
    # Unequal sizes keep the terms from cancelling where two-valued templates make them the same map.
    sizes = rng.choice([-1.0, 1.0], len(varying)) * rng.uniform(0.8, 1.2, len(varying))
    return span.standardise(sizes @ np.array(varying))


def artefact_response(footprint: Footprint, rng: np.random.Generator) -> Array:
    """Patches at the peaks of the stellar template, or of a random one where none is named for stars."""
    template = _bounded(footprint.templates[:, rng.choice(stellar_columns(footprint) or len(footprint.template_names))])
    # A template that saturates has nothing above its percentile, so its plateau is the patch.
    threshold = min(np.percentile(template, ARTEFACT_PERCENTILE), template[template < template.max()].max())
    return footprint.span.standardise(np.maximum(template - threshold, 0))


def half_unmodelled_response(footprint: Footprint, rng: np.random.Generator) -> Array:
    """Half the variance is linear in the templates, and half is a smooth map orthogonal to them all."""
    span, modelled = footprint.span, linear_response(footprint, rng)
    hidden = smooth_maps(footprint.geometry, 1, rng)[:, 0]
    return (modelled + span.standardise(hidden - span.project(hidden))) / np.sqrt(2)


RESPONSES = {
    "linear": linear_response,
    "nonlinear": nonlinear_response,
    "artefacts": artefact_response,
    "half-unmodelled": half_unmodelled_response,
}


def _bounded(template: Array) -> Array:
    """Standardised with its tails cut, or the square of one 100σ pixel would be the whole response."""
    low, high = np.percentile(template, [0.5, 99.5])
    clipped = np.clip(template, low, high) if high > low else template
    return np.clip((clipped - clipped.mean()) / (clipped.std() or 1.0), -3, 3)
