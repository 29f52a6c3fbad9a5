"""`darksignal impact`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import darksignal_cli as ds
from darksignal_cli.cli.method_options import MethodOptions
from darksignal_cli.cli.multipole_options import MultipoleOptions
from darksignal_cli.cli.parts import PartOptions
from darksignal_cli.cli.read_options import InputOptions
from darksignal_cli.cli.session import Blind, RunOptions, VerdictOptions, session
from darksignal_cli.cli.theory_options import Edges, TheoryOptions, by_name, parse_edges
from darksignal_cli.cli.tracer_options import TracerOptions
from darksignal_cli.cli.world_options import ContaminationOptions, SkyOptions, choose_source
from darksignal_cli.errors import InputError


def impact(
    *,
    data: Annotated[
        Path | None,
        Argument(metavar="[DATA]", help="Uncorrected counts. Before there are any, give --templates alone."),
    ] = None,
    parameter: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="amplitude (the default), fnl or dipole; for P(k), fnl, bias or fsigma8. Repeatable."
        ),
    ] = None,
    derivative: Annotated[
        list[str] | None, Option(metavar="NAME=FILE", help="Your own parameter: text with ℓ and ∂C_ℓ/∂θ. Repeatable.")
    ] = None,
    weights: Annotated[Path | None, Option(metavar="FILE", help="Fixed weights, in place of a method.")] = None,
    kind: Annotated[Literal["weight", "selection"] | None, Option(help="What --weights holds.")] = None,
    data_column: Annotated[str | None, Option(metavar="NAME", help="With --weights, the column of DATA.")] = None,
    max_bias: Annotated[float, Option(metavar="SIGMAS", help="The largest bias that passes.")] = 0.5,
    debiased: Annotated[
        bool, Option("--debiased", help="You publish the debiased value, so grade its systematic error.")
    ] = False,
    lmin: Annotated[int | None, Option(help="Fit no multipole below this.")] = None,
    lmax: Annotated[int | None, Option(help="Fit no multipole above this.")] = None,
    edges: Edges = None,
    theory: TheoryOptions,
    read: InputOptions,
    parts: PartOptions,
    tracing: TracerOptions,
    volume: MultipoleOptions,
    method: MethodOptions,
    mocks: Annotated[
        int | None,
        Option(
            metavar="N", help="Draw this many mocks. Default: 96, or 200 for least squares.", rich_help_panel="Mocks"
        ),
    ] = None,
    sky: SkyOptions,
    truth: ContaminationOptions,
    blind: Blind = False,
    reporting: VerdictOptions,
    run: RunOptions,
) -> None:
    """Measure how far a correction moves f_NL, an amplitude or the dipole."""
    from darksignal_cli.grading.survey_setup import DEFAULT_METHOD
    from darksignal_cli.reports.impact import impact_document

    derivatives = by_name("derivative", derivative)
    named = [name.strip().lower() for each in parameter or () for name in each.split(",")]
    if weights is None and (kind or data_column):
        raise InputError("--kind and --data-column need --weights.")
    with session(run, reporting=reporting) as running:
        chosen = method.build_if_named() if weights else method.build(DEFAULT_METHOD)
        tracer, read = tracing.load(read)
        samples = parts.load(read, data, weights=weights, kind=kind, data_column=data_column)
        if volume.wanted:
            unused: dict[str, object] = {
                "sky": sky,
                "tracer": tracer,
                "weights": weights,
                "derivative": derivative,
                "lmin": lmin,
            }
            unused |= {"lmax": lmax, "amplitude": truth.amplitude}
            volume.impact(
                running,
                samples,
                chosen or method.build(DEFAULT_METHOD),
                theory,
                edges=edges,
                unused=unused,
                mocks=mocks,
                parameters=named,
                max_bias=max_bias,
                debiased=debiased,
                blind=blind,
                contamination=truth.contamination,
            )
        model = theory.build()
        if samples.first is None:
            raise InputError("Give DATA and --templates, or before there are data, --templates and --density.")
        others = (file.path for each in (tracer, model) if each for file in each.files)
        running.protect(samples.first, sky.cl, *others, *derivatives.values())
        result = ds.impact(
            samples.bins,
            chosen,
            parameters=named,
            derivatives=derivatives,
            theory=model,
            tracer=tracer,
            max_bias=max_bias,
            debiased=debiased,
            mocks=mocks,
            edges=parse_edges(edges),
            lmin=lmin,
            lmax=lmax,
            blind=blind,
            assume=choose_source(samples.first, sky, truth)[1],
            seed=run.seed,
            runner=running.runner,
        )
        running.finish(result.to_dict(), impact_document(result))
