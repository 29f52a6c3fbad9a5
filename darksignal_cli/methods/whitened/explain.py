"""What a fitted model does with each template."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.model import Model
from darksignal_cli.methods.whitened.smoothing import BLUR_VARIANCES

CURVE_QUANTILES = np.linspace(0.005, 0.995, 67)
QUANTILE_PIXELS = 200_000
INDEX_NAME = "the linear fit"


@dataclass(frozen=True)
class KeptTerm:
    kind: str
    templates: tuple[str, ...]
    thresholds: tuple[float, ...]
    """Where a step or a corner lies, or a tail starts."""
    log_evidence: float
    degrees_of_freedom: float


@dataclass(frozen=True)
class ResponseCurve:
    """The change in the prediction as one template moves from its median, with the others held at theirs.

    `low` and `high` bound the 95% band. It is wide for a template that another nearly duplicates.
    """

    template: str
    values: Array
    response: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class TemplateNoise:
    """The pixel noise that the galaxies' response shows in a template. It is zero where they show none."""

    template: str
    noise: float
    """Its s.d., in the template's units."""
    relative_noise: float
    """The same, over the template's s.d."""
    smoothing: float
    """The r.m.s. width of the smoothing along one axis, in pixels."""
    log_evidence: float | None


@dataclass(frozen=True)
class Explanation:
    degrees_of_freedom: float
    terms: tuple[KeptTerm, ...]
    """Every template also has a linear term."""
    curves: tuple[ResponseCurve, ...]
    noise: tuple[TemplateNoise, ...]
    steepening: tuple[str, ...]
    """Templates whose slope steepens on small scales, as if they held signal. If any does, none is smoothed."""


def explain(model: Model, footprint: Footprint) -> Explanation:
    some = footprint.templates[:: len(footprint) // QUANTILE_PIXELS + 1]
    # The mean is not counted: it costs no signal.
    freedom = float(model.degrees_of_freedom.sum() - 1)
    steepening = tuple(model.template_names[number] for number in model.steepening)
    return Explanation(
        freedom, tuple(_terms(model)), tuple(_curves(model, some)), tuple(_noise(model, some)), steepening
    )


def _terms(model: Model) -> Iterator[KeptTerm]:
    names, bends = (*model.template_names, INDEX_NAME), model.bends
    described: list[tuple[str, tuple[int, ...], tuple[int, ...], int]] = []
    described += [(each.kind, each.inputs, (), each.parameters.size) for each in bends.general]
    described += [(term.kind, term.arguments, term.cuts, term.width) for term in bends.terms]
    start = len(model.slopes)
    for (kind, features, cuts, width), gain in zip(described, model.log_evidence, strict=True):
        places = zip((model.axes[number] for number in features), cuts, strict=False)
        thresholds = (
            axis.centre + cut * axis.spread if kind == "tail" else axis.edges[cut - 1] for axis, cut in places
        )
        freedom = float(model.degrees_of_freedom[start : start + width].sum())
        yield KeptTerm(kind, tuple(names[n] for n in features), tuple(map(float, thresholds)), float(gain), freedom)
        start += width


def _curves(model: Model, templates: Array) -> Iterator[ResponseCurve]:
    quantiles = np.quantile(templates, [0.5, *CURVE_QUANTILES], axis=0)
    median = model.already_smooth(quantiles[:1])
    reference, level = model.mean_row(median, np.ones(1)), model.prediction(median)
    for column, name in enumerate(model.template_names):
        rows = np.tile(quantiles[0], (len(CURVE_QUANTILES), 1))
        rows[:, column] = quantiles[1:, column]
        smoothed = model.already_smooth(rows)
        response, margin = model.prediction(smoothed) - level, 1.96 * model.uncertainty(smoothed, reference)
        yield ResponseCurve(name, rows[:, column], response, response - margin, response + margin)


def _noise(model: Model, templates: Array) -> Iterator[TemplateNoise]:
    for number, name in enumerate(model.template_names):
        if own := model.smoothing.get(number):
            relative, width = own.noise / (templates[:, number].std() or 1.0), np.sqrt(own.blend @ BLUR_VARIANCES)
            yield TemplateNoise(name, own.noise, float(relative), float(width), own.log_evidence)
        else:
            yield TemplateNoise(name, 0.0, 0.0, 0.0, None)
