"""A whole study: run it or resume it, and analyse it."""

import hashlib
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from darksignal_cli.core.inputs import InputFile
from darksignal_cli.core.results import NOT_IN_JSON, InputSummary, Provenance, Result
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import Runner
from darksignal_cli.io.write.atomic import write_text
from darksignal_cli.methods.method import MethodLike, as_method
from darksignal_cli.paper.study.config import config_path, read_config
from darksignal_cli.paper.study.execute import execute
from darksignal_cli.paper.study.hypotheses import Hypothesis, judge_hypotheses
from darksignal_cli.paper.study.ladders import matched_table, selection_table
from darksignal_cli.paper.study.paper import Reproduced, beside_the_paper
from darksignal_cli.paper.study.plan import StudyPlan, plan_study
from darksignal_cli.paper.study.run_log import open_run_log
from darksignal_cli.paper.study.scores import MethodScore, Ranking, grid_rows, rank_methods, score_methods
from darksignal_cli.paper.study.table import runs_table, scales_table, summary_table

RUN_LOG, SUMMARY = "journal.jsonl", "study.json"
TABLES = tuple(f"{name}.csv" for name in ("runs", "scales", "summary", "matched", "selected"))


@dataclass(frozen=True)
class Failure:
    method: str
    runs: int
    first_error: str


@dataclass(frozen=True)
class Study(Result):
    """`inputs` describes the study's first world."""

    folder: Path
    runs: int
    new_runs: int
    failures: tuple[Failure, ...]
    cpu_seconds: float
    commits: tuple[str, ...]
    added: tuple[str, ...]
    hypotheses: tuple[Hypothesis, ...]
    methods: tuple[MethodScore, ...]
    ranking: Ranking | None
    paper: tuple[Reproduced, ...]
    table: pd.DataFrame = field(metadata=NOT_IN_JSON, repr=False)
    scales: pd.DataFrame = field(metadata=NOT_IN_JSON, repr=False)


def study(
    config: str | Path = "quick",
    folder: str | Path = "darksignal-study",
    methods: Sequence[MethodLike] = (),
    *,
    redo: Collection[str] = (),
    seed: int = 0,
    runner: Runner | None = None,
) -> Study:
    """Run a preset or a TOML file, with `methods` added to every slice, and write its tables to `folder`.

    Stored runs of installed methods are not repeated. Those of the user's own code need a runner with `resume`.
    """
    path, folder = config_path(config), Path(folder)
    settings, added = read_config(path), [as_method(method) for method in methods]
    try:
        plan = plan_study(settings, added, seed)
    except InputError as error:
        raise InputError(f"{config}: {error}") from None
    first = next(iter(plan.runs.values())).world.recipe(seed).footprint
    source = InputFile("study", path, hashlib.sha256(path.read_bytes()).hexdigest())
    claim_folder(folder, path)
    with open_run_log(folder / RUN_LOG) as log:
        new_runs = execute(plan, log, runner or Runner(), redo)
        table, scales = runs_table(plan, log.records), scales_table(plan, log.records)
        frames = table, scales, summary_table(table), matched_table(table), selection_table(table)
        for name, frame in zip(TABLES, frames, strict=True):
            write_text(folder / name, frame.to_csv(index=False))
    distinct = table.drop_duplicates("run")
    failed = distinct[distinct["status"] != "ok"].groupby("method")["error"]
    return Study(
        Provenance.record(seed, {"study": str(config), "methods": plan.added}, (source,)),
        InputSummary(len(first), first.geometry.describe(), first.template_names, True, _notes(plan)),
        folder,
        len(distinct),
        new_runs,
        tuple(Failure(method, len(errors), errors.iloc[0]) for method, errors in failed),
        float(distinct["cpu_seconds"].sum()),
        tuple(distinct["commit"].dropna().unique()),
        plan.added,
        judge_hypotheses(table),
        score_methods(table),
        rank_methods(grid_rows(table)),
        beside_the_paper(table),
        table,
        scales,
    )


def claim_folder(folder: Path, config: Path) -> None:
    """A study replaces its files on every run, so it takes no folder that holds tables or figures of another's."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = sorted(os.listdir(folder))
    except OSError as error:
        raise InputError(f"{folder} cannot be the study's folder: {error.strerror}.") from None
    at_risk = [name for name in held if name.endswith((".csv", ".png", ".json"))]
    if at_risk and (RUN_LOG not in held or any((folder / name).resolve() == config.resolve() for name in at_risk)):
        raise InputError(f"{folder} holds {at_risk[0]}, which no study wrote. Give `out` a folder of its own.")


def _notes(plan: StudyPlan) -> tuple[str, ...]:
    absent = f"Left out, as they are not installed: {', '.join(plan.not_installed)}."
    return ("Every world is simulated and flat.", *([absent] if plan.not_installed else []))
