"""Estimating τ for new cubes, and saying when the estimate cannot be trusted."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np

from darksignal_cli import Estimate, InputError, Verdict
from darksignal_cli.plugin import Result, record_file
from darksignal_tau.conformal import half_width
from darksignal_tau.cubes import check_layout, open_cubes
from darksignal_tau.model import Card, load_model
from darksignal_tau.network import check_device
from darksignal_tau.results import describe, provenance
from darksignal_tau.suite import fingerprint, open_suite
from darksignal_tau.summaries import summarise


class Flag(StrEnum):
    OK = "ok"
    EDGE = "edge"
    SEEN = "seen"
    OUT_OF_RANGE = "out-of-range"
    UNFAMILIAR = "unfamiliar"


UNTRUSTED = (Flag.OUT_OF_RANGE, Flag.UNFAMILIAR)
# A network's output levels off at the ends of its training range, so cubes from just beyond land just inside.
EDGE_SHARE = 0.1


@dataclass(frozen=True)
class Prediction:
    cube: str
    tau: Estimate
    """With the interval at the level asked for. An untrusted cube has no interval."""
    novelty: float
    flag: Flag

    @property
    def row(self) -> dict[str, str | float]:
        figures = {"tau": self.tau.value, "low": self.tau.low, "high": self.tau.high, "novelty": self.novelty}
        return {"cube": self.cube, **figures, "flag": self.flag}


@dataclass(frozen=True)
class Predictions(Result):
    level: float
    model_verdict: Verdict | None
    trusted: bool
    """The model passed its own test, or was accepted unproven, and every cube has an interval."""
    predictions: tuple[Prediction, ...]


@dataclass(frozen=True)
class Target:
    """One suite, or files of cubes with their redshifts and size."""

    paths: Sequence[Path]
    redshifts: str | None = None
    box_size: float | None = None

    @property
    def files(self) -> Sequence[Path]:
        return open_suite(self.paths[0]).paths if self.paths[0].is_dir() else self.paths

    def read(self, card: Card) -> tuple[list[str], Callable[[], Iterable[np.ndarray]]]:
        """The cubes' names, and a function that streams them."""
        first = self.paths[0]
        if not first.is_dir():
            files = open_cubes(self.paths, self.redshifts, self.box_size)
            check_layout(files.layout, card.layout, first)
            return files.names, lambda: (cube[None] for cube in files)
        if len(self.paths) > 1 or self.redshifts is not None or self.box_size is not None:
            raise InputError(f"{first} is a folder. Give a suite alone, with no --redshifts or --box-size.")
        suite = open_suite(first)
        check_layout(suite.manifest.layout, card.layout, first)
        rows = np.arange(suite.manifest.cubes)
        return [f"{first}[{row}]" for row in rows], lambda: suite.chunks(card.mode, rows)


def predict(
    model_path: Path, target: Target, level: float = 0.9, device: str = "cpu", allow_unproven: bool = False
) -> Predictions:
    check_device(device)
    model = load_model(model_path)
    card, margin = model.card, half_width(model.residuals, level)
    names, chunks = target.read(card)
    estimates, novelties = model.by_fold(chunks(), device).mean(axis=0), model.familiar.novelty(summarise(chunks()))
    seen = np.isin([fingerprint(cube) for chunk in chunks() for cube in chunk], model.seen)
    rows = []
    for name, tau, novelty, known in zip(names, estimates.tolist(), novelties.tolist(), seen, strict=True):
        flag = _flag(card, tau, margin, novelty, known)
        reach = np.nan if flag in UNTRUSTED else margin
        rows.append(Prediction(name, Estimate(tau, tau - reach, tau + reach), novelty, flag))
    accepted = card.verdict is Verdict.PASS or (allow_unproven and card.verdict is Verdict.INCONCLUSIVE)
    files = [record_file(model_path, "model"), *(record_file(path, "cubes") for path in target.files)]
    return Predictions(
        provenance(card.seed, files, model=card, level=level, device=device, allow_unproven=allow_unproven),
        describe(card.layout, len(rows), False),
        level,
        card.verdict,
        accepted and not any(row.flag in UNTRUSTED for row in rows),
        tuple(rows),
    )


def _flag(card: Card, tau: float, margin: float, novelty: float, seen: bool) -> Flag:
    low, high = card.tau_range
    inside = min(tau - low, high - tau)
    if not novelty <= 1:
        return Flag.UNFAMILIAR
    if not inside >= -margin:
        return Flag.OUT_OF_RANGE
    return Flag.SEEN if seen else Flag.EDGE if inside < max(margin, EDGE_SHARE * (high - low)) else Flag.OK
