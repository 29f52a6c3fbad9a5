"""`darksignal case-study`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from darksignal_cli.cli.method_options import SeveralMethodOptions
from darksignal_cli.cli.read_options import Data, InputOptions
from darksignal_cli.cli.session import RunOptions, session
from darksignal_cli.cli.world_options import FlatOptions, SkyOptions, choose_source
from darksignal_cli.errors import InputError


def case_study(
    *,
    data: Data = None,
    preset: Annotated[
        Literal["desi"] | None, Option(help="The paper's cuts, degrading and templates. DATA is a pixweight file.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A FITS file for the corrected maps and their s.d.")
    ] = None,
    figure: Annotated[Path | None, Option(metavar="FILE", help="A PNG, PDF or SVG of the results by scale.")] = None,
    read: InputOptions,
    methods: SeveralMethodOptions,
    folds: Annotated[int, Option(metavar="N", help="Folds of spatial blocks.")] = 5,
    rho: Annotated[list[float] | None, Option(help="The injected field's ρ. Repeatable. Default: 0.3 and 0.6.")] = None,
    mocks: Annotated[int, Option(metavar="N", help="Fields to inject at each ρ.")] = 4,
    sky: SkyOptions,
    flat: FlatOptions,
    run: RunOptions,
) -> None:
    """Compare correctors on a real map, by what they remove and what they keep of an injected field.

    The default methods are linear, ridge, kernel-ridge, forest, gbm and mlp.
    """
    from darksignal_cli.io.write.atomic import check_fits_name
    from darksignal_cli.paper.case_study import compare
    from darksignal_cli.paper.case_study.desi import load_desi
    from darksignal_cli.reports.case_study import case_study_document, case_study_figure
    from darksignal_cli.reports.figures import check_figure_name, save_figure

    if out:
        check_fits_name(out)
    with session(run, [out, figure]) as running:
        chosen = methods.build(compare.METHODS, folds)
        if figure:
            check_figure_name(figure)
        if preset and data is None:
            raise InputError("--preset desi needs DATA, a DESI pixweight file.")
        inputs = load_desi(data, **read.settings()) if preset and data else read.load(data)
        source, assume = choose_source(inputs, sky, flat)
        running.protect(inputs, sky.cl)
        result = compare.case_study(
            source, chosen, rhos=rho or compare.RHOS, mocks=mocks, assume=assume, seed=run.seed, runner=running.runner
        )
        if out:
            result.write(out)
        if figure:
            save_figure(case_study_figure(result), figure)
        running.finish(result.to_dict(), case_study_document(result))
