"""`darksignal run`."""

import contextlib
import json
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from darksignal_cli.cli.config import Config
from darksignal_cli.cli.session import Json
from darksignal_cli.errors import InputError


def run(
    *,
    context: typer.Context,
    config: Annotated[Path, typer.Argument(help="See `darksignal new config`.")] = Path("audit.toml"),
    jobs: Annotated[int | None, typer.Option(metavar="N", min=1, help="Worker processes.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A dask scheduler to run on.")] = None,
    checkpoints: Annotated[str | None, typer.Option(metavar="DIR|none", help="Where an unfinished run waits.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Do not resume an unfinished run.")] = False,
    json_path: Json = None,
) -> None:
    """Run the audit or the controls that a config file describes."""
    from darksignal_cli.io.write.atomic import check_outputs

    settings, file = Config.read(config), config.absolute()
    if jobs:
        settings.settings["mocks.jobs"] = jobs
    if scheduler is not None:
        settings.settings["mocks.scheduler"] = scheduler
    if json_path:
        settings.settings["outputs.json"] = json_path if json_path == "-" else str(Path(json_path).absolute())
    application: Any = context.find_root().command
    command = application.commands[settings.command]
    words = settings.arguments({name: option for option in command.params for name in option.opts})
    if checkpoints is not None:
        words.insert(0, f"--checkpoints={checkpoints if checkpoints == 'none' else Path(checkpoints).absolute()}")
    if fresh:
        words.insert(0, "--fresh")
    # From its own folder, every path in the file is relative to it: the method's module and program too.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(file.parent):
        check_outputs([path for path in settings.outputs if str(path) != "-"], [file])
        if settings.thresholds:
            lines = (
                f"{key} = {json.dumps(value).replace('Infinity', 'inf')}\n"
                for key, value in settings.thresholds.items()
            )
            (gates := Path(folder, "gates.toml")).write_text("".join(lines), encoding="utf-8")
            words.insert(0, f"--gates={gates}")
        try:
            invocation = command.make_context(settings.command, words)
        except typer.BadParameter as error:
            raise InputError(f"{config}: {error.format_message()}") from None
        command.invoke(invocation)
