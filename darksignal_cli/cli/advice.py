"""Advice as shell commands that run as printed: with the user's own options, and over no file that exists."""

import glob
import os
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache
from itertools import count, pairwise
from pathlib import Path
from typing import Any

import typer

from darksignal_cli.cli.commands import command_named
from darksignal_cli.cli.groups import flag
from darksignal_cli.cli.invocation import Invocation, current
from darksignal_cli.cli.world_options import FlatOptions
from darksignal_cli.core.advice import RUN, Advice, Command, Needed, NewFile
from darksignal_cli.io.options import BY_FILE, ReadOptions
from darksignal_cli.io.sources import expand
from darksignal_cli.reports.document import Document, Notes

Options = dict[str, Any]

# These change no result, so the advice is the same however the command was run.
RUNNING = ("jobs", "scheduler", "checkpoints", "fresh", "resume", "verbose", "json_path")
# Each of these means something else to another command.
OWN_TO_A_COMMAND = ("out", "mocks", "rho", "contamination", "amplitude", "format")
# What the user said of a file or a method is not true of its replacement.
DESCRIBING = {
    "weights": ("column", "kind", "fitted_on_these_templates"),
    "tracer": ("tracer_mask", "tracer_column", "tracer_foregrounds", "tracer_filter", "tracer_cross_cl"),
    "method": ("param", "crossfit", "folds", "clip"),
}
IN_PLACE_OF_DATA = ("tracer_cross_cl", *(each.name for each in fields(FlatOptions)))
MAPS = ("data", "weights", "templates", "mask", "randoms", "regions", "tracer", "tracer_mask")
BINS = ("zbins", "bin_columns")
# A command that cannot honour one of these must not drop it in silence.
NOT_TAKEN = {"regions": "so give it one region at a time, with --mask", "blind": "so it shows the clustering"}


def with_commands(
    content: Mapping[str, Any], document: Document, outputs: Iterable[Path]
) -> tuple[Mapping[str, Any], Document]:
    """A result's JSON and report, with each piece of advice written out. `outputs` are this run's own."""
    if (invocation := current.get()) is None:
        return content, document
    adviser = Adviser(invocation, [invocation.folder / path for path in outputs])
    # The advice on the screen is written first, so that it gets the plainest names for its files.
    adviser.within([each.lines for each in document.sections if isinstance(each, Notes) and not each.detail])
    sections = [
        replace(each, lines=adviser.within(each.lines)) if isinstance(each, Notes) else each
        for each in document.sections
    ]
    return adviser.within(content), replace(document, sections=sections)


@dataclass
class Adviser:
    invocation: Invocation
    outputs: list[Path]
    names_taken: set[str] = field(default_factory=set)
    written: dict[str, str] = field(default_factory=dict)

    def within(self, value: Any) -> Any:
        if isinstance(value, Advice):
            if value not in self.written:
                self.written[value] = self._text(value)
            return self.written[value]
        if isinstance(value, Mapping):
            return {key: self.within(each) for key, each in value.items()}
        return [self.within(each) for each in value] if isinstance(value, list | tuple) else value

    def _text(self, advice: Advice) -> str:
        if not advice.commands:
            return advice.sentence
        given, changed = self._given(), [value for each in advice.commands for value in each.changes.values()]
        files = {name: self._free_name(name) for name in {each for each in changed if isinstance(each, NewFile)}}
        script, remarks, unknown = "", [], []
        for command in advice.commands:
            taken = _parameters(command.name)
            options = self._changed({} if command.alone else given, command)
            options |= {name: files[value] for name, value in options.items() if isinstance(value, NewFile)}
            remarks += [
                f"{command.name} takes no {flag(name)}, {remedy}."
                for name, remedy in NOT_TAKEN.items()
                if options.get(name) and name not in taken and command.name != "correct"
            ]
            unknown += [value for value in options.values() if isinstance(value, Needed)]
            for each in _by_bin(options, command.changes, taken):
                # A verdict other than PASS is no reason to skip the next bin's.
                script += shlex.join(_words(command.name, each, taken)) + ("; " if "gates" in taken else " && ")
        script = script.removesuffix("; ").removesuffix(" && ")
        if self.invocation.folder != self.invocation.shell_folder:
            folder = _plain_path(os.path.relpath(self.invocation.folder, self.invocation.shell_folder))
            script = f"(cd {shlex.quote(folder)} && {script})"
        remarks += [f"Put your own in place of {' and '.join(dict.fromkeys(unknown))}."] if unknown else []
        return " ".join([advice.sentence, *remarks]) + RUN + script

    def _given(self) -> Options:
        """The options that the user set, without outputs. `column` is the weights', and `data_column` the data's."""
        invocation = self.invocation
        defaults = {name: each.default for name, each in _parameters(invocation.command).items()}
        given = {
            name: value
            for name, value in invocation.options.items()
            if value is not None and value is not False and value != defaults.get(name) and name not in RUNNING
            if not (isinstance(value, Path) and invocation.folder / value in self.outputs)
        }
        if "weights" not in given and "column" in given:
            given["data_column"] = given.pop("column")
        return given

    def _changed(self, given: Options, command: Command) -> Options:
        changes = {
            name: given.get(name, value) if isinstance(value, Needed) else value
            for name, value in command.changes.items()
        }
        dropped = [] if command.name == self.invocation.command else list(OWN_TO_A_COMMAND)
        if "data" in changes and "data" not in given:
            dropped += IN_PLACE_OF_DATA
        for name, described in DESCRIBING.items():
            dropped += described if name in given and changes.get(name, given[name]) != given[name] else ()
        if "exclude_templates" in changes:
            names = ",".join(map(glob.escape, changes["exclude_templates"]))
            changes["exclude_templates"] = [*given.get("exclude_templates", ()), names]
        options = {name: value for name, value in given.items() if name not in dropped} | changes
        return {name: value for name, value in options.items() if value is not None}

    def _free_name(self, wanted: str) -> str:
        """weights.fits, or else weights-2.fits. Bins are written as weights.BIN.fits, so those must be free too."""
        stem, suffix = os.path.splitext(wanted)
        existing = glob.glob("*", root_dir=self.invocation.folder)
        present = {Path(path).name.casefold() for path in (*existing, *map(str, self.outputs))} | self.names_taken
        stems = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        free = next(each for each in stems if not any(name.startswith(f"{each}.") for name in present))
        self.names_taken.add(free + suffix)
        return free + suffix


@cache
def _parameters(name: str) -> dict[str, Any]:
    app = typer.Typer(add_completion=False)
    app.command()(command_named(name))
    return {str(each.name): each for each in typer.main.get_command(app).params}


def _by_bin(options: Options, changes: Mapping[str, Any], taken: Mapping[str, Any]) -> list[Options]:
    """One command for all the bins where it takes several, and reads no file that `correct` wrote for each."""
    reading = ReadOptions(**{name: options[name] for name in BINS if name in options})
    bins: dict[str, Options] = {name: {"data_column": name} for name in reading.bin_columns}
    bins |= {f"z{low:g}-{high:g}": {"zbins": f"{low!r},{high!r}"} for low, high in pairwise(reading.zbins)}
    if not bins or ("bin_columns" in taken and "weights" not in changes):
        return [options]
    own_files = [name for name in ("weights", "out") if name in changes and len(bins) > 1]
    weights_by_column = reading.bin_columns and "weights" in options and "weights" not in changes
    return [
        {name: value for name, value in options.items() if name not in BINS}
        | chosen
        | {name: f".{label}".join(os.path.splitext(options[name])) for name in own_files}
        | ({"column": label} if weights_by_column else {})
        for label, chosen in bins.items()
    ]


def _words(command: str, options: Options, taken: Mapping[str, Any]) -> list[str]:
    if "weights" not in taken or "weights" not in options:
        options = {name: value for name, value in options.items() if name not in DESCRIBING["weights"]}
        options["column"] = options.pop("data_column", None)
    options = {name: value for name, value in options.items() if name in taken and value is not None}
    options |= {name: _still_read(name, options) for name in BY_FILE if name in options}
    words = ["darksignal", command]
    for name, parameter in sorted(taken.items(), key=lambda item: item[1].param_type_name != "argument"):
        for value in options[name] if isinstance(options.get(name), list | tuple) else [options.get(name)]:
            if value is None:
                continue
            if parameter.param_type_name == "argument":
                words.append(_plain_path(str(value)))
            elif parameter.is_flag:
                words.append(parameter.opts[0] if value else parameter.secondary_opts[0])
            elif str(value).startswith("-"):
                words.append(f"{parameter.opts[0]}={value}")
            else:
                words += [parameter.opts[0], str(value)]
    return words


def _still_read(option: str, options: Options) -> list[str]:
    """A FILE=VALUE that names none of a command's files is refused, so it goes when its file does."""
    paths = [str(path) for name in MAPS for path in expand(options.get(name))]

    def applies(setting: str) -> bool:
        said: Options = {option: dict([setting.rpartition("=")[::2]])}
        return any(ReadOptions(**said).for_file(option, path) for path in paths)

    return list(filter(applies, options[option]))


def _plain_path(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path
