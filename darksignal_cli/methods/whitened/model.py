"""A fitted response to the templates, which can be evaluated on any pixels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.terms import Axis, Term

ROWS_AT_ONCE = 65_536


@dataclass(frozen=True, eq=False)
class Model:
    """prediction = [1, (templates − centre)·rotation, each term's columns] · coefficients.

    Feature number len(template_names) is the *index*, templates·index_direction.
    """

    template_names: tuple[str, ...]
    centre: Array
    rotation: Array
    index_direction: Array
    axes: dict[int, Axis]
    terms: tuple[Term, ...]
    coefficients: Array
    covariance: Array
    log_evidence: Array
    """What each term adds to the others."""
    degrees_of_freedom: Array
    """Of each coefficient: 1 where the data fix it, and 0 where the prior does."""

    def predict(self, templates: Array) -> Array:
        return np.concatenate([design @ self.coefficients for design in self._designs(templates)])

    def predict_on(self, footprint: Footprint) -> Array:
        return self.predict(footprint.templates)

    def uncertainty(self, templates: Array, reference: Array) -> Array:
        """The posterior s.d. of the prediction relative to the row `reference`, given the terms kept."""
        shifted = (design - reference for design in self._designs(templates))
        variances = [np.einsum("ij,ij->i", design @ self.covariance, design) for design in shifted]
        return np.sqrt(np.maximum(np.concatenate(variances), 0))

    def mean_row(self, templates: Array, weights: Array) -> Array:
        starts = range(0, len(weights), ROWS_AT_ONCE)
        parts = (
            weights[start : start + ROWS_AT_ONCE] @ design
            for start, design in zip(starts, self._designs(templates), strict=True)
        )
        return np.sum(list(parts), axis=0) / weights.sum()

    def design(self, templates: Array) -> Array:
        values = [*templates.T, templates @ self.index_direction]
        features = {number: axis.feature(values[number]) for number, axis in self.axes.items()}
        linear = (templates - self.centre) @ self.rotation
        return np.hstack([np.ones((len(linear), 1)), linear, *(term.columns(features) for term in self.terms)])

    def _designs(self, templates: Array) -> Iterator[Array]:
        return (
            self.design(templates[start : start + ROWS_AT_ONCE]) for start in range(0, len(templates), ROWS_AT_ONCE)
        )
