"""An audit.toml. Its model is made from the commands' own options, so that each is declared once."""

import difflib
import inspect
import json
import os
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model

import darksignal_cli as ds
from darksignal_cli.cli.commands import command_named
from darksignal_cli.errors import InputError

FORMAT = 1
# An option of audit is a key of the section for its heading in the help, or else of [inputs].
SECTIONS = {
    "Regions and bins": "regions",
    "The method": "method",
    "Mocks": "mocks",
    "Running": "mocks",
    "Gates": "gates",
    "Reports": "outputs",
}
ELSEWHERE = {
    "regions": ("regions", "by"),
    "zbins": ("regions", "zbins"),
    "z_column": ("regions", "z_column"),
    "method": ("method", "name"),
    "param": ("method", "params"),
    "mocks": ("mocks", "max"),
    "allow_inconclusive": ("gates", "allow_inconclusive"),
    "json_path": ("outputs", "json"),
    "out_selection": ("outputs", "out_selection"),
}
# The thresholds are in the file itself, and the rest belong to one attempt at a run.
NOT_KEYS = ("gates", "checkpoints", "fresh", "resume", "verbose")
STRICT = ConfigDict(extra="forbid")


@dataclass(frozen=True)
class Config:
    command: Callable[..., None]
    options: dict[str, Any]
    """Each of the command's parameters, with paths relative to the file."""

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error
        except ValueError as error:
            raise InputError(f"{path} is not valid UTF-8 TOML: {error}.") from error
        if (version := content.pop("format", FORMAT)) != FORMAT:
            raise InputError(f"{path} has format = {version!r}, and this version of DarkSignal reads {FORMAT}.")
        inputs = content["inputs"] if isinstance(content.get("inputs"), dict) else {}
        name = "impact" if "impact" in content else "audit" if inputs.get("weights", []) != [] else "controls"
        try:
            model = _model(name).model_validate(content)
        except ValidationError as error:
            raise InputError(f"{path}: {_explained(error, name)}") from None
        if not any(inputs.get(key) for key in ("data", "weights", "templates")):
            raise InputError(f"{path} names no data, weights or templates under [inputs].")
        given = {key: value for table in model.model_dump(exclude_none=True).values() for key, value in table.items()}
        options = {option: given.pop(option, _default(each)) for option, each in _parameters(name).items()}
        # What is left are thresholds, which the command reads from this file as it would from one given to --gates.
        if given:
            ds.Gates.from_settings(given, str(path))
            options["gates"] = path.name if path.suffix else f"./{path.name}"
        return cls(command_named(name), options)


def _parameters(command: str) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(command_named(command)).parameters)


def _default(parameter: inspect.Parameter) -> Any:
    variable = get_args(parameter.annotation)[1].envvar
    return (variable and os.environ.get(variable)) or parameter.default


@cache
def _places() -> dict[str, tuple[str, str]]:
    """The section and key of each option. Those that impact alone has are under [impact]."""
    headings = vars(command_named("audit"))["headings"]
    places = {name: ("impact", name) for name in _parameters("impact")}
    for name, parameter in _parameters("audit").items():
        heading = get_args(parameter.annotation)[1].rich_help_panel or headings.get(name)
        places[name] = SECTIONS.get(heading, "inputs"), name
    return {name: place for name, place in (places | ELSEWHERE).items() if name not in NOT_KEYS}


@cache
def _model(command: str) -> type[BaseModel]:
    parameters = _parameters(command)
    keys: dict[str, dict[str, Any]] = {section: {} for section, _ in _places().values()}
    for name, (section, key) in _places().items():
        if name in parameters:
            keys[section][name] = _field(key, *get_args(parameters[name].annotation)[:2])
    if "gates" in parameters:
        keys["gates"] |= {each.name: (Any, None) for each in fields(ds.Gates)}
    sections: dict[str, Any] = {
        name: (create_model(name, __config__=STRICT, **own), None) for name, own in keys.items()
    }
    return create_model(command, __config__=STRICT, **sections)


def _field(key: str, kind: Any, option: Any) -> tuple[Any, Any]:
    """A key takes what its option takes, with a list for A,B or for repeating, and a table for KEY=VALUE."""
    kinds = {get_origin(each) or each for each in (kind, *get_args(kind))}
    spelling = option.metavar or ""

    def as_option(value: Any) -> Any:
        if isinstance(value, bool) != (bool in kinds):
            raise ValueError(f"must {'' if bool in kinds else 'not '}be true or false")
        if bool in kinds or value in ([], {}):
            return value or None
        if isinstance(value, dict) and "=" in spelling:
            value = [f"{inner}={_text(each)}" for inner, each in value.items()]
        values = value if isinstance(value, list) else [value]
        if isinstance(value, dict) or (len(values) > 1 and list not in kinds and "," not in spelling):
            raise ValueError(f"takes one value, not {value!r}")
        texts = [_text(each) if option.case_sensitive else _text(each).lower() for each in values]
        return texts if list in kinds else ",".join(texts)

    limited = Annotated[kind, Field(ge=option.min, le=option.max)]
    return Annotated[limited | None, BeforeValidator(as_option)], Field(None, alias=key)


def _text(value: Any) -> str:
    return os.path.expanduser(value) if isinstance(value, str) else json.dumps(value, default=str)


def _explained(error: ValidationError, command: str) -> str:
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    section, key = (*map(str, problem["loc"]), "")[:2]
    homes = {key: home for home, key in _places().values()} | {each.name: "gates" for each in fields(ds.Gates)}
    if key and problem["type"] != "extra_forbidden":
        own = problem["type"] == "value_error"
        return f"{section}.{key} {problem['ctx']['error']}." if own else f"{section}.{key}: {problem['msg']}."
    if homes.get(key) == section:
        remedy = " Give inputs.weights." if command == "controls" and key in _parameters("audit") else ""
        return f"{section}.{key} would change nothing, as this file runs {command}.{remedy}"
    if not key and isinstance(problem["input"], dict):
        return f"unknown section [{section}]. Did you mean [{_nearest(section, set(homes.values()))}]?"
    spelt = {key: key for key in homes} | {name: key for name, (_, key) in _places().items()}
    meant = spelt[_nearest(key or section, spelt)]
    what = f"unknown key {key!r} under [{section}]" if key else f"{section!r} is outside any section"
    return f"{what}. Did you mean {meant!r} under [{homes[meant]}]?"


def _nearest(word: str, known: Iterable[str]) -> str:
    return difflib.get_close_matches(word.lower(), list(known), 1, cutoff=0)[0]
