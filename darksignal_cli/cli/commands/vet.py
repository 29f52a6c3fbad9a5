"""`darksignal vet`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import darksignal_cli as ds
from darksignal_cli.cli.parts import PartOptions
from darksignal_cli.cli.read_options import InputOptions
from darksignal_cli.cli.session import Blind, Jobs, Json, Report, RunOptions, Verbose, session
from darksignal_cli.cli.tracer_options import TracerOptions
from darksignal_cli.cli.world_options import SkyOptions, choose_source


def vet(
    *,
    data: Annotated[Path, Argument(metavar="DATA", help="Counts, a density contrast, or a catalogue.")],
    out_mask: Annotated[
        Path | None, Option(metavar="FILE", help="Write the advised mask as FITS, with the advised regions.")
    ] = None,
    read: InputOptions,
    parts: PartOptions,
    tracing: TracerOptions,
    sky: SkyOptions,
    blind: Blind = False,
    report: Report = None,
    json_path: Json = None,
    verbose: Verbose = False,
    jobs: Jobs = None,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**31 - 1, help="The same seed gives the same numbers.")] = 0,
) -> None:
    """Check that a map and its templates are fit to use, and say what to mask, divide or leave out."""
    from darksignal_cli.experiments.vet.survey import vet as vet_survey
    from darksignal_cli.io.write.atomic import check_fits_name
    from darksignal_cli.reports.vet import vet_document

    if out_mask:
        check_fits_name(out_mask)
    with session(RunOptions(json_path=json_path, verbose=verbose), [out_mask], report) as running:
        tracer, read = tracing.load(read)
        samples = parts.load(read, data)
        assert samples.first is not None
        running.protect(tracer.recorded_in(samples.first) if tracer else samples.first, sky.cl)
        assume = choose_source(samples.first, sky)[1]
        result = vet_survey(samples.bins, tracer=tracer, blind=blind, assume=assume, seed=seed, runner=ds.Runner(jobs))
        if out_mask:
            result.write_mask(out_mask)
            result = result.with_mask_at(out_mask)
        running.finish(result.to_dict(), vet_document(result, out_mask))
