"""Any scikit-learn regressor as a corrector."""

import inspect
from collections.abc import Callable
from typing import Any

from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array


def as_corrector(found: Any) -> Callable[..., Any]:
    """A regressor's class or instance is wrapped, with its parameters as the method's. Anything else is itself."""
    if not all(hasattr(found, name) for name in ("fit", "get_params")):
        return found
    from sklearn.base import clone, is_classifier
    from sklearn.preprocessing import StandardScaler

    try:
        prototype = found() if isinstance(found, type) else found
    except TypeError as error:
        raise InputError(
            f"{found.__name__} needs arguments. Build it in a module, and name module:variable."
        ) from error
    if is_classifier(prototype) or not hasattr(prototype, "predict"):
        raise InputError(f"{type(prototype).__name__} is not a regressor.")

    def fit(
        train: Survey,
        target: Footprint,
        *,
        seed: int,
        standardise: bool = False,
        fit_density: bool = False,
        **params: Any,
    ) -> Array:
        model = clone(prototype).set_params(**params)
        unseeded = [key for key, value in model.get_params().items() if key.endswith("random_state") and value is None]
        model.set_params(**dict.fromkeys(unseeded, seed))
        seen, wanted = train.templates, target.templates
        if standardise:
            scaler = StandardScaler().fit(seen, sample_weight=train.coverage)
            seen, wanted = scaler.transform(seen), scaler.transform(wanted)
        weights = dict.fromkeys(_weight_keywords(model), train.footprint.precision)
        # A Poisson loss refuses the negative densities that injection can make.
        values = (1 + train.values).clip(0) if fit_density else train.values.copy()
        try:
            model.fit(seen.copy(), values, **weights)
        except ValueError as error:
            # scikit-learn does not export this class.
            if type(error).__name__ == "InvalidParameterError":
                raise InputError(str(error)) from error
            raise
        return model.predict(wanted.copy()).ravel() - fit_density

    own = list(inspect.signature(fit).parameters.values())[:-1]
    theirs = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value, annotation=Any)
        for name, value in prototype.get_params().items()
        if name.isidentifier() and name not in (each.name for each in own)
    ]
    fit.__dict__["__signature__"] = inspect.Signature([*own, *theirs])
    fit.__doc__ = type(prototype).__doc__
    return fit


def _weight_keywords(model: Any) -> list[str]:
    """How the regressor, or the last step of a pipeline, takes sample weights."""
    if hasattr(model, "steps"):
        name, last = model.steps[-1]
        return [f"{name}__{keyword}" for keyword in _weight_keywords(last)]
    return ["sample_weight"] if "sample_weight" in inspect.signature(model.fit).parameters else []
