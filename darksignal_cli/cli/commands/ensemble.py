"""`darksignal ensemble`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from darksignal_cli.cli.method_options import SeveralMethodOptions
from darksignal_cli.cli.read_options import Data, InputOptions
from darksignal_cli.cli.session import RunOptions, session
from darksignal_cli.cli.world_options import ContaminationOptions, FlatOptions, Rho, choose_source, refuse_beside_data


def ensemble(
    *,
    data: Data = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="A FITS file for the maps.")] = None,
    read: InputOptions,
    methods: SeveralMethodOptions,
    members: Annotated[int, Option(metavar="N", help="Fits of each method, each to 75% of the sky.")] = 5,
    flat: FlatOptions,
    truth: ContaminationOptions,
    rho: Rho = None,
    run: RunOptions,
) -> None:
    """Map how much each method's result scatters, and where the methods disagree.

    The default methods are linear, kernel-ridge, forest, gbm and mlp.
    """
    from darksignal_cli.io.write.atomic import check_fits_name
    from darksignal_cli.paper.ensemble import PANEL
    from darksignal_cli.paper.ensemble import ensemble as run_ensemble
    from darksignal_cli.reports.ensemble import ensemble_document

    if out:
        check_fits_name(out)
    with session(run, [out]) as running:
        chosen, inputs = methods.build(PANEL), read.load(data)
        refuse_beside_data(inputs, truth, rho=rho)
        source, _ = choose_source(inputs, flat, truth, rho=rho)
        running.protect(inputs)
        result = run_ensemble(source, chosen, members=members, seed=run.seed, runner=running.runner)
        if out:
            result.write(out)
        running.finish(result.to_dict(), ensemble_document(result, out))
