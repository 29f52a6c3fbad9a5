"""`darksignal export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import darksignal_cli as ds
from darksignal_cli.cli.method_options import Mocks
from darksignal_cli.cli.read_options import Data, InputOptions
from darksignal_cli.cli.session import RunOptions, session
from darksignal_cli.cli.world_options import FlatOptions, SkyOptions, choose_source


def export(
    *,
    data: Data = None,
    out: Annotated[Path, Option(metavar="FOLDER", help="A new folder for the tasks and their truth.")],
    mocks: Mocks = 64,
    gates: Annotated[Literal["default", "paper"], Option(help="Whose controls to draw.")] = "default",
    format: Annotated[Literal["fits", "csv", "parquet"], Option(help="Of the tables in each task.")] = "fits",
    read: InputOptions,
    sky: SkyOptions,
    flat: FlatOptions,
    run: RunOptions,
) -> None:
    """Write the controls' mocks as files, for a pipeline that runs elsewhere."""
    from darksignal_cli.reports.own_code import export_document

    with session(run, in_one_process=True) as running:
        inputs = read.load(data)
        source, assume = choose_source(inputs, sky, flat)
        running.protect(inputs, sky.cl)
        result = ds.export_mocks(
            source,
            out,
            mocks=mocks,
            paper=gates == "paper",
            format=format,
            assume=assume,
            seed=run.seed,
            runner=running.runner,
        )
        running.finish(result.to_dict(), export_document(result))
