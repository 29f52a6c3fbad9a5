"""A study's TOML file."""

import math
import tomllib
from dataclasses import fields
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model, model_validator

from darksignal_cli.errors import InputError
from darksignal_cli.mocks.flat_templates import CONTAMINATIONS
from darksignal_cli.mocks.flat_world import FlatWorld

PRESETS = Path(__file__).parent / "presets"
MAX_WORLDS = 10_000

Protocol = Literal["fit", "deploy", "ensemble", "disagreement"]
Scheme = Literal["in-sample", "blocks", "pixels"]
Seeds = Annotated[int, Field(ge=1, le=1000)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class MethodEntry(_Section):
    name: str
    params: dict[str, Any] = {}
    crossfit: Literal["blocks", "pixels"] | None = None


Methods = list[
    Annotated[MethodEntry, BeforeValidator(lambda entry: {"name": entry} if isinstance(entry, str) else entry)]
]
_WORLD_FIELDS: dict[str, Any] = {each.name: (each.type, each.default) for each in fields(FlatWorld)}
_WorldSettings = create_model("world", __base__=_Section, **_WORLD_FIELDS)


class Slice(_Section):
    seeds: Seeds | None = None
    methods: Methods | None = None
    worlds: Annotated[list[dict[str, Any]], Field(min_length=1)] = [{}]
    vary: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    rungs: Literal["all"] | Annotated[int, Field(ge=2)] | None = None
    schemes: Annotated[list[Scheme], Field(min_length=1)] = ["in-sample"]
    protocol: Protocol = "fit"
    skies: Annotated[list[Literal["same", "new"]], Field(min_length=1)] = ["same"]
    trained_on: str | None = None

    @model_validator(mode="after")
    def _has_no_idle_setting(self) -> Self:
        if self.protocol != "deploy" and self.model_fields_set & {"skies", "trained_on"}:
            raise ValueError('skies and trained_on need protocol = "deploy"')
        if self.protocol != "fit" and "schemes" in self.model_fields_set:
            raise ValueError('schemes needs protocol = "fit"')
        if self.trained_on not in (None, *CONTAMINATIONS):
            raise ValueError(f"trained_on takes {', '.join(CONTAMINATIONS)}")
        if len(self.worlds) * math.prod(map(len, self.vary.values())) > MAX_WORLDS:
            raise ValueError(f"a slice may have {MAX_WORLDS:,} worlds at most")
        return self


class StudyConfig(_Section):
    format: Literal[1] = 1
    seeds: Seeds = 10
    methods: Methods = []
    optional: list[str] = []
    """Methods that are left out, with a note, where they are not installed."""
    world: dict[str, Any] = {}
    slices: Annotated[dict[Annotated[str, Field(pattern=r"^\w[\w .-]{0,63}$")], Slice], Field(min_length=1)]

    def worlds_of(self, name: str) -> list[FlatWorld]:
        """Each of a slice's `worlds` with every combination in its `vary`, on top of the study's `world`."""
        part = self.slices[name]
        varied = [dict(zip(part.vary, values, strict=True)) for values in product(*part.vary.values())]
        settings = [self.world | own | each for own in part.worlds for each in varied]
        return list(dict.fromkeys(FlatWorld(**dict(_WorldSettings(**each))) for each in settings))


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def config_path(name: str | Path) -> Path:
    """A preset's file, or else the path as given."""
    path = PRESETS / f"{name}.toml" if str(name) in preset_names() else Path(name)
    if not path.is_file():
        raise InputError(f"{name} is not a file, nor one of the presets: {', '.join(preset_names())}.")
    return path


def read_config(path: Path) -> StudyConfig:
    try:
        config = StudyConfig.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise InputError(f"{path}: {_first_problem(error)}.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 TOML: {error}.") from None
    for name in config.slices:
        try:
            config.worlds_of(name)
        except ValidationError as error:
            raise InputError(f"{path}: a world of slice {name!r}: {_first_problem(error)}.") from None
        except InputError as error:
            raise InputError(f"{path}: a world of slice {name!r}: {error}") from None
    return config


def _first_problem(error: ValidationError) -> str:
    # A misspelt key also shows as a missing one, and is the better clue.
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    message = "there is no such setting" if problem["type"] == "extra_forbidden" else problem["msg"]
    message = str(problem["ctx"]["error"]) if problem["type"] == "value_error" else message
    return f"{'.'.join(map(str, problem['loc']))}: {message}"
