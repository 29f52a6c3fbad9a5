"""The figures that the paper prints, each beside the same measurement from a study."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from darksignal_cli.core.results import Estimate
from darksignal_cli.paper.study.hypotheses import excess_loss, poor_selections, removal_gain, scale_difference
from darksignal_cli.paper.study.ladders import gap_growth, selected_rungs
from darksignal_cli.paper.study.scores import (
    FLEXIBLE,
    LINEAR_FAMILY,
    PAPER_METHODS,
    control_score,
    grid_rows,
    rank_methods,
    safe_share,
)
from darksignal_cli.paper.study.table import mean_of, select
from darksignal_cli.statistics.resampling import bootstrap_mean, bootstrap_statistic

Entry = tuple[str, str, float, Estimate]
CANONICAL, ZERO = {"world": "canonical"}, {"contamination": "none"}
NONLINEAR = {"contamination": "nonlinear"}
WHITE, COORDINATES = {"covariates": "white"}, {"covariates": "coordinates"}
NOISY, CLUSTERED = {"template_noise": 1.0}, {"signal": "lognormal"}
BLOCKS, PIXELS = {"scheme": "blocks"}, {"scheme": "pixels"}
CLUSTERED_LINEAR = CLUSTERED | {"contamination": "linear"}
HELD_OUT = CANONICAL | BLOCKS

# Section, quantity, slice, metric, which rows, and the paper's value for each method.
MEANS: tuple[tuple[str, str, str, str, dict[str, Any], Mapping[str, float]], ...] = (
    ("6", "Naive transfer at ρ = 0.6", "naive", "naive_transfer", {}, {"linear": 0.81}),
    ("6", "Split transfer at ρ = 0.6", "naive", "transfer", {}, {"linear": 0.64}),
    ("8.1", "Clean transfer", "canonical", "clean", {}, {"linear": 1.0}),
    ("8.2", "Clean transfer", "canonical", "clean", {}, {"gbm": 0.27, "mlp": 0.32, "forest": 0.60}),
    ("8.2", "Clean transfer", "canonical", "clean", {}, {"kernel-ridge": 0.82, "cnn": 0.11, "autoencoder": 0.0}),
    ("8.4", "Transfer, zero contamination", "zero", "transfer", {}, {"linear": 1.0, "gbm": 0.27, "mlp": 0.28}),
    ("8.4", "Transfer, zero contamination", "zero", "transfer", {}, {"forest": 0.63, "kernel-ridge": 0.83}),
    ("8.4", "Transfer, spurious templates", "spurious", "transfer", {}, {"linear": 0.958}),
    ("8.5", "Clean transfer at 32²", "size", "clean", {"size": 32}, {"gbm": 0.10}),
    ("8.5", "Clean transfer at 128²", "size", "clean", {"size": 128}, {"gbm": 0.38}),
    ("8.5", "Aperture flux", "family", "aperture_flux", {}, {"gbm": 0.26, "cnn": 0.03, "linear": 1.02}),
    ("8.6", "Two-point ratio", "family", "two_point_ratio", CLUSTERED, {"gbm": 0.06, "linear": 0.84}),
    ("8.6", "The same, linear contamination only", "family", "two_point_ratio", CLUSTERED_LINEAR, {"linear": 0.84}),
    ("8.7", "Block-CV R²", "validation", "r_squared", BLOCKS, {"ridge": 0.432, "autoencoder": 0.396}),
    ("8.7", "Random-fold R²", "validation", "r_squared", PIXELS, {"ridge": 0.528, "gbm": 0.592}),
    ("9", "Signal kept, white covariates", "mechanism", "transfer", WHITE, {"gbm": 0.55}),
    ("9", "Noise kept, white covariates", "mechanism", "noise_transfer", WHITE, {"gbm": 0.55}),
    ("9", "Signal kept, coordinates", "mechanism", "transfer", COORDINATES, {"gbm": 0.14}),
    ("9", "Noise kept, coordinates", "mechanism", "noise_transfer", COORDINATES, {"gbm": 0.78}),
    ("9", "Large scales kept, coordinates", "mechanism", "large_scale", COORDINATES, {"gbm": 0.02}),
    ("9", "Small scales kept, coordinates", "mechanism", "small_scale", COORDINATES, {"gbm": 0.52}),
    ("9", "Signal kept, 1 smooth covariate", "mechanism", "transfer", {"covariate_count": 1}, {"gbm": 0.93}),
    ("9", "Signal kept, 16 smooth covariates", "mechanism", "transfer", {"covariate_count": 16}, {"gbm": 0.10}),
    ("9", "Clean transfer, new sky", "new-sky", "clean", {}, {"gbm": 1.06, "mlp": 1.06, "cnn": 0.98}),
    ("9", "Nonlinear removal, new sky", "new-sky", "removal", NONLINEAR, {"gbm": 0.86, "mlp": 0.93, "linear": 0.73}),
    ("9", "Removal, in-sample", "crossfit", "removal", CANONICAL, {"gbm": 1.0, "mlp": 0.99, "forest": 0.96}),
    ("9", "Removal, blocks", "crossfit", "removal", HELD_OUT, {"gbm": 0.95, "mlp": 1.12}),
    ("9", "Removal, blocks", "crossfit", "removal", HELD_OUT, {"forest": 0.87, "cnn": 1.24}),
    ("9", "Clean transfer, blocks", "crossfit", "clean", HELD_OUT, {"gbm": 1.09, "mlp": 1.05, "linear": 1.15}),
    ("9", "Transfer, blocks, zero contamination", "crossfit", "transfer", ZERO | BLOCKS, {"gbm": 1.08}),
    ("9", "Clean transfer, random folds", "crossfit", "clean", CANONICAL | PIXELS, {"gbm": 0.52}),
    ("10", "Removal after a shift, same sky", "shift", "removal", {"sky": "same"}, {"linear": 0.10, "gbm": 0.10}),
    ("10", "Removal after a shift, new sky", "shift", "removal", {"sky": "new"}, {"linear": 0.25, "gbm": 0.25}),
    ("10", "Clean transfer, noisy templates", "observing", "clean", NOISY, {"linear": 1.0, "gbm": 0.53}),
    ("10", "Removal, noisy templates", "observing", "removal", NOISY, {"linear": 0.45, "gbm": 0.71}),
)  # fmt: skip


@dataclass(frozen=True)
class Reproduced:
    section: str
    quantity: str
    paper: float
    ours: Estimate
    """A largest error or a count of cases has no interval."""


def beside_the_paper(table: pd.DataFrame) -> tuple[Reproduced, ...]:
    """Every figure for which the study has the runs."""
    table = table[table["method"].isin(PAPER_METHODS)]
    entries = [*_means(table), *_exact_results(table), *_differences(table), *_shares(table), *_warnings(table)]
    entries.sort(key=lambda entry: float(entry[0]))
    return tuple(Reproduced(*entry) for entry in entries if np.isfinite(entry[3].value))


def _means(table: pd.DataFrame) -> Iterator[Entry]:
    for section, quantity, part, metric, conditions, values in MEANS:
        for method, paper in values.items():
            yield (
                section,
                f"{quantity}: {method}",
                paper,
                mean_of(select(table, part, method=method, **conditions), metric),
            )


def _exact_results(table: pd.DataFrame) -> Iterator[Entry]:
    linear = select(table, "rho", method="linear")
    error = (linear["transfer"] - (1 - linear["rho"] ** 2)).groupby(linear["rho"]).mean().abs().max()
    yield "8.1", "Largest miss of 1 − ρ² by linear regression's mean", 0.0006, bootstrap_mean([error])
    both = grid_rows(table, "pca").merge(grid_rows(table, "ica"), on=["world", "replicate"])
    gap = (both["transfer_x"] - both["transfer_y"]).abs().max()
    yield "8.1", "Largest difference in transfer, PCA and ICA", 4e-15, bootstrap_mean([gap])


def _differences(table: pd.DataFrame) -> Iterator[Entry]:
    yield "8.2", "Nonlinear removal, gbm − linear", 0.39, bootstrap_mean(removal_gain(table, "gbm"))
    yield "8.3", "Growth of gbm's matched gap from ρ = 0 to 0.5", 0.002, bootstrap_mean(gap_growth(table, "gbm"))
    yield "8.5", "Loss at 32², gbm − ridge", 0.87, bootstrap_mean(excess_loss(select(table, "size", size=32), "gbm"))
    for method, paper in {"linear": -0.045, "cnn": -0.39, "mlp": -0.32, "gbm": -0.22}.items():
        yield "8.6", f"Large − small scales: {method}", paper, bootstrap_mean(scale_difference(table, method))
    for scheme, paper in {"blocks": 0.69, "pixels": 0.21}.items():
        chosen = selected_rungs(table[table["method"] == "forest"], scheme)
        yield "8.7", f"Clean transfer of the forest selected by {scheme}", paper, mean_of(chosen, "clean")


def _shares(table: pd.DataFrame) -> Iterator[Entry]:
    yield "8.2", "Share of worlds that are safe: linear family", 0.8, safe_share(grid_rows(table, LINEAR_FAMILY))
    yield "8.2", "Share of worlds that are safe: flexible methods", 0.0, safe_share(grid_rows(table, FLEXIBLE))
    if ranking := rank_methods(grid_rows(table)):
        yield "8.2", "Kendall's W of the rankings by loss", 0.63, ranking.kendall_w
    yield "8.4", "Share meeting the zero control: linear", 1.0, control_score(table, "zero", "linear").met
    yield "8.4", "Share meeting the zero control: flexible methods", 0.0, control_score(table, "zero", FLEXIBLE).met
    yield "8.7", "Share of block-CV choices over one rung from the best", 0.1, poor_selections(table).estimate


def _warnings(table: pd.DataFrame) -> Iterator[Entry]:
    rows = select(table, "ensemble", default=None, status="ok").dropna(subset=["spread", "clean"])
    if len(rows) > 2:
        points = np.column_stack([rows["spread"], 1 - rows["clean"]])
        correlation = bootstrap_statistic(lambda sample: spearmanr(sample).statistic, points, rows["replicate"])
        yield "8.8", "Rank correlation of ensemble spread with erasure", 0.89, correlation
    pixelwise = mean_of(select(table, "disagreement"), "disagreement_correlation")
    yield "8.8", "Correlation of disagreement with true error", 0.42, pixelwise
