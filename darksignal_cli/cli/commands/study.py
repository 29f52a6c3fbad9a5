"""`darksignal study`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from darksignal_cli.cli.groups import given
from darksignal_cli.cli.method_options import SeveralMethodOptions
from darksignal_cli.cli.session import RunOptions, session
from darksignal_cli.cli.supervisor import BROKE
from darksignal_cli.errors import InputError


def study(
    *,
    config: Annotated[str, Argument(metavar="[STUDY]", help="quick, standard, or a TOML file.")] = "quick",
    out: Annotated[
        Path, Option(metavar="FOLDER", help="For the tables and figures. A study already there is resumed.")
    ] = Path("darksignal-study"),
    methods: SeveralMethodOptions,
    redo: Annotated[
        list[str] | None, Option(metavar="METHOD|failed", help="Run these again, though recorded. Repeatable.")
    ] = None,
    print_config: Annotated[bool, Option("--print-config", help="Print the study's TOML, and run nothing.")] = False,
    run: RunOptions,
) -> None:
    """Run the paper's benchmark, and place your corrector on its frontier.

    --method adds a corrector to every slice. If any run failed, the status is 4 once everything is written.
    """
    from darksignal_cli.io.write.atomic import write_text
    from darksignal_cli.paper.study.config import config_path, read_config
    from darksignal_cli.paper.study.run import RUN_LOG, SUMMARY, TABLES, claim_folder
    from darksignal_cli.paper.study.run import study as run_study
    from darksignal_cli.reports.study import study_document
    from darksignal_cli.reports.study_figures import FIGURES, write_figures

    path = config_path(config)
    read_config(path)
    if run.typed("checkpoints"):
        raise InputError("--checkpoints would change nothing: a study keeps its finished runs in --out.")
    if print_config:
        if given(methods) or redo or run.json_path or run.typed("resume", "fresh", "scheduler"):
            raise InputError("--print-config prints the study's file as it is, so it takes no other option.")
        print(path.read_text(encoding="utf-8-sig"), end="")
        return
    with session(replace(run, checkpoints=None)) as running:
        added = methods.build()
        claim_folder(out, path)
        # The summary is what --json writes, so the two may be one file.
        running.outputs += [out / name for name in (RUN_LOG, *TABLES, *FIGURES)]
        running.protect(None, path)
        result = run_study(config, out, added, redo=redo or (), seed=run.seed, runner=running.runner)
        content = result.to_dict()
        write_text(out / SUMMARY, json.dumps(content, indent=2) + "\n")
        figures = write_figures(result)
        running.finish(content, study_document(result, figures), BROKE if result.failures else None)
