"""`darksignal transfer`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

import darksignal_cli as ds
from darksignal_cli.cli.method_options import MethodOptions
from darksignal_cli.cli.multipole_options import MultipoleOptions
from darksignal_cli.cli.parts import PartOptions
from darksignal_cli.cli.read_options import Data, FitsOut, InputOptions
from darksignal_cli.cli.session import Report, RunOptions, session
from darksignal_cli.cli.theory_options import Edges, MocksOrDefault, SelectionOut, TheoryOptions, parse_edges
from darksignal_cli.cli.tracer_options import TracerOptions
from darksignal_cli.cli.world_options import ContaminationOptions, FlatOptions, SkyOptions, choose_source
from darksignal_cli.errors import InputError


def transfer(
    *,
    data: Data = None,
    out: FitsOut,
    edges: Edges = None,
    sacc: Annotated[
        Path | None, Option(metavar="FILE", help="Write the debiased spectra, windows and covariance as SACC.")
    ] = None,
    deconvolve: Annotated[bool, Option("--deconvolve", help="Give band powers with the mask deconvolved.")] = False,
    out_selection: SelectionOut = None,
    own_mocks: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Your uncontaminated mocks: a file, folder or glob. Repeatable.")
    ] = None,
    read: InputOptions,
    parts: PartOptions,
    tracing: TracerOptions,
    theory: TheoryOptions,
    volume: MultipoleOptions,
    method: MethodOptions,
    mocks: MocksOrDefault = None,
    sky: SkyOptions,
    flat: FlatOptions,
    truth: ContaminationOptions,
    report: Report = None,
    run: RunOptions,
) -> None:
    """Export a method's transfer function, and its bias on C_ℓ and w(θ), or on P(k) multipoles."""
    from darksignal_cli.experiments.transfer.trials import DEFAULT_MOCKS
    from darksignal_cli.grading.survey_setup import DEFAULT_METHOD
    from darksignal_cli.io.sources import expand
    from darksignal_cli.reports.transfer import transfer_document

    if own_mocks and mocks is not None:
        raise InputError("--own-mocks uses every mock that you give, so it takes no --mocks.")
    with session(run, [out, sacc, out_selection], report) as running:
        tracer, read = tracing.load(read)
        chosen, samples = method.build(DEFAULT_METHOD), parts.load(read, data)
        if volume.wanted:
            unused = {"sky": sky, "flat": flat, "tracer": tracer, "amplitude": truth.amplitude, "sacc": sacc}
            unused |= {"deconvolve": deconvolve, "out_selection": out_selection}
            volume.transfer(
                running,
                samples,
                chosen,
                theory,
                out,
                edges=edges,
                own_mocks=own_mocks,
                unused=unused,
                mocks=mocks,
                contamination=truth.contamination,
            )
        model, bins, first = theory.build(), samples.bins, samples.first
        if (sacc or deconvolve or out_selection) and not (first and first.footprint.geometry.describe().get("nside")):
            raise InputError("--sacc, --deconvolve and --out-selection need your maps, as HEALPix.")
        if out_selection and data is None:
            raise InputError("--out-selection needs DATA, on which the selection's uncertainty is measured.")
        surveys = []
        for path in expand(own_mocks):
            mock = replace(parts, regions=None).load(read, Path(str(path))).bins
            surveys.append({name: each.survey for name, each in mock.items() if each.survey})
            file = replace(next(iter(mock.values())).files[0], role="mock")
            bins = {name: replace(each, files=(*each.files, file)) for name, each in bins.items()}
        first = next(iter(bins.values()), None)
        source, assume = choose_source(first, sky, flat, truth)
        running.protect(first, sky.cl, *(file.path for each in (tracer, model) if each for file in each.files))
        result = ds.transfer(
            bins or source,
            chosen,
            mocks=DEFAULT_MOCKS if mocks is None else mocks,
            edges=parse_edges(edges),
            own_mocks=surveys,
            tracer=tracer,
            theory=model,
            assume=assume,
            seed=run.seed,
            runner=running.runner,
        )
        result.write(out, deconvolve)
        if sacc and not result.withheld:
            result.write_sacc(sacc, deconvolve)
        if out_selection and not result.withheld:
            result.selection().write(out_selection)
        running.finish(result.to_dict(), transfer_document(result, str(out)))
