"""A corrector's parameters, as its signature declares them."""

import contextlib
import inspect
import json
import typing
from collections.abc import Callable, Mapping
from typing import Any

from darksignal_cli.errors import InputError


def parameter_defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """Each tunable parameter with its default, or None where it has none."""
    return {p.name: None if p.default is p.empty else p.default for p in _tunable(function)}


def checked_parameters(name: str, function: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`given`, converted to the annotated types. Text for a parameter without one is read as JSON if it can be."""
    declared = {parameter.name: parameter for parameter in _tunable(function)}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())
    for key in given:
        if key == "seed" or (key not in declared and not takes_any):
            raise InputError(
                f"The method {name!r} has no parameter {key!r}. It takes: {', '.join(declared) or 'none'}."
            )
    for parameter in declared.values():
        if parameter.default is parameter.empty and parameter.name not in given:
            raise InputError(f"The method {name!r} needs `params={parameter.name}=VALUE`.")
    return {
        key: _convert(name, key, value, _declared_type(function, declared.get(key))) for key, value in given.items()
    }


def _tunable(function: Callable[..., Any]) -> list[inspect.Parameter]:
    after_maps = list(inspect.signature(function).parameters.values())[2:]
    return [p for p in after_maps if p.name != "seed" and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]


def _declared_type(function: Callable[..., Any], parameter: inspect.Parameter | None) -> Any:
    if parameter is None:
        return Any
    annotation = parameter.annotation
    if isinstance(annotation, str):
        # A postponed annotation may name a type that exists only for the type checker.
        try:
            annotation = typing.get_type_hints(function, include_extras=True)[parameter.name]
        except NameError:
            annotation = parameter.empty
    if annotation is not parameter.empty:
        return annotation
    by_default = {bool: bool, int: int | float, float: int | float}
    return by_default.get(type(parameter.default), Any)


def _convert(name: str, key: str, value: Any, declared: Any) -> Any:
    import pydantic

    if isinstance(value, str) and declared is not str:
        with contextlib.suppress(ValueError):
            value = json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    config = pydantic.ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
    try:
        return pydantic.TypeAdapter(tuple[declared], config=config).validate_python((value,))[0]
    except pydantic.ValidationError as error:
        raise InputError(f"Method {name!r}, parameter {key}={value!r}: {error.errors()[0]['msg']}.") from None
