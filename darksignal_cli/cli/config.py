"""An audit.toml, as the command line that it stands for."""

import difflib
import json
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import darksignal_cli as ds
from darksignal_cli.cli.groups import flag
from darksignal_cli.cli.read_options import InputOptions
from darksignal_cli.cli.world_options import SkyOptions
from darksignal_cli.errors import InputError

FORMAT = 1
OUTPUT_FILES = ("json", "report", "junit")
# The keys that are not named as their options are.
OPTIONS = {"regions.by": "regions", "method.name": "method", "method.params": "param", "mocks.max": "mocks"}


@dataclass(frozen=True)
class Config:
    path: Path
    settings: dict[str, Any]
    """By section.key, without the thresholds."""
    thresholds: dict[str, Any]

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
        settings = _checked_keys(path, content)
        thresholds = {name: settings.pop(f"gates.{name}") for name in _names(ds.Gates) if f"gates.{name}" in settings}
        ds.Gates.from_settings(thresholds, str(path))
        if not settings.keys() & {"inputs.data", "inputs.weights", "inputs.templates"}:
            raise InputError(f"{path} names no data, weights or templates under [inputs].")
        return cls(path, settings, thresholds)

    @property
    def command(self) -> str:
        return "audit" if "inputs.weights" in self.settings else "controls"

    @property
    def outputs(self) -> list[Path]:
        return [
            Path(_text(value)) for key, value in self.settings.items() if key.removeprefix("outputs.") in OUTPUT_FILES
        ]

    def arguments(self, options: Mapping[str, Any]) -> list[str]:
        """`options` are the command's own parameters, by flag."""
        settings = dict(self.settings)
        main = settings.pop("inputs.weights" if self.command == "audit" else "inputs.data", None)
        words = []
        for key, value in settings.items():
            name = flag(OPTIONS.get(key, key.partition(".")[2]))
            if name not in options:
                raise InputError(f"{self.path}: {key} applies to an audit of weights. Give inputs.weights.")
            words += self._words(key, name, value, options[name])
        if not isinstance(main, str | None):
            raise InputError(f"{self.path}: the data and the weights are each one path, not {main!r}.")
        return words if main is None else [*words, "--", _text(main)]

    def _words(self, key: str, name: str, value: Any, option: Any) -> list[str]:
        if isinstance(value, bool) != option.is_flag:
            raise InputError(f"{self.path}: {key} must {'' if option.is_flag else 'not '}be true or false.")
        if option.is_flag:
            return [name] if value else []
        if isinstance(value, dict) and "=" in (option.metavar or ""):
            return [f"{name}={inner}={_text(each)}" for inner, each in value.items()]
        values = value if isinstance(value, list) else [value]
        if isinstance(value, dict) or (len(values) > 1 and not option.multiple and "," not in (option.metavar or "")):
            raise InputError(f"{self.path}: {key} takes one value, not {value!r}.")
        texts = [_text(each) for each in values]
        return [f"{name}={text}" for text in (texts if option.multiple else [",".join(texts)])]


def _names(group: Any) -> list[str]:
    return [each.name for each in fields(group)]


def _checked_keys(path: Path, content: dict[str, Any]) -> dict[str, Any]:
    by_bin = ["zbins", "z_column"]
    reading = [name for name in _names(InputOptions) if name not in by_bin]
    sections = {
        "inputs": ["data", "weights", "data_column", "kind", "fitted_on_these_templates", *reading],
        "regions": ["by", "bin_columns", *by_bin],
        "method": ["name", "params", "crossfit", "folds", "clip"],
        "mocks": ["max", "seed", "jobs", "scheduler", *_names(SkyOptions)],
        "gates": ["lmin", "lmax", "debiased", "allow_inconclusive", *_names(ds.Gates)],
        "outputs": [*OUTPUT_FILES, "blind"],
    }
    homes = {key: section for section, keys in sections.items() for key in keys}
    homes |= {option: key.partition(".")[0] for key, option in OPTIONS.items()}
    spelt = {option: key.partition(".")[2] for key, option in OPTIONS.items()}

    def unknown(what: str, key: str) -> InputError:
        nearest = difflib.get_close_matches(key.lower(), homes, 1, cutoff=0)[0]
        return InputError(f"{path}: {what}. Did you mean {spelt.get(nearest, nearest)!r} under [{homes[nearest]}]?")

    for section, table in content.items():
        if not isinstance(table, dict):
            raise unknown(f"{section!r} is outside any section", section)
        if section not in sections:
            nearest = difflib.get_close_matches(section.lower(), sections, 1, cutoff=0)[0]
            raise InputError(f"{path}: unknown section [{section}]. Did you mean [{nearest}]?")
        if stray := [key for key in table if key not in sections[section]]:
            raise unknown(f"unknown key {stray[0]!r} under [{section}]", stray[0])
    return {f"{section}.{key}": value for section, table in content.items() for key, value in table.items()}


def _text(value: Any) -> str:
    return os.path.expanduser(value) if isinstance(value, str) else json.dumps(value, default=str)
