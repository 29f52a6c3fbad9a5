"""`darksignal inspect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import darksignal_cli as ds
from darksignal_cli.cli.read_options import FileOptions
from darksignal_cli.cli.session import Json, RunOptions, session


def inspect(
    *,
    file: Annotated[Path, Argument(help="A map or a catalogue.")],
    plot: Annotated[Path | None, Option(metavar="FILE", help="Also save a picture: .png, .pdf or .svg.")] = None,
    read: FileOptions,
    json_path: Json = None,
) -> None:
    """Show how a file would be read, and plot it."""
    from darksignal_cli.reports.inspection import inspection_document, plot_inspection

    with session(RunOptions(json_path=json_path), [plot]) as running:
        result = ds.inspect_file(file, **read.settings())
        running.protect(None, *(each.path for each in result.provenance.files))
        if plot:
            plot_inspection(result, plot)
        running.finish(result.to_dict(), inspection_document(result))
