"""The nonlinear part of a response to the smoothed templates."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.network import Network
from darksignal_cli.methods.whitened.polynomial import Polynomial
from darksignal_cli.methods.whitened.templates import Smoothed
from darksignal_cli.methods.whitened.terms import Features, Term


@dataclass(frozen=True, eq=False)
class Bends:
    """g(x) = network(x) + polynomial(x) + Σ over terms of columns(x)·coefficients. The first two are *general*."""

    terms: Mapping[Term, Array] = field(default_factory=dict)
    network: Network | None = None
    polynomial: Polynomial | None = None

    @property
    def general(self) -> list[Network | Polynomial]:
        return [each for each in (self.network, self.polynomial) if each]

    @property
    def tails(self) -> list[Term]:
        return [term for term in self.terms if term.kind == "tail"]

    @property
    def precisions(self) -> Array:
        """The prior precisions of the general terms' parameters."""
        return np.concatenate([[], *(each.precisions.ravel() for each in self.general)])

    @property
    def features(self) -> set[int]:
        return set().union(*(each.inputs for each in self.general), *(term.features for term in self.terms))

    def values(self, smoothed: Smoothed) -> Array:
        total = np.zeros(len(smoothed))
        for rows, features in smoothed.pieces(self.features):
            total[rows] = self._sum(features)
        return total

    def slope(self, smoothed: Smoothed, number: int, step: float) -> Array:
        """[g(x + step) − g(x − step)] / 2·step along one feature. A secant also sees a jump."""
        network, polynomial = self.network if self.network and number in self.network.inputs else None, None
        if self.polynomial and number in self.polynomial.inputs:
            degrees = self.polynomial.degrees[:, self.polynomial.inputs.index(number)]
            polynomial = self.polynomial.only(np.flatnonzero(degrees))
        involved = Bends(
            {term: own for term, own in self.terms.items() if number in term.features}, network, polynomial
        )
        slope, axis = np.empty(len(smoothed), np.float32), smoothed.axes[number]
        for rows, features in smoothed.pieces(involved.features):
            own = {each: features[each] for each in involved.features}
            above, below = (involved._sum(own | {number: axis.shifted(own[number], side)}) for side in (step, -step))
            slope[rows] = (above - below) / (2 * step)
        return slope

    def jacobian(self, features: Features) -> list[Array]:
        """Blocks of ∂g/∂parameter (pixel, parameter): the general terms', and then each other term's."""
        return [each.columns(features) for each in (*self.general, *self.terms)]

    def _sum(self, features: Features) -> Array | float:
        terms = (term.values(features, coefficients) for term, coefficients in self.terms.items())
        return sum(terms, 0.0) + sum(each.values(features) for each in self.general)
