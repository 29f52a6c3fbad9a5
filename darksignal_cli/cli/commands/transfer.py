"""`darksignal transfer`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

import darksignal_cli as ds
from darksignal_cli.cli.method_options import MethodOptions, Mocks
from darksignal_cli.cli.read_options import Data, ReadOptions
from darksignal_cli.cli.session import Report, RunOptions, session
from darksignal_cli.cli.world_options import ContaminationOptions, FlatOptions, SkyOptions, choose_source
from darksignal_cli.errors import InputError


def transfer(
    *,
    data: Data = None,
    out: Annotated[Path, Option(metavar="FILE", help="The FITS tables to write.")],
    edges: Annotated[
        str | None, Option(metavar="L,L,…", help="Your band edges. Default: 12 logarithmic bands.")
    ] = None,
    own_mocks: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Your uncontaminated mocks: a file, folder or glob. Repeatable.")
    ] = None,
    read: ReadOptions,
    method: MethodOptions,
    mocks: Mocks = 200,
    sky: SkyOptions,
    flat: FlatOptions,
    truth: ContaminationOptions,
    report: Report = None,
    run: RunOptions,
) -> None:
    """Export a method's transfer function, and its bias on C_ℓ and w(θ)."""
    from darksignal_cli.grading.survey_setup import DEFAULT_METHOD
    from darksignal_cli.io.sources import expand
    from darksignal_cli.reports.transfer import transfer_document

    if edges is not None and not all(edge.strip().isdecimal() for edge in edges.split(",")):
        raise InputError(f"--edges takes whole numbers such as 2,10,30, not {edges!r}.")
    with session(run, [out], report) as running:
        chosen, inputs = method.build(DEFAULT_METHOD), read.load(data)
        surveys = []
        for path in expand(own_mocks):
            mock = read.load(Path(str(path)))
            assert inputs and mock and mock.survey
            surveys.append(
                replace(mock.survey, footprint=replace(mock.footprint, templates=inputs.footprint.templates))
            )
            inputs = replace(inputs, files=(*inputs.files, replace(mock.files[0], role="mock")))
        source, assume = choose_source(inputs, sky, flat, truth)
        running.protect(inputs, sky.cl)
        bands = None if edges is None else [int(edge) for edge in edges.split(",")]
        result = ds.transfer(
            source,
            chosen,
            mocks=mocks,
            edges=bands,
            own_mocks=surveys,
            assume=assume,
            seed=run.seed,
            runner=running.runner,
        )
        result.write(out)
        running.finish(result.to_dict(), transfer_document(result, str(out)))
