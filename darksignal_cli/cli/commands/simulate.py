"""`darksignal simulate`."""

import darksignal_cli as ds
from darksignal_cli.cli.read_options import Data, FitsOut, InputOptions
from darksignal_cli.cli.session import RunOptions, session
from darksignal_cli.cli.world_options import ContaminationOptions, FlatOptions, Rho, SkyOptions, choose_source


def simulate(
    *,
    data: Data = None,
    out: FitsOut,
    read: InputOptions,
    sky: SkyOptions,
    flat: FlatOptions,
    truth: ContaminationOptions,
    rho: Rho = None,
    run: RunOptions,
) -> None:
    """Draw a world, and store its signal, contamination and noise apart.

    It is flat by default. With --templates it is a mock survey on that footprint, matched to DATA if given.
    """
    from darksignal_cli.reports.measurements import simulation_document

    with session(run, [out], in_one_process=True) as running:
        inputs = read.load(data)
        source, assume = choose_source(inputs, sky, flat, truth, rho=rho)
        running.protect(inputs, sky.cl)
        result = ds.simulate(source, assume=assume, seed=run.seed)
        result.write(out)
        running.finish(result.to_dict(), simulation_document(result, str(out)))
