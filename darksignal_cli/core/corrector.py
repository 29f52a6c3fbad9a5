"""The corrector interface, and the one place where a prediction is applied to a map."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.geometry.base import Array

# No survey trusts a pixel that it must weight up more than tenfold.
SELECTION_FLOOR = 0.1

Function = TypeVar("Function", bound=Callable[..., Any])


class Corrector(Protocol):
    """Fit on `train`, and predict the contamination of the density contrast on `target`."""

    def __call__(self, train: Survey, target: Footprint, *, seed: int) -> Array: ...


@dataclass(frozen=True)
class Traits:
    """What a corrector declares about itself."""

    ladder: Sequence[Mapping[str, Any]] = ()
    """Parameter settings, from rigid to over-flexible."""
    planar: bool = False
    """It needs a flat grid."""
    oracle: bool = False
    """It is called with the World in place of `train`, so it runs on simulations only and gets no verdict."""
    fit_model: Callable[..., Any] | None = None
    """Called with `train` and the parameters, it returns a model that can be explained and saved."""
    least_squares: bool = False
    """It is an unpenalised least-squares fit on a basis that the data did not choose."""


def corrector(**traits: Any) -> Callable[[Function], Function]:
    """Declare a corrector's `Traits`. A plain function needs no declaration."""

    def declare(function: Function) -> Function:
        function.__dict__["traits"] = Traits(**traits)
        return function

    return declare


@dataclass(frozen=True, eq=False)
class Correction:
    """A prediction applied to a survey. `weights` is None where it was subtracted."""

    prediction: Array
    corrected: Array
    weights: Array | None = None
    floored_pixels: int = 0


def weights_from(prediction: Array, coverage: Array, clip: tuple[float, float] | None = None) -> Array:
    """1/F for F = 1 + prediction, floored, normalised to a mean of one, then clipped.

    w = ⟨F⟩/F, where the mean is weighted by coverage, so that the weighted counts keep their total on average.
    """
    selection = np.maximum(1 + prediction, SELECTION_FLOOR)
    weights = np.average(selection, weights=coverage) / selection
    return weights if clip is None else np.clip(weights, *clip)


def apply_prediction(survey: Survey, prediction: Array, clip: tuple[float, float] | None = None) -> Correction:
    """The corrected contrast is (1 + δ)·w − 1 for counts, and δ − prediction for an additive map."""
    if not survey.multiplicative:
        return Correction(prediction, survey.values - prediction)
    weights = weights_from(prediction, survey.coverage, clip)
    floored = int(np.count_nonzero(1 + prediction < SELECTION_FLOOR))
    applied = prediction if clip is None else 1 / weights - 1
    return Correction(applied, (1 + survey.values) * weights - 1, weights, floored)
