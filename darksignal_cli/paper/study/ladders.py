"""Comparisons along capacity ladders: at matched removal, and of the rung that validation selects."""

import numpy as np
import pandas as pd

from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.folds import SCHEMES
from darksignal_cli.paper.study.table import by_replicate, select
from darksignal_cli.statistics.resampling import bootstrap_mean

RIGID = "ridge"
# The level at which §8.3 of the DarkSignal paper compares methods. The two beside it show how much that choice matters.
MATCHED_REMOVAL = 0.90
MATCHED_LEVELS = (0.80, MATCHED_REMOVAL, 0.95)
MATCHED_SLICES = ("ladder", "matched")
LOW_RHO, HIGH_RHO = 0.0, 0.5


def clean_at_removal(removal: Array, clean: Array, level: float) -> float:
    """The clean transfer T where a ladder's removal R first reaches `level`, or NaN if it never does.

    T = T_a + (T_b − T_a)·(level − R_a) / (R_b − R_a) between the rungs a and b on either side. Both arrays run over
    the rungs, and the ladder starts from no correction, R = 0 and T = 1. Both terms are linear in the prediction, so
    this is exactly what blending the two rungs' predictions would give.
    """
    removal, clean = np.r_[0.0, removal], np.r_[1.0, clean]
    reached = np.flatnonzero(removal >= level)
    if len(reached) == 0:
        return np.nan
    step = slice(reached[0] - 1, reached[0] + 1)
    return float(np.interp(level, removal[step], clean[step]))


def matched_clean(table: pd.DataFrame, method: str, rho: float, level: float = MATCHED_REMOVAL) -> pd.Series:
    """By replicate, on linear contamination."""
    rows = select(table, MATCHED_SLICES, method=method, rho=rho, contamination="linear", default=None, status="ok")
    # A method without a ladder is its own single rung.
    rungs = rows.dropna(subset="rung") if rows["rung"].notna().any() else rows
    matched = [
        (replicate, clean_at_removal(ladder["removal"].to_numpy(), ladder["clean"].to_numpy(), level))
        for (_, replicate), ladder in rungs.sort_values("rung").groupby(["world", "replicate"])
    ]
    return by_replicate(pd.DataFrame(matched, columns=["replicate", "clean"]), "clean")


def matched_gap(table: pd.DataFrame, method: str, rho: float, level: float = MATCHED_REMOVAL) -> pd.Series:
    """T_ridge − T_method by replicate: how much more clean signal the method erases when both remove `level`."""
    return (matched_clean(table, RIGID, rho, level) - matched_clean(table, method, rho, level)).dropna()


def gap_growth(table: pd.DataFrame, method: str, level: float = MATCHED_REMOVAL) -> pd.Series:
    """gap(ρ = 0.5) − gap(ρ = 0) by replicate, the quantity of H2 (the DarkSignal paper, §8.3)."""
    return (matched_gap(table, method, HIGH_RHO, level) - matched_gap(table, method, LOW_RHO, level)).dropna()


def selected_rungs(table: pd.DataFrame, scheme: str) -> pd.DataFrame:
    """The in-sample run at the rung with the best cross-validated R², with `best_rung`, that of the least loss."""
    ladder = ["method", "world", "replicate"]
    rows = select(table, "validation", default=None, scheme=None, status="ok").dropna(subset="rung")
    fitted, validated = (rows[rows["scheme"] == each] for each in ("in-sample", scheme))
    chosen = validated.sort_values(["r_squared", "rung"], ascending=[False, True]).drop_duplicates(ladder)
    best = fitted.sort_values(["loss", "rung"]).drop_duplicates(ladder).rename(columns={"rung": "best_rung"})
    return fitted.merge(chosen[[*ladder, "rung"]]).merge(best[[*ladder, "best_rung"]])


def matched_table(table: pd.DataFrame) -> pd.DataFrame:
    """Each method's clean transfer at three levels of removal, at each ρ that has a ladder."""
    rows = select(table, MATCHED_SLICES, default=None, oracle=False, contamination="linear")
    found = [
        (method, rho, level, len(values), *vars(bootstrap_mean(values)).values())
        for method, own in rows.groupby("method", sort=False)
        for rho in sorted(own["rho"].unique())
        for level in MATCHED_LEVELS
        if len(values := matched_clean(own, method, rho, level))
    ]
    return pd.DataFrame(found, columns=["method", "rho", "removal", "replicates", "clean", "low", "high"])


def selection_table(table: pd.DataFrame) -> pd.DataFrame:
    """The model that each fold scheme selects, with what it keeps and removes when fitted in-sample."""
    columns = ["method", "world", "replicate", "rung", "best_rung", "params", "clean", "removal", "loss"]
    return pd.concat([selected_rungs(table, scheme)[columns].assign(selected_by=scheme) for scheme in SCHEMES])
