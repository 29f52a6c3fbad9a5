"""What a fitted model does with each template."""

from dataclasses import dataclass

import numpy as np

from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.model import Model
from darksignal_cli.methods.whitened.terms import PAIRED

CURVE_QUANTILES = np.linspace(0.005, 0.995, 67)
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
class Explanation:
    degrees_of_freedom: float
    terms: tuple[KeptTerm, ...]
    """Every template also has a linear term."""
    curves: tuple[ResponseCurve, ...]


def explain(model: Model, footprint: Footprint) -> Explanation:
    stop = len(model.coefficients) - sum(term.width for term in model.terms)
    terms = []
    for term, gain in zip(model.terms, model.log_evidence, strict=True):
        stop += term.width
        freedom = float(model.degrees_of_freedom[stop - term.width : stop].sum())
        features = (term.feature, term.other) if term.kind in PAIRED else (term.feature,)
        names = tuple((*model.template_names, INDEX_NAME)[number] for number in features)
        places = zip((model.axes[number] for number in features), term.cuts, strict=False)
        cuts = tuple(
            float(axis.centre + cut * axis.spread if term.kind == "tail" else axis.edges[cut - 1])
            for axis, cut in places
        )
        terms.append(KeptTerm(term.kind, names, cuts, float(gain), freedom))

    quantiles = np.quantile(footprint.templates, [0.5, *CURVE_QUANTILES], axis=0)
    curves = []
    for column, name in enumerate(model.template_names):
        rows = np.tile(quantiles[0], (len(quantiles), 1))
        rows[:, column] = quantiles[:, column]
        prediction = model.predict(rows)
        response = prediction[1:] - prediction[0]
        margin = 1.96 * model.uncertainty(rows[1:], model.design(rows[:1]))
        curves.append(ResponseCurve(name, rows[1:, column], response, response - margin, response + margin))
    # The mean is not counted: it costs no signal.
    return Explanation(float(model.degrees_of_freedom.sum() - 1), tuple(terms), tuple(curves))
