"""The `darksignal` command, and the exit status of every way that it can end."""

import errno
import os
import re
import sys
import tempfile
import traceback
from collections.abc import Sequence
from importlib import metadata
from typing import Annotated, Any, NoReturn

import typer

from darksignal_cli.cli.commands import command_named, command_names
from darksignal_cli.cli.flags import with_flags
from darksignal_cli.cli.help import CommandsByJob, OptionsByJob
from darksignal_cli.cli.progress import notify
from darksignal_cli.cli.session import Finished
from darksignal_cli.cli.supervisor import BROKE, INTERRUPTED, supervise
from darksignal_cli.errors import CorrectorError, InputError

BAD_INPUT = 2
COMMAND_GROUP = "darksignal.commands"


def build_app(arguments: Sequence[str] = ()) -> typer.Typer:
    """With only the command that `arguments` name, since building the others would delay it. Or else with all."""
    app = typer.Typer(
        cls=CommandsByJob,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_root)
    names = command_names()
    for name in [name for name in names if name in arguments[:1]] or names:
        app.command(name, cls=OptionsByJob)(command_named(name))
    # A plugin's commands load only when they are asked for, so a slow or broken one costs the others nothing.
    for entry in metadata.entry_points(group=COMMAND_GROUP):
        if entry.name in arguments[:1]:
            app.add_typer(entry.load(), name=entry.name)
        else:
            app.add_typer(typer.Typer(), name=entry.name, help=entry.dist.metadata["Summary"] if entry.dist else None)
    return app


def run(arguments: list[str]) -> int:
    try:
        build_app(arguments)(arguments, prog_name="darksignal")
    except Finished as finished:
        return finished.status
    except InputError as error:
        return _complain(error, BAD_INPUT)
    except CorrectorError as error:
        return _complain(error, BROKE)
    except MemoryError as error:
        return _complain(error, BAD_INPUT, "The maps are too large for this machine's memory; try a coarser `nside`. ")
    except KeyboardInterrupt:
        return INTERRUPTED
    except SystemExit as stop:
        # Libraries exit 1 on a closed pipe or an abort, and a pipeline would read that as FAIL.
        return int(stop.code or 0) if stop.code in (None, 0, BAD_INPUT, INTERRUPTED) else BROKE
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return _complain(error, BAD_INPUT, f"A disk is full; temporary files go to {tempfile.gettempdir()}. ")
        return _complain(
            error, BROKE, f"DarkSignal itself broke ({type(error).__name__}; DARKSIGNAL_DEBUG=1 shows where): "
        )
    return 0


def main() -> NoReturn:
    # Set before NumPy loads, this spares starting threads that no fit will use.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _open_closed_streams()
    stream: Any = sys.stdout
    stream.reconfigure(errors="replace")
    named = re.search(r"--method[= ](\S+)", " ".join(sys.argv))
    supervise(lambda: run(sys.argv[1:]), f"The corrector {named[1]!r}" if named else "DarkSignal")


def _open_closed_streams() -> None:
    """Point them at /dev/null. Otherwise the next file opened would take their place, and receive what is printed."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            stream = open(os.devnull, mode)  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)
            setattr(sys, name, stream)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(metadata.version("darksignal-cli"))
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Measure how much signal survives a galaxy survey's systematics correction.

    Exit status: 0 done or PASS, 1 FAIL, 2 bad usage or input, 3 INCONCLUSIVE, 4 a corrector or the program broke.
    """


def _complain(error: Exception, status: int, preface: str = "") -> int:
    if os.environ.get("DARKSIGNAL_DEBUG"):
        traceback.print_exception(error)
    message = "".join(c if c.isprintable() or c == "\n" else "?" for c in with_flags(f"{preface}{error}"))
    notify(f"Error: {message}")
    return status
