"""A study's results as tidy tables, and the selections that its analyses share."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from darksignal_cli.core.results import SCHEMA_VERSION, Estimate
from darksignal_cli.mocks.flat_world import FlatWorld
from darksignal_cli.paper.study.measure import METRICS
from darksignal_cli.paper.study.plan import Run, StudyPlan
from darksignal_cli.statistics.resampling import bootstrap_mean

Records = Mapping[str, Mapping[str, Any]]
RECORDED = ("status", "error", "cpu_seconds", "wall_seconds", "commit")
CELL = ["slice", "world", "method", "rung", "scheme", "sky"]


def runs_table(plan: StudyPlan, records: Records) -> pd.DataFrame:
    """One row for each run of each slice. A run that two slices share has a row in both."""
    rows = [{"slice": name} | _row(run, records[run.id]) for name, runs in plan.slices.items() for run in runs]
    return pd.DataFrame(rows).astype(dict.fromkeys([*METRICS, "rung", "cpu_seconds", "wall_seconds"], float))


def scales_table(plan: StudyPlan, records: Records) -> pd.DataFrame:
    """T(k) of each run, in k_low ≤ k < k_high."""
    rows = [(run, *band) for run in plan.runs for band in records[run].get("scales", ())]
    return pd.DataFrame(rows, columns=["run", "k_low", "k_high", "transfer"])


def summary_table(table: pd.DataFrame) -> pd.DataFrame:
    """The mean of each metric over replicates, with its bootstrap interval."""
    rows = []
    for cell, group in table.groupby(CELL, sort=False, dropna=False)[list(METRICS)]:
        for metric, column in zip(METRICS, group.to_numpy().T, strict=True):
            if len(values := column[pd.notna(column)]):
                rows.append((*cell, metric, len(values), *vars(bootstrap_mean(values)).values()))
    return pd.DataFrame(rows, columns=[*CELL, "metric", "replicates", "mean", "low", "high"])


def select(table: pd.DataFrame, slices: str | tuple[str, ...], **conditions: Any) -> pd.DataFrame:
    """The distinct runs of the slices that meet the conditions: a value, a tuple of values, or None for any.

    Unless the conditions say otherwise, these are in-sample fits at each method's default settings.
    """
    for column, wanted in ({"slice": slices, "default": True, "scheme": "in-sample"} | conditions).items():
        if wanted is not None:
            table = table[table[column].isin(wanted if isinstance(wanted, tuple) else [wanted])]
    return table.drop_duplicates(["run", "method", "rung"])


def by_replicate(rows: pd.DataFrame, values: str | pd.Series) -> pd.Series:
    """One mean per replicate. Worlds of one replicate share their random draws, so only these are independent."""
    column = rows[values] if isinstance(values, str) else values
    return column.astype(float).groupby(rows["replicate"]).mean().dropna()


def mean_of(rows: pd.DataFrame, values: str | pd.Series) -> Estimate:
    """The mean of the replicates' means, with a 95% percentile bootstrap interval (the DarkSignal paper, §6)."""
    return bootstrap_mean(by_replicate(rows, values))


def paired(first: pd.DataFrame, second: pd.DataFrame, metric: str) -> pd.Series:
    """first − second within each world, by replicate."""
    both = first.merge(second, on=["world", "replicate"])
    return by_replicate(both, both[f"{metric}_x"] - both[f"{metric}_y"])


def _row(run: Run, record: Mapping[str, Any]) -> dict[str, Any]:
    variant, metrics = run.variant, record.get("metrics", {})
    settings = vars(run.world) | {"drop": "+".join(run.world.drop) or "none"}
    changed = [
        f"{name}={settings[name]}" for name, value in vars(run.world).items() if value != getattr(FlatWorld, name)
    ]
    return {
        "run": run.id,
        "method": variant.label,
        "oracle": variant.description["oracle"],
        "rung": variant.rung,
        "default": variant.default,
        "params": json.dumps(variant.description["params"]),
        "scheme": variant.scheme,
        **{name: getattr(run, name) for name in ("protocol", "sky", "seed", "replicate")},
        "trained_on": run.trained_on or "the same response",
        "world": " ".join(changed) or "canonical",
        **settings,
        **{name: metrics.get(name) for name in METRICS},
        **{name: record.get(name) for name in RECORDED},
        "version": variant.code,
        "schema_version": SCHEMA_VERSION,
    }
