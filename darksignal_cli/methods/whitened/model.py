"""A fitted response to the templates, which can be evaluated on other pixels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg.blas import strmm

from darksignal_cli.core.survey import Footprint
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Geometry
from darksignal_cli.methods.whitened.placing import Grid
from darksignal_cli.methods.whitened.projection import side_by_side
from darksignal_cli.methods.whitened.response import Bends
from darksignal_cli.methods.whitened.smoothing import BLURS
from darksignal_cli.methods.whitened.templates import Smoothed, Templates
from darksignal_cli.methods.whitened.terms import Axis, Term

# The mean of the design is taken over at most about this many pixels.
MEAN_PIXELS = 200_000


@dataclass(frozen=True, eq=False)
class Smoothing:
    """How one template is smoothed, the s.d. of the noise that this implies, and the log evidence for it."""

    blend: Array
    noise: float
    log_evidence: float


@dataclass(frozen=True, eq=False)
class Model:
    """prediction / unit = [1, (t − centre)·rotation, t − x] · slopes + bends(x), for templates t, smoothed to x.

    Feature number len(template_names) is the *index*, x·index_direction. The `covariance` and the
    `degrees_of_freedom` run over the slopes, and then over the columns of `bends.jacobian`.
    """

    template_names: tuple[str, ...]
    centre: Array
    rotation: Array
    index_direction: Array
    axes: Mapping[int, Axis]
    slopes: Array
    bends: Bends
    covariance: Array
    log_evidence: Array
    """What each general term adds alone, and then what each other term adds to the rest."""
    degrees_of_freedom: Array
    """Of each coefficient: 1 where the data fix it, and 0 where the prior does."""
    smoothing: Mapping[int, Smoothing] = field(default_factory=dict)
    grid: Grid | None = None
    """Where the smoothing was chosen, if there is any."""
    unit: float = 1.0
    bounds: tuple[float, float] = (-np.inf, np.inf)
    """Of prediction / unit."""
    steepening: tuple[int, ...] = ()
    """The templates that seem to hold signal."""
    fitted_on: tuple[Footprint, Smoothed, Array] | None = field(default=None, repr=False)
    """The fit's own footprint, features and prediction, which spare working them out again."""

    @property
    def terms(self) -> tuple[Term, ...]:
        return tuple(self.bends.terms)

    def smoothed(self, templates: Array, geometry: Geometry | None = None) -> Smoothed:
        """The features of templates (pixel, template). Smoothing needs to know which pixels they are on."""
        if not self.smoothing:
            return self.already_smooth(templates)
        numbers = list(self.smoothing)
        if geometry is None or self.grid is None:
            raise InputError(
                f"The model smooths {', '.join(self.template_names[number] for number in numbers)}, so it needs whole "
                "maps, and not values at separate places. Use `evaluate` on the maps, and look up each object's pixel."
            )
        maps, details = self.grid.smoothing_inputs(geometry, templates[:, numbers])
        templates = templates.copy()
        templates[:, numbers] = maps
        return self.with_details(templates, dict(zip(numbers, details, strict=True)))

    def smoothed_on(self, footprint: Footprint) -> Smoothed:
        if self.fitted_on and self.fitted_on[0] is footprint:
            return self.fitted_on[1]
        return self.smoothed(footprint.templates, footprint.geometry)

    def already_smooth(self, templates: Array) -> Smoothed:
        """The features of values that are taken to hold no noise."""
        return self.with_details(templates, {n: np.zeros((BLURS, len(templates)), np.float32) for n in self.smoothing})

    def with_details(self, templates: Array, details: dict[int, Array]) -> Smoothed:
        """The features of templates whose details are known."""
        blends = {number: each.blend for number, each in self.smoothing.items()}
        raw = Templates(templates, self.axes, lambda numbers: [details[number] for number in numbers])
        return Smoothed(raw, blends, self.index_direction, self.axes)

    def predict_on(self, footprint: Footprint) -> Array:
        return self.prediction(self.smoothed_on(footprint))

    def prediction(self, smoothed: Smoothed) -> Array:
        if self.fitted_on and self.fitted_on[1] is smoothed:
            return self.fitted_on[2]
        split = 1 + self.rotation.shape[1]
        by_template = self.rotation @ self.slopes[1:split]
        linear = smoothed.raw.values @ by_template + (self.slopes[0] - self.centre @ by_template)
        linear += self.slopes[split:].astype(np.float32) @ smoothed.noise
        return self.unit * np.clip(linear + self.bends.values(smoothed), *self.bounds)

    def uncertainty(self, smoothed: Smoothed, reference: Array) -> Array:
        """The posterior s.d. of the prediction relative to the design row `reference`, given the terms kept."""
        variances = np.empty(len(smoothed))
        for rows, blocks in self._designs(smoothed):
            design = side_by_side(blocks)
            design -= reference.astype(np.float32)
            spread = strmm(1.0, self._root, design.T, overwrite_b=True).T
            variances[rows] = np.einsum("ij,ij->i", spread, spread)
        return self.unit * np.sqrt(variances)

    def mean_row(self, smoothed: Smoothed, coverage: Array) -> Array:
        """The mean of the design over these pixels."""
        stride = len(smoothed) // MEAN_PIXELS + 1
        sums = [
            np.concatenate([coverage[rows] @ each for each in own]) for rows, own in self._designs(smoothed, stride)
        ]
        return np.sum(sums, axis=0) / coverage[::stride].sum()

    @cached_property
    def _root(self) -> Array:
        """An upper triangular R, with RᵀR = covariance."""
        sizes = np.sqrt(np.maximum(np.diag(self.covariance), 1e-300))
        strengths, directions = np.linalg.eigh(self.covariance / np.outer(sizes, sizes))
        root = np.linalg.qr((directions * np.sqrt(np.maximum(strengths, 0))).T, mode="r") * sizes
        return np.asfortranarray(root, np.float32)

    def _designs(self, smoothed: Smoothed, stride: int = 1) -> Iterator[tuple[slice, list[Array]]]:
        """Runs of pixels, each with its blocks of ∂prediction/∂coefficient (pixel, coefficient)."""
        for rows, features in smoothed.pieces(self.bends.features, stride):
            linear = (smoothed.raw.values[rows] - self.centre) @ self.rotation
            yield rows, [np.ones((len(linear), 1)), linear, smoothed.noise[:, rows].T, *self.bends.jacobian(features)]
