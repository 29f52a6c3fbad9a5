"""`darksignal grade`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import darksignal_cli as ds
from darksignal_cli.cli.method_options import Debiased, Lmax, Lmin
from darksignal_cli.cli.session import Json, RunOptions, VerdictOptions, session


def grade(
    *,
    folder: Annotated[Path, Argument(help="The folder from export, with a result in each task.")],
    gates: Annotated[str | None, Option(metavar="FILE", help="A TOML file of thresholds.")] = None,
    mocks: Annotated[int | None, Option(metavar="N", help="Use only the first N mocks.")] = None,
    lmin: Lmin = None,
    lmax: Lmax = None,
    debiased: Debiased = False,
    reporting: VerdictOptions,
    json_path: Json = None,
) -> None:
    """Grade the weights that a pipeline returned for the mocks of export."""
    from darksignal_cli.experiments.export import export_files
    from darksignal_cli.reports.controls import controls_document

    with session(RunOptions(jobs=1, checkpoints="none", json_path=json_path), reporting=reporting) as running:
        running.protect(None, gates, *export_files(folder))
        result = ds.grade_export(
            folder, gates=gates, mocks=mocks, lmin=lmin, lmax=lmax, debiased=debiased, runner=running.runner
        )
        running.finish(result.to_dict(), controls_document(result))
