"""A corrector with its settings, and the checks around every call to it."""

import os
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from darksignal_cli.core.corrector import Correction, Traits, apply_prediction
from darksignal_cli.core.survey import Footprint, Survey, World
from darksignal_cli.errors import CorrectorError, InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.methods.estimators import as_corrector
from darksignal_cli.methods.folds import SCHEMES, Scheme, assign_folds, predict_out_of_fold
from darksignal_cli.methods.parameters import checked_parameters, parameter_defaults
from darksignal_cli.methods.registry import find_corrector, traits_of


@dataclass(frozen=True)
class Method:
    """A registered name, `module:function` or a function, with how it is to be run."""

    corrector: str | Callable[..., Any]
    params: Mapping[str, Any] = field(default_factory=dict)
    crossfit: Scheme | None = None
    folds: int = 4
    clip: tuple[float, float] | None = None
    directory: str = field(default_factory=os.getcwd, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "params", checked_parameters(self.name, self.function, self.params))
        if self.crossfit not in (None, *SCHEMES):
            raise InputError(f"`crossfit` takes blocks or pixels, not {self.crossfit!r}.")
        if self.folds < 2:
            raise InputError(f"`folds` must be at least 2, not {self.folds}.")
        if self.clip is not None and not 0 < self.clip[0] <= 1 <= self.clip[1]:
            raise InputError(f"`clip` needs 0 < LOW ≤ 1 ≤ HIGH, not {self.clip[0]:g},{self.clip[1]:g}.")
        if self.traits.oracle and self.crossfit:
            raise InputError(f"{self.name!r} is an oracle: it fits nothing, so it cannot be cross-fitted.")

    @property
    def function(self) -> Callable[..., Any]:
        named = self.corrector
        return find_corrector(named, self.directory) if isinstance(named, str) else as_corrector(named)

    @property
    def name(self) -> str:
        named = self.corrector
        return named if isinstance(named, str) else getattr(named, "__name__", type(named).__name__)

    @property
    def label(self) -> str:
        suffix = " (oracle)" if self.traits.oracle else ""
        return self.name + (f" cross-fitted over {self.crossfit}" if self.crossfit else suffix)

    @property
    def traits(self) -> Traits:
        return traits_of(self.function)

    @property
    def is_least_squares(self) -> bool:
        return self.traits.least_squares and self.crossfit is None and self.clip is None

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "params": parameter_defaults(self.function) | dict(self.params),
            "crossfit": self.crossfit,
            "folds": self.folds if self.crossfit else None,
            "clip": self.clip,
            "oracle": self.traits.oracle,
        }

    def check_applies_to(self, survey: Survey) -> None:
        if self.clip is not None and not survey.multiplicative:
            raise InputError("`clip` limits weights, and this map is corrected by subtraction.")

    def correct(self, data: Survey | World, seed: int) -> Correction:
        """Fit a survey and apply the fit to it. Only an oracle is shown a World's truth."""
        survey = data.survey if isinstance(data, World) else data
        self.check_applies_to(survey)
        if self.crossfit:
            folds = assign_folds(survey.footprint, self.crossfit, self.folds, seed)
            prediction = predict_out_of_fold(partial(self.predict, seed=seed), survey, folds)
        else:
            prediction = self.predict(data, survey.footprint, seed)
        return apply_prediction(survey, prediction, self.clip)

    def fit_model(self, survey: Survey) -> Any:
        """The model behind `correct`, where the corrector offers one and a single fit made the weights."""
        fit = self.traits.fit_model
        return fit(survey, **self.params) if fit and not self.crossfit else None

    def predict(self, data: Survey | World, target: Footprint, seed: int) -> Array:
        """One checked call of the corrector."""
        survey = data.survey if isinstance(data, World) else data
        if self.traits.oracle and not isinstance(data, World):
            raise InputError(f"{self.name!r} is an oracle: it needs the truth, which only simulations have.")
        if self.traits.planar and not isinstance(target.geometry, Flat):
            raise InputError(f"{self.name!r} needs a flat grid, and these maps are on the sphere.")
        # Mocks share these arrays, so a corrector that edited one would corrupt every later fit.
        for array in (survey.values, survey.templates, survey.coverage, target.templates, target.coverage):
            array.flags.writeable = False
        try:
            output = self.function(data if self.traits.oracle else survey, target, seed=seed, **self.params)
        except (InputError, CorrectorError):
            raise
        except (Exception, SystemExit) as error:
            frame = traceback.extract_tb(error.__traceback__)[:2][-1]
            raise CorrectorError(
                f"The corrector {self.name!r} raised {type(error).__name__}: {error} "
                f"({os.path.basename(frame.filename)}, line {frame.lineno})"
            ) from error
        return self._checked(output, len(target))

    def _checked(self, output: Any, pixels: int) -> Array:
        try:
            prediction: Array = np.ma.filled(np.ma.array(output, dtype=float, copy=True), np.nan)
        except (TypeError, ValueError, RuntimeError):
            raise CorrectorError(
                f"The corrector {self.name!r} returned a {type(output).__name__}, not an array of numbers."
            ) from None
        if prediction.shape != (pixels,):
            got = "None" if output is None else f"shape {prediction.shape}"
            raise CorrectorError(f"The corrector {self.name!r} returned {got}; the target needs ({pixels},).")
        if bad := np.count_nonzero(~np.isfinite(prediction)):
            raise CorrectorError(
                f"The corrector {self.name!r} returned NaN or infinity in {bad:,} of {pixels:,} pixels."
            )
        return prediction


MethodLike = Method | str | Callable[..., Any]


def as_method(method: MethodLike) -> Method:
    return method if isinstance(method, Method) else Method(method)
