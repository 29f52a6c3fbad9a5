"""`darksignal decompose`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import darksignal_cli as ds
from darksignal_cli.cli.method_options import MethodOptions
from darksignal_cli.cli.read_options import Data, InputOptions
from darksignal_cli.cli.session import RunOptions, session
from darksignal_cli.cli.world_options import (
    ContaminationOptions,
    FlatOptions,
    Rho,
    SkyOptions,
    choose_source,
    refuse_beside_data,
)


def decompose(
    *,
    data: Data = None,
    corrected: Annotated[
        Path | None, Option(metavar="FILE", help="The stored world as corrected elsewhere: a contrast, or WEIGHT.")
    ] = None,
    read: InputOptions,
    method: MethodOptions,
    mocks: Annotated[
        int | None, Option(metavar="N", help="Draw this many mocks. Default: 16.", rich_help_panel="Mocks")
    ] = None,
    sky: SkyOptions,
    flat: FlatOptions,
    truth: ContaminationOptions,
    rho: Rho = None,
    run: RunOptions,
) -> None:
    """Split a corrected map into signal, contamination and noise.

    A file from simulate holds its truth. Real data have none, so mocks are drawn to match them.
    The default method is linear.
    """
    from darksignal_cli.reports.measurements import decomposition_document

    with session(run) as running:
        chosen = method.build_if_named() if corrected else method.build("linear")
        inputs = read.load(data, corrected=corrected)
        if inputs and inputs.world:
            refuse_beside_data(inputs, sky, truth, rho=rho, mocks=mocks)
        source, assume = choose_source(inputs, sky, flat, truth, rho=rho)
        running.protect(inputs, sky.cl)
        result = ds.decompose(
            source, chosen, mocks=16 if mocks is None else mocks, assume=assume, seed=run.seed, runner=running.runner
        )
        running.finish(result.to_dict(), decomposition_document(result))
