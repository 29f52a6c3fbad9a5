"""`darksignal evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import darksignal_cli as ds
from darksignal_cli.cli.read_options import InputOptions
from darksignal_cli.cli.session import Json, RunOptions, session
from darksignal_cli.errors import InputError


def evaluate(
    *,
    model: Annotated[Path, Argument(help="A file from `correct --save-model`.")],
    out: Annotated[Path, Option(metavar="FILE", help="The FITS file to write.")],
    read: InputOptions,
    json_path: Json = None,
) -> None:
    """Write a saved model's weights on other pixels, or at a finer Nside."""
    from darksignal_cli.reports.model import evaluation_document

    if not read.templates:
        raise InputError("Give the templates on the new pixels with --templates FILE.")
    with session(RunOptions(json_path=json_path), [out]) as running:
        saved, inputs = ds.SavedModel.read(model), read.load(None, every_template=True)
        assert inputs is not None
        running.protect(inputs, model)
        result = ds.evaluate(saved, inputs)
        result.write(out)
        running.finish(result.to_dict(), evaluation_document(result, str(out)))
