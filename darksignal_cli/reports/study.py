"""The document for a study."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import pandas as pd

from darksignal_cli.core.advice import Advice, Command, Needed
from darksignal_cli.core.results import Estimate
from darksignal_cli.paper.study.hypotheses import Outcome
from darksignal_cli.paper.study.run import SUMMARY, TABLES, Study
from darksignal_cli.paper.study.scores import SAFE_CLEAN, SAFE_REMOVAL, MethodScore, Ranking
from darksignal_cli.paper.study.table import mean_of
from darksignal_cli.reports.document import Document, Notes, Table, number

METHOD_COLUMNS = ["Method", "Clean transfer", "Removal", "Zero", "Spurious", "Strong", "Safe", "Safe, modelled"]
METHOD_CAPTION = (
    "Clean transfer and removal are on the canonical world, with 95% bootstrap intervals. Zero, Spurious and Strong "
    f"are the shares of worlds that meet the paper's controls. Safe is the share with clean transfer ≥ {SAFE_CLEAN} "
    f"and removal ≥ {SAFE_REMOVAL}; modelled leaves out the half-unmodelled family. Oracles are not judged."
)
RUN_COLUMNS = ["Slice", "World", "Method", "Transfer", "Clean transfer", "Removal"]
MAX_RUN_ROWS = 40
RUN_CAPTION = f"Up to {MAX_RUN_ROWS} rows, at default settings. summary.csv has the rest."
YOUR_SURVEY = {"data": Needed("COUNTS"), "templates": Needed("TEMPLATES"), "method": Needed("NAME")}
NOT_TESTED = Advice("How a method behaves on your survey.", Command("controls", YOUR_SURVEY, alone=True))


def study_document(result: Study, figures: Sequence[str]) -> Document:
    judged = [h for h in result.hypotheses if h.verdict is not Outcome.NOT_TESTED]
    verdicts = [(h.name, h.claim, h.verdict.value, h.paper.value) for h in judged]
    untested = ", ".join(h.name for h in result.hypotheses if h.verdict is Outcome.NOT_TESTED)
    standard = Command("study", {"config": "standard", "out": "darksignal-standard"}, alone=True)
    lacking = [Advice(f"{untested}: the study lacks their slices or methods.", standard)] if untested else []
    files = ", ".join([*TABLES, SUMMARY, *figures])
    facts = [
        f"{result.new_runs:,} of the {result.runs:,} runs are new. All took {result.cpu_seconds:,.1f} CPU seconds.",
        f"Wrote to {result.folder}: {files}.",
        *result.inputs.notes,
    ]
    if len(result.commits) > 1:
        facts.append(f"The runs come from {len(result.commits)} commits. `redo=METHOD` runs a method again.")
    return Document(
        _headline(result),
        [
            Notes(
                "Failed runs", [f"{each.method}, {each.runs:,} runs: {each.first_error}" for each in result.failures]
            ),
            Table("Hypotheses", ["", "Claim", "Here", "Paper"], verdicts),
            Notes("Why", [f"{h.name}: {h.reason}" for h in judged], detail=True),
            Table(
                "Methods",
                METHOD_COLUMNS,
                [row for row in map(_method_row, result.methods) if set(row[1:]) != {"–"}],
                METHOD_CAPTION,
            ),
            Table("Runs", RUN_COLUMNS, [] if verdicts else _run_rows(result.table), RUN_CAPTION),
            Notes("Ranking by aggregate loss", _ranking_lines(result.ranking) if result.ranking else [], detail=True),
            Notes("Not tested", [*lacking, NOT_TESTED]),
            Notes("Study", facts),
        ],
        methods=(
            f"We compared {len(result.methods)} methods on simulated flat worlds with DarkSignal "
            f"{result.provenance.versions['darksignal-cli']} (seed {result.provenance.seed}). {_headline(result)} "
            "Intervals are 95% percentile bootstraps over replicates. No real footprint or template was tested."
        ),
    )


def with_interval(estimate: Estimate) -> str:
    if math.isnan(estimate.value):
        return "–"
    ends = "" if math.isnan(estimate.low) else f" [{number(estimate.low, 2)}, {number(estimate.high, 2)}]"
    return number(estimate.value, 2) + ends


def _headline(result: Study) -> str:
    failed = sum(each.runs for each in result.failures)
    parts = [f"The study has {result.runs:,} runs, of which {f'{failed:,}' if failed else 'none'} failed"]
    parts += [
        f"{score.method} keeps {number(score.clean.value, 2)} of the clean signal and removes "
        f"{number(score.removal.value, 2)} of the contamination"
        for score in result.methods
        if score.method in result.added and not score.oracle and math.isfinite(score.clean.value + score.removal.value)
    ]
    if tested := [each for each in result.hypotheses if each.verdict is not Outcome.NOT_TESTED]:
        parts.append(
            f"{sum(h.verdict == h.paper for h in tested)} of {len(tested)} hypotheses have the paper's verdict"
        )
    return f"{'; '.join(parts)}."


def _method_row(score: MethodScore) -> tuple[str, ...]:
    met = [each.met for each in score.controls.values()] if score.controls else [None] * 3
    shares = [
        "–" if each is None or math.isnan(each.value) else f"{each.value:.1%}"
        for each in (*met, score.safe, score.safe_without_half_unmodelled)
    ]
    return score.method + " (oracle)" * score.oracle, with_interval(score.clean), with_interval(score.removal), *shares


def _run_rows(table: pd.DataFrame) -> list[tuple[str, ...]]:
    """For a study of a user's own design, of which the paper's analyses say nothing."""
    cells = table[table["default"]].groupby(["slice", "world", "method", "scheme", "sky", "oracle"], sort=False)
    return [
        (
            part,
            world + " (new sky)" * (sky == "new"),
            method + " (oracle)" * bool(oracle) + f"+{scheme}" * (scheme != "in-sample"),
            *(with_interval(mean_of(rows, metric)) for metric in ("transfer", "clean", "removal")),
        )
        for (part, world, method, scheme, sky, oracle), rows in islice(cells, MAX_RUN_ROWS)
    ]


def _ranking_lines(ranking: Ranking) -> list[str]:
    wins = ", ".join(f"{name} in {count}" for name, count in Counter(w.method for w in ranking.winners).most_common())
    return [
        f"Kendall's W over {ranking.worlds:,} worlds is {with_interval(ranking.kendall_w)}.",
        f"Of {len(ranking.winners)} weightings of the loss, the best method is {wins}.",
    ]
