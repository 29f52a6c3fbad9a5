"""How each method stands: its place on the frontier, its controls, and its rank."""

from dataclasses import dataclass, replace

import pandas as pd

from darksignal_cli.core.results import Estimate
from darksignal_cli.paper.study.table import mean_of, select
from darksignal_cli.statistics.ranking import LOSS_WEIGHTS, Weights, aggregate_loss
from darksignal_cli.statistics.resampling import bootstrap_mean, bootstrap_statistic, kendall_w

# The paper's groups. Its claims are judged on its own methods, whatever else a study holds.
FLEXIBLE = ("kernel-ridge", "forest", "gbm", "mlp", "cnn", "autoencoder")
LINEAR_FAMILY = ("linear", "ridge", "lasso", "projection")
PAPER_METHODS = ("none", *LINEAR_FAMILY, "quadratic", "pca", "ica", *FLEXIBLE)

GRID_SLICES = ("rho", "snr", "family", "size", "observing")
# From the DarkSignal paper: §8.2 defines a safe method, and §7 the controls.
SAFE_CLEAN, SAFE_REMOVAL = 0.90, 0.80
CONTROLS = {"zero": ("transfer", 0.95), "spurious": ("transfer", 0.95), "strong": ("removal", 0.80)}


@dataclass(frozen=True)
class ControlScore:
    """The control's metric, and the share of worlds in which it meets the paper's threshold."""

    metric: Estimate
    met: Estimate


@dataclass(frozen=True)
class MethodScore:
    """An oracle has its place on the frontier, and nothing that judges it."""

    method: str
    oracle: bool
    clean: Estimate
    removal: Estimate
    unexplained: Estimate
    controls: dict[str, ControlScore] | None = None
    safe: Estimate | None = None
    safe_without_half_unmodelled: Estimate | None = None
    safe_half_unmodelled: Estimate | None = None


@dataclass(frozen=True)
class Winner:
    weights: Weights
    """Of leakage², (1 − transfer)² and unexplained structure."""
    method: str
    loss: float


@dataclass(frozen=True)
class Ranking:
    worlds: int
    kendall_w: Estimate
    winners: tuple[Winner, ...]


def grid_rows(table: pd.DataFrame, methods: str | tuple[str, ...] | None = None) -> pd.DataFrame:
    """Every contaminated world of the grid, for methods that could be deployed."""
    rows = select(table, GRID_SLICES, method=methods, oracle=False)
    return rows[(rows["contamination"] != "none") & (rows["amplitude"] > 0)]


def safe_share(rows: pd.DataFrame) -> Estimate:
    """A failed run counts as unsafe. Each world counts once, though slices differ in their replicates."""
    return pooled_share(rows, (rows["clean"] >= SAFE_CLEAN) & (rows["removal"] >= SAFE_REMOVAL))


def pooled_share(rows: pd.DataFrame, flags: pd.Series) -> Estimate:
    """Σ_r n_r·p_r / Σ_r n_r, where replicate r has n_r rows, a share p_r of them flagged. Replicates are resampled."""
    by_replicate = flags.groupby(rows["replicate"])
    return bootstrap_mean(by_replicate.mean(), by_replicate.size())


def control_score(table: pd.DataFrame, control: str, method: str | tuple[str, ...]) -> ControlScore:
    rows, (metric, threshold) = select(table, control, method=method), CONTROLS[control]
    return ControlScore(mean_of(rows, metric), pooled_share(rows, rows[metric] >= threshold))


def score_methods(table: pd.DataFrame) -> tuple[MethodScore, ...]:
    scores = []
    for method, oracle in table[["method", "oracle"]].drop_duplicates().itertuples(index=False):
        own = table[table["method"] == method]
        place = [mean_of(select(own, "canonical"), metric) for metric in ("clean", "removal", "unexplained")]
        score = MethodScore(method, oracle, place[0], place[1], place[2])
        if not oracle:
            grid = grid_rows(own)
            hidden = grid["contamination"] == "half-unmodelled"
            score = replace(
                score,
                controls={control: control_score(own, control, method) for control in CONTROLS},
                safe=safe_share(grid),
                safe_without_half_unmodelled=safe_share(grid[~hidden]),
                safe_half_unmodelled=safe_share(grid[hidden]),
            )
        scores.append(score)
    return tuple(scores)


def rank_methods(rows: pd.DataFrame) -> Ranking | None:
    """Rankings by the loss a·leakage² + b·(1 − transfer)² + c·unexplained (the DarkSignal paper, §6).

    They cover the worlds on which every method ran. Each loss has the axes (world and replicate, method), and
    Kendall's W is the agreement among its rows at a = b = c = 1.
    """
    rows = rows[rows["status"] == "ok"]
    if rows["method"].nunique() < 2:
        return None
    terms = rows.pivot(
        index=["world", "replicate"], columns="method", values=["leakage", "transfer", "unexplained"]
    ).dropna()
    if len(terms) < 2:
        return None
    # Rounding makes ties of methods that are the same fit, such as PCA and ICA.
    losses = {
        w: aggregate_loss(terms["leakage"], terms["transfer"], terms["unexplained"], w).round(9) for w in LOSS_WEIGHTS
    }
    winners = tuple(Winner(w, loss.mean().idxmin(), float(loss.mean().min())) for w, loss in losses.items())
    agreement = bootstrap_statistic(kendall_w, losses[1, 1, 1].to_numpy(), terms.index.get_level_values("replicate"))
    return Ranking(len(terms), agreement, winners)
