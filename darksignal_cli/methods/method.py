"""A corrector with its settings, and the checks around every call to it."""

import inspect
import os
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from darksignal_cli.core.corrector import Correction, Traits, apply_prediction
from darksignal_cli.core.survey import Footprint, Survey, World
from darksignal_cli.errors import CorrectorError, InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.methods.estimators import as_corrector
from darksignal_cli.methods.folds import SCHEMES, Scheme, assign_folds, predict_out_of_fold
from darksignal_cli.methods.kept_modes import checked_multipoles, predict_keeping
from darksignal_cli.methods.parameters import checked_parameters, parameter_defaults
from darksignal_cli.methods.registry import find_corrector, module_named, traits_of, working_folder
from darksignal_cli.methods.source import defining_module, digest_files, is_installed, source_files

DEFAULT_FOLDS = 4
# A prediction this many times the map's largest contrast, or 1, is an overflow or a marker for missing values.
ABSURD_RATIO = 1e6


@dataclass(frozen=True)
class Method:
    """A registered name, `module:function` or a function, with how it is to be run."""

    corrector: str | Callable[..., Any]
    params: Mapping[str, Any] = field(default_factory=dict)
    crossfit: Scheme | None = None
    folds: int = DEFAULT_FOLDS
    clip: tuple[float, float] | None = None
    keep_modes: str | int | Sequence[str | int] = field(default=(), kw_only=True)
    """Multipoles, such as "dipole", to fit alongside the templates and leave in the map."""
    directory: str = field(default_factory=os.getcwd, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "params", checked_parameters(self.name, self.function, self.params))
        if self.crossfit not in (None, *SCHEMES):
            raise InputError(f"`crossfit` takes blocks or pixels, not {self.crossfit!r}.")
        if self.kept_multipoles and self.traits.oracle:
            raise InputError(f"{self.name!r} is an oracle: it fits nothing, so it takes no `keep_modes`.")
        if self.folds < 2:
            raise InputError(f"`folds` must be at least 2, not {self.folds}.")
        if self.clip is not None and not 0 < self.clip[0] <= 1 <= self.clip[1]:
            raise InputError(f"`clip` needs 0 < LOW ≤ 1 ≤ HIGH, not {self.clip[0]:g},{self.clip[1]:g}.")
        if self.traits.oracle and self.crossfit:
            raise InputError(f"{self.name!r} is an oracle: it fits nothing, so it cannot be cross-fitted.")
        # Read now, it describes the code that was just imported, whatever is edited later.
        _ = self.source_digest

    @property
    def function(self) -> Callable[..., Any]:
        named = self.corrector
        return find_corrector(named, self.directory) if isinstance(named, str) else as_corrector(named)

    @property
    def name(self) -> str:
        named = self.corrector
        return named if isinstance(named, str) else getattr(named, "__name__", type(named).__name__)

    @property
    def kept_multipoles(self) -> tuple[int, ...]:
        return checked_multipoles(self.keep_modes)

    @property
    def label(self) -> str:
        suffix = " (oracle)" if self.traits.oracle else ""
        kept = f" keeping ℓ = {', '.join(map(str, self.kept_multipoles))}" if self.kept_multipoles else ""
        return self.name + (f" cross-fitted over {self.crossfit}" if self.crossfit else suffix) + kept

    @property
    def traits(self) -> Traits:
        return traits_of(self.function)

    @property
    def is_least_squares(self) -> bool:
        return self.traits.least_squares and self.crossfit is None and self.clip is None and not self.kept_multipoles

    @property
    def is_installed(self) -> bool:
        """Whether installed software and plain values decide its results, and no program or file of the user's."""
        function, settings = self.function, self.params.values()
        values = [each for value in settings for each in (value if isinstance(value, list | tuple) else [value])]
        names_a_file = any(isinstance(each, str | os.PathLike) and os.path.exists(each) for each in values)
        is_plain = inspect.isfunction(function) and (isinstance(self.corrector, str) or function is self.corrector)
        return is_plain and all(map(is_installed, self._modules)) and not (names_a_file or self.name == "external")

    @cached_property
    def source_digest(self) -> str:
        """Of the user's module or package that holds the corrector. It is empty for installed code."""
        return digest_files(path for module in self._modules for path in source_files(module))

    @property
    def _modules(self) -> set[str]:
        """The module that defines the corrector, and the one under which it was named."""
        named = self.corrector
        return {
            defining_module(self.function),
            module_named(named) if isinstance(named, str) else defining_module(named),
        }

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"source_digest": self.source_digest}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A verdict on a mixture of two versions of a corrector would be a verdict on neither."""
        vars(self).update(state)
        if isinstance(self.corrector, str) and vars(self).pop("source_digest") != self.source_digest:
            raise InputError(
                f"A worker's {self.name!r} is not the version that this run began with. "
                "It was edited meanwhile, or the worker has a copy of its own."
            )

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "params": parameter_defaults(self.function) | dict(self.params),
            "crossfit": self.crossfit,
            "folds": self.folds if self.crossfit else None,
            "clip": self.clip,
            "oracle": self.traits.oracle,
            # Only where it is set, since a stored study knows its runs by this description.
            **({"keep_modes": self.kept_multipoles} if self.kept_multipoles else {}),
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
        if fit is None or self.crossfit or self.kept_multipoles:
            return None
        with self._guarded(survey, survey.footprint):
            return fit(survey, **self.params)

    def predict(self, data: Survey | World, target: Footprint, seed: int) -> Array:
        """The corrector's checked prediction: one call, or a few where modes are kept."""
        if self.kept_multipoles:
            survey = data.survey if isinstance(data, World) else data
            return predict_keeping(self.kept_multipoles, partial(self._call, seed=seed), survey, target)
        return self._call(data, target, seed)

    def _call(self, data: Survey | World, target: Footprint, seed: int) -> Array:
        survey = data.survey if isinstance(data, World) else data
        if self.traits.oracle and not isinstance(data, World):
            raise InputError(f"{self.name!r} is an oracle: it needs the truth, which only simulations have.")
        if self.traits.planar and not isinstance(target.geometry, Flat):
            raise InputError(f"{self.name!r} needs a flat grid, and these maps are on the sphere.")
        with self._guarded(survey, target):
            output = self.function(data if self.traits.oracle else survey, target, seed=seed, **self.params)
        return self._checked(output, len(target), ABSURD_RATIO * np.abs(survey.values).max(initial=1))

    @contextmanager
    def _guarded(self, survey: Survey, target: Footprint) -> Iterator[None]:
        """The corrector can neither edit the maps, which mocks share, nor move the process, and so its outputs."""
        try:
            with _read_only(survey, survey.footprint, target), chdir(working_folder(defining_module(self.function))):
                yield
        except (InputError, CorrectorError):
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            frame = next((each for each in frames if each.filename != __file__), frames[-1])
            raise CorrectorError(
                f"The corrector {self.name!r} raised {type(error).__name__}: {error} "
                f"({os.path.basename(frame.filename)}, line {frame.lineno})"
            ) from error

    def _checked(self, output: Any, pixels: int, limit: float) -> Array:
        try:
            prediction: Array = np.ma.filled(np.ma.array(output, dtype=float, copy=True), np.nan)
        except (TypeError, ValueError, RuntimeError, OverflowError):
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
        if bad := np.count_nonzero(np.abs(prediction) > limit):
            raise CorrectorError(
                f"The corrector {self.name!r} predicted a contamination as large as {np.abs(prediction).max():.3g}, "
                f"and beyond {limit:.3g} in {bad:,} of {pixels:,} pixels. It must predict a density contrast."
            )
        return prediction


@contextmanager
def _read_only(*holders: Survey | Footprint) -> Iterator[None]:
    """Their arrays are read-only views meanwhile. They stay the same objects, so what is cached on them is kept."""
    arrays = [
        (vars(holder), name, value)
        for holder in holders
        for name, value in vars(holder).items()
        if isinstance(value, np.ndarray) and value.flags.writeable
    ]
    for attributes, name, array in arrays:
        attributes[name] = array.view()
        attributes[name].flags.writeable = False
    try:
        yield
    finally:
        for attributes, name, array in arrays:
            attributes[name] = array


MethodLike = Method | str | Callable[..., Any]


def as_method(method: MethodLike, *, will_crossfit: bool = False) -> Method:
    """An experiment that `will_crossfit` of its own accord has a use for the folds of any method."""
    method = method if isinstance(method, Method) else Method(method)
    if method.folds != DEFAULT_FOLDS and not (method.crossfit or will_crossfit):
        raise InputError("`folds` would change nothing without `crossfit`.")
    return method
