"""`darksignal correct`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import darksignal_cli as ds
from darksignal_cli.cli.method_options import MethodOptions
from darksignal_cli.cli.read_options import Data, ReadOptions
from darksignal_cli.cli.session import Report, RunOptions, session
from darksignal_cli.cli.world_options import ContaminationOptions, FlatOptions, Rho, choose_source, refuse_beside_data
from darksignal_cli.errors import InputError


def correct(
    *,
    data: Data = None,
    out: Annotated[Path, Option(metavar="FILE", help="The FITS file to write.")],
    save_model: Annotated[Path | None, Option(metavar="FILE", help="Save the fit as JSON, for evaluate.")] = None,
    read: ReadOptions,
    method: MethodOptions,
    flat: FlatOptions,
    truth: ContaminationOptions,
    rho: Rho = None,
    report: Report = None,
    run: RunOptions,
) -> None:
    """Fit a method to a map, and write its weights.

    Corrected counts = counts × WEIGHT.
    """
    from darksignal_cli.experiments.scene import DEFAULT_METHOD
    from darksignal_cli.reports.measurements import correction_document

    with session(run, [out, save_model], report) as running:
        chosen, inputs = method.build(DEFAULT_METHOD), read.load(data)
        refuse_beside_data(inputs, truth, rho=rho)
        source, _ = choose_source(inputs, flat, truth, rho=rho)
        running.protect(inputs)
        result = ds.correct(source, chosen, seed=run.seed)
        if save_model:
            if result.model is None:
                raise InputError("--save-model needs one fit of --method whitened: no --crossfit, regions or bins.")
            result.model.write(save_model)
        result.write(out)
        running.finish(result.to_dict(), correction_document(result, str(out)))
