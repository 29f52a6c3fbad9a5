"""`darksignal crossfit`."""

import darksignal_cli as ds
from darksignal_cli.cli.method_options import MethodOptions, Mocks
from darksignal_cli.cli.read_options import Data, InputOptions
from darksignal_cli.cli.session import Blind, Report, RunOptions, session
from darksignal_cli.cli.world_options import ContaminationOptions, FlatOptions, Rho, SkyOptions, choose_source
from darksignal_cli.errors import InputError


def crossfit(
    *,
    data: Data = None,
    read: InputOptions,
    method: MethodOptions,
    mocks: Mocks = 8,
    sky: SkyOptions,
    flat: FlatOptions,
    truth: ContaminationOptions,
    rho: Rho = None,
    blind: Blind = False,
    report: Report = None,
    run: RunOptions,
) -> None:
    """Compare in-sample, block and random-fold fits.

    The default method is gbm.
    """
    from darksignal_cli.reports.measurements import crossfit_document

    if method.crossfit:
        raise InputError("--crossfit would change nothing: this command compares every scheme.")
    with session(run, reporting=report) as running:
        chosen, inputs = method.build("gbm", will_crossfit=True), read.load(data)
        source, assume = choose_source(inputs, sky, flat, truth, rho=rho)
        running.protect(inputs, sky.cl)
        result = ds.crossfit(
            source, chosen, mocks=mocks, blind=blind, assume=assume, seed=run.seed, runner=running.runner
        )
        running.finish(result.to_dict(), crossfit_document(result))
