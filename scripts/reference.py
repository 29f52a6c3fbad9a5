"""Writes the reference pages of the manual from the code: python scripts/reference.py FOLDER"""

import dataclasses
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType

import typer

import darksignal_cli as ds
from darksignal_cli.cli.main import build_app
from darksignal_cli.methods.registry import find_corrector

WIDTH = 110
ROUTINES = (FunctionType, classmethod)


def commands() -> Iterator[str]:
    yield "# Commands and options"
    root = typer.main.get_command(build_app())
    context = root.make_context("darksignal", [], resilient_parsing=True, terminal_width=WIDTH, max_content_width=WIDTH)
    own = {name: each for name, each in root.commands.items() if not hasattr(each, "commands")}
    for name, command in sorted(own.items()):
        inner = command.make_context(name, [], parent=context, resilient_parsing=True)
        yield f"## {name}\n\n```text\n{command.get_help(inner)}\n```"


def api() -> Iterator[str]:
    yield "# Python names\n\nAll are in `darksignal_cli`."
    for name in sorted(ds.__all__, key=str.lower):
        member = getattr(ds, name)
        yield f"## {name}\n\n```text\n{signature(name, member)}\n```\n\n{description(member)}"
        for method, function in vars(member).items() if inspect.isclass(member) else ():
            if not method.startswith("_") and isinstance(function, ROUTINES) and function.__doc__:
                yield f"`{name}.{signature(method, getattr(member, method))}`\n\n{description(function)}"


def methods() -> Iterator[str]:
    yield "# Built-in methods"
    for listing in ds.list_methods():
        if listing.source.startswith("darksignal-cli "):
            yield f"## {listing.name}\n\n{inspect.getdoc(find_corrector(listing.name, '.'))}"
            if listing.parameters:
                yield f"Defaults: {settings(listing.parameters)}."
            if listing.traits.ladder:
                yield f"Ladder: {', '.join(map(settings, listing.traits.ladder))}."


def settings(values: dict) -> str:
    return f"`{' '.join(f'{key}={value}' for key, value in values.items())}`"


def signature(name: str, member: object) -> str:
    """Without annotations, which mostly name internal types."""
    if inspect.isclass(member) and not dataclasses.is_dataclass(member):
        return f"class {name}"
    parameters = [each for each in inspect.signature(member).parameters.values() if each.name != "self"]
    text = str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))
    return name + re.sub(r"<(?:function|class) '?([\w.]+)(?:<lambda>)?[^>]*>", r"\1", text)


def description(member: object) -> str:
    text = inspect.cleandoc(member.__doc__ or "")
    # A dataclass with no docstring is given its signature as one.
    return "" if text.startswith(f"{member.__name__}(") else text


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    for page in (commands, api, methods):
        (folder / f"{page.__name__}.md").write_text("\n\n".join(page()) + "\n", encoding="utf-8")
