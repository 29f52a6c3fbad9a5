"""Fitting a large map through its sample of points.

The mean of a nonlinear response g over a cell is not g of the cell's mean templates. So the cells' values are
corrected by that difference, worked out on every pixel for the estimate so far:

    y(point) = gather(y − g(x)) + g(gather(x)).

The residual on the points is then exactly the gathered residual of the map, and only the columns are approximate.
That slows the search's convergence, and does not bias it.
"""

from dataclasses import replace

from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.whitened.estimate import Data, Estimate, Weighted, with_linear_fit
from darksignal_cli.methods.whitened.linear import linear_values
from darksignal_cli.methods.whitened.prepared import templates_of
from darksignal_cli.methods.whitened.sample import sample_of


class StandIn:
    """It keeps the features of the whole map, and its outliers, from one round to the next."""

    def __init__(self, footprint: Footprint, data: Data, start: Estimate) -> None:
        self._span, self._points, self._data = footprint.span, sample_of(footprint).points, data
        self._smoothed = replace(start.smoothed, raw=templates_of(footprint), known_features={})
        self._weighted = self._weigh(start, 0.0)

    def observe(self, estimate: Estimate) -> Data:
        bent = self._bent(estimate)
        if self._weighted.had_outliers:
            self._weighted = self._weigh(estimate, bent)
        values = self._points.gather @ (self._weighted.values - bent) + estimate.bends.values(estimate.smoothed)
        return Data(values, self._points.precision, self._data.multiplicative)

    def finish(self, estimate: Estimate) -> tuple[Estimate, Weighted]:
        """The estimate on every pixel, with its linear terms fitted there."""
        bent = self._bent(estimate)
        weighted = self._weigh(estimate, bent)
        return with_linear_fit(self._span, weighted, replace(estimate, smoothed=self._smoothed), bent), weighted

    def _bent(self, estimate: Estimate) -> Array:
        own = estimate.smoothed
        if own.blends is not self._smoothed.blends or own.axes is not self._smoothed.axes:
            self._smoothed = replace(self._smoothed.with_blends(own.blends), direction=own.direction, axes=own.axes)
        return estimate.bends.values(self._smoothed)

    def _weigh(self, estimate: Estimate, bent: Array | float) -> Weighted:
        return Weighted.of(self._data, bent + linear_values(self._span.basis, self._smoothed.noise, estimate.slopes))
