"""The flat world's six templates, and the contamination families that call on them by name."""

import numpy as np

from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.base import Array
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.mocks.fields import smooth_maps
from darksignal_cli.mocks.responses import RESPONSES, linear_response

TEMPLATE_NAMES = ("DEPTH", "EXTINCTION", "STARS", "SEEING", "AIRMASS", "STRIPES")
CONTAMINATIONS = ("none", *RESPONSES, "stripes", "depth-multiplicative")
STAR_DUST_CORRELATION = 0.9
STRIPE_WEIGHT = 3.0
# The signal is in units of the noise. Where depth multiplies it, it stands for a contrast with this s.d.
MULTIPLIED_CONTRAST = 0.3


def true_footprint(geometry: Flat, rng: np.random.Generator) -> Footprint:
    depth, extinction, own_stars, seeing, airmass, wobble = smooth_maps(geometry, 6, rng).T
    stars = STAR_DUST_CORRELATION * extinction + np.sqrt(1 - STAR_DUST_CORRELATION**2) * own_stars
    scan_phase = 2 * np.pi * (4 * geometry.positions[:, 0] / geometry.shape[0] + rng.random())
    stripes = np.sqrt(2) * np.sin(scan_phase + 0.3 * wobble)
    templates = np.column_stack([depth, extinction, stars, seeing, airmass, stripes])
    return Footprint(geometry, templates, TEMPLATE_NAMES, np.ones(len(templates)))


def template(footprint: Footprint, name: str) -> Array:
    return footprint.templates[:, footprint.template_names.index(name)]


def unit_contamination(family: str, footprint: Footprint, signal: Array, rng: np.random.Generator) -> Array:
    """A map of the family with zero mean and unit variance, or zero for "none"."""
    span = footprint.span
    if family == "none":
        return np.zeros(len(footprint))
    if family == "stripes":
        return span.standardise(STRIPE_WEIGHT * template(footprint, "STRIPES") + linear_response(footprint, rng))
    if family == "depth-multiplicative":
        return span.standardise(template(footprint, "DEPTH") * (1 + MULTIPLIED_CONTRAST * span.standardise(signal)))
    return RESPONSES[family](footprint, rng)
