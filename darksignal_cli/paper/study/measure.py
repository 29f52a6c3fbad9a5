"""One run of a study: a world, a fit, and every metric of it."""

import time
from functools import lru_cache
from typing import Any

import numpy as np

from darksignal_cli.core.corrector import apply_prediction
from darksignal_cli.core.results import plain
from darksignal_cli.core.seeds import child_seed
from darksignal_cli.core.survey import World
from darksignal_cli.experiments.crossfit import squared_errors
from darksignal_cli.experiments.decompose import measure_structure
from darksignal_cli.geometry.bands import log_bands
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.method import Method
from darksignal_cli.mocks.flat_world import FlatWorld
from darksignal_cli.paper.ensemble import MEMBERS, PANEL, Scatter, member_map
from darksignal_cli.paper.study.plan import Run
from darksignal_cli.statistics.decomposition import Decomposition, split_gram
from darksignal_cli.statistics.ranking import aggregate_loss, naive_transfer
from darksignal_cli.statistics.scale_transfer import SMALL_SCALES_FROM, scale_transfer

METRICS = (
    "transfer",
    "clean",
    "degenerate",
    "leakage",
    "removal",
    "noise_transfer",
    "unexplained",
    "loss",
    "naive_transfer",
    "large_scale",
    "small_scale",
    "two_point_ratio",
    "aperture_flux",
    "r_squared",
    "spread",
    "disagreement_correlation",
)


def attempt(_: None, run: Run) -> dict[str, Any]:
    """The run's results, or its error, with the time it took."""
    wall, cpu = time.perf_counter(), time.process_time()
    try:
        outcome = {"status": "ok", **_measure(run)}
    except Exception as error:
        outcome = failure(f"{type(error).__name__}: {error}")
    return plain(outcome) | {"cpu_seconds": time.process_time() - cpu, "wall_seconds": time.perf_counter() - wall}


def failure(message: str) -> dict[str, Any]:
    return {"status": "failed", "error": "".join(c if c.isprintable() else " " for c in message)[:1000]}


def _measure(run: Run) -> dict[str, Any]:
    """The metrics of §6 of the DarkSignal paper, for one fit.

    T(k) = Re⟨ŝ·s*⟩ / ⟨|s|²⟩ in each band, for the corrected map ŝ and the signal s. With the prediction ĉ and
    coverage w, R² = 1 − Σ w·(δ − ĉ)² / Σ w·(δ − δ̄)². A disagreement is set against the error |ŝ − s − n| in each pixel.
    """
    method, seed = run.variant.method, child_seed(run.seed, run.replicate)
    if run.protocol == "deploy":
        train, world = run.world.draw_pair(run.seed, run.replicate, new_sky=run.sky == "new", trained_on=run.trained_on)
        correction = apply_prediction(world.survey, method.predict(train, world.survey.footprint, seed))
    else:
        world = run.world.draw(run.seed, run.replicate)
        correction = method.correct(world, seed)
    survey, corrected = world.survey, correction.corrected
    bands = log_bands(survey.geometry)
    by_scale = scale_transfer(world, corrected, bands)
    large = np.array([band.high <= SMALL_SCALES_FROM for band in bands])
    residual, total = squared_errors(survey, correction.prediction).sum(axis=1)
    structure = measure_structure(world, corrected, run.world.event_rows(run.seed, run.replicate))
    metrics = _split_metrics(world, corrected) | {name: kept / true for name, (kept, true) in structure.items()}
    metrics |= {"large_scale": by_scale[large].mean(), "small_scale": by_scale[~large].mean()}
    metrics["r_squared"] = 1 - residual / total
    if run.protocol == "ensemble":
        metrics["spread"] = Scatter.among(
            survey, [member_map(survey, method, seed, m) for m in range(MEMBERS)]
        ).relative
    elif run.protocol == "disagreement":
        panel = _panel_maps(run.world, run.seed, run.replicate) | {run.variant.label: corrected}
        error = np.abs(survey.footprint.span.centre(corrected - world.signal - world.noise))
        metrics["disagreement_correlation"] = np.corrcoef(Scatter.among(survey, list(panel.values())).values, error)[
            0, 1
        ]
    return {"metrics": metrics, "scales": [(b.low, b.high, each) for b, each in zip(bands, by_scale, strict=True)]}


def _split_metrics(world: World, corrected: Array) -> dict[str, Any]:
    """From the regression ŝ = clean·s⊥ + degenerate·s∥ + leakage·c + noise·n + ε (the DarkSignal paper, §6).

    s∥ is the signal's part in the templates' span. Then transfer = (1 − ρ²)·clean + ρ²·degenerate,
    removal = 1 − leakage, and unexplained = var(ε) / var(s).
    """
    gram = split_gram(world, corrected)
    parts = Decomposition.of(gram[None])
    terms = {
        "transfer": parts.total,
        "clean": parts.clean,
        "degenerate": parts.degenerate,
        "leakage": parts.leakage,
        "removal": parts.removal,
        "noise_transfer": parts.noise,
        "unexplained": parts.unexplained,
    }
    values = {name: term.value for name, term in terms.items() if term is not None}
    loss = aggregate_loss(values.get("leakage", 0.0), values["transfer"], values["unexplained"])
    return values | {"loss": loss, "naive_transfer": naive_transfer(gram)}


@lru_cache(maxsize=1)
def _panel_maps(settings: FlatWorld, seed: int, replicate: int) -> dict[str, Array]:
    """The panel is fixed, so that adding a method to a study changes no other method's runs."""
    world = settings.draw(seed, replicate)
    return {name: Method(name).correct(world, child_seed(seed, replicate)).corrected for name in PANEL}
