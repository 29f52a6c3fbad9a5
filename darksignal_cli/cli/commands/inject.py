"""`darksignal inject`."""

from typing import Annotated

from typer import Option

import darksignal_cli as ds
from darksignal_cli.cli.method_options import MethodOptions, Mocks
from darksignal_cli.cli.read_options import Data, InputOptions
from darksignal_cli.cli.session import RunOptions, session
from darksignal_cli.cli.world_options import (
    ContaminationOptions,
    FlatOptions,
    SkyOptions,
    choose_source,
    refuse_beside_data,
)


def inject(
    *,
    data: Data = None,
    rho: Annotated[float, Option(help="ρ² of the injected variance lies in the templates' span.")] = 0.3,
    read: InputOptions,
    method: MethodOptions,
    mocks: Mocks = 8,
    sky: SkyOptions,
    flat: FlatOptions,
    truth: ContaminationOptions,
    run: RunOptions,
) -> None:
    """Add a known field, and measure how much survives correction.

    The default method is linear.
    """
    from darksignal_cli.reports.measurements import injection_document

    with session(run) as running:
        chosen, inputs = method.build("linear"), read.load(data)
        refuse_beside_data(inputs, truth)
        source, assume = choose_source(inputs, sky, flat, truth)
        running.protect(inputs, sky.cl)
        result = ds.inject(source, chosen, rho=rho, mocks=mocks, assume=assume, seed=run.seed, runner=running.runner)
        running.finish(result.to_dict(), injection_document(result))
