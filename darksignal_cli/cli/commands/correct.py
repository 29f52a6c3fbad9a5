"""`darksignal correct`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import darksignal_cli as ds
from darksignal_cli.cli.method_options import MethodOptions
from darksignal_cli.cli.read_options import Data, ReadOptions
from darksignal_cli.cli.session import RunOptions, session
from darksignal_cli.cli.world_options import ContaminationOptions, FlatOptions, Rho, choose_source, refuse_beside_data


def correct(
    *,
    data: Data = None,
    out: Annotated[Path, Option(metavar="FILE", help="The FITS file to write.")],
    read: ReadOptions,
    method: MethodOptions,
    flat: FlatOptions,
    truth: ContaminationOptions,
    rho: Rho = None,
    run: RunOptions,
) -> None:
    """Fit a method to a map, and write its weights.

    Corrected counts = counts × WEIGHT.
    """
    from darksignal_cli.experiments.correct import DEFAULT_METHOD
    from darksignal_cli.reports.measurements import correction_document

    with session(run, [out]) as running:
        chosen, inputs = method.build(DEFAULT_METHOD), read.load(data)
        refuse_beside_data(inputs, truth, rho=rho)
        source, _ = choose_source(inputs, flat, truth, rho=rho)
        running.protect(inputs)
        result = ds.correct(source, chosen, seed=run.seed)
        result.write(out)
        running.finish(result.to_dict(), correction_document(result, str(out)))
