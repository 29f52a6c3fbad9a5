"""Estimating τ for new cubes, and saying when the estimate cannot be trusted."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np

from darksignal_cli import Estimate, InputError, Verdict
from darksignal_cli.plugin import Result, record_file
from darksignal_tau.conformal import half_width
from darksignal_tau.cosmology import PARAMETERS, background
from darksignal_tau.cubes import check_layout, open_cubes
from darksignal_tau.labels import read_columns
from darksignal_tau.model import Card, load_model
from darksignal_tau.network import check_device
from darksignal_tau.reading import read
from darksignal_tau.results import describe, provenance
from darksignal_tau.settings import Cosmologies
from darksignal_tau.suite import LABELS, fingerprint, open_suite


class Flag(StrEnum):
    OK = "ok"
    EDGE = "edge"
    SEEN = "seen"
    OUT_OF_RANGE = "out-of-range"
    UNFAMILIAR = "unfamiliar"
    OTHER_COSMOLOGY = "other-cosmology"


UNTRUSTED = (Flag.OUT_OF_RANGE, Flag.UNFAMILIAR, Flag.OTHER_COSMOLOGY)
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
    assumes: str
    """What the intervals allow for in cosmology."""


@dataclass(frozen=True)
class Target:
    """One suite, or files of cubes with their redshifts and size."""

    paths: Sequence[Path]
    redshifts: str | None = None
    box_size: float | None = None

    @property
    def files(self) -> Sequence[Path]:
        return open_suite(self.paths[0]).paths if self.paths[0].is_dir() else self.paths

    def of_other_cosmology(self, card: Card) -> np.ndarray | bool:
        """Known only where both the model's suite and this one were simulated. Elsewhere novelty has to tell."""
        own = open_suite(self.paths[0]).manifest.simulation if self.paths[0].is_dir() else None
        if own is None or card.simulation is None:
            return False
        known = card.simulation.cosmology
        if not isinstance(known, Cosmologies):
            return own.cosmology != known
        if isinstance(own.cosmology, Cosmologies):
            values = read_columns(self.paths[0] / LABELS, PARAMETERS)
        else:
            values = np.array([list(background(own.cosmology).parameters.values())])
        low, high = np.transpose([getattr(known, name) for name in PARAMETERS])
        return ((values < low) | (values > high)).any(axis=1)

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
    card = model.card
    half_width(model.intervals.residuals, level)  # Refuses a level before any cube is read.
    names, chunks = target.read(card)
    reading = read(model.convolutions, chunks(), device)
    estimates, novelties = model.by_fold(reading).mean(axis=0), model.familiar.novelty(reading.summaries)
    figures = np.column_stack([estimates, *model.intervals.bounds(estimates, reading.summaries, level)]).tolist()
    seen = np.isin([fingerprint(cube) for chunk in chunks() for cube in chunk], model.seen)
    foreign, rows = np.broadcast_to(target.of_other_cosmology(card), len(names)), []
    for name, own, novelty, known, other in zip(names, figures, novelties.tolist(), seen, foreign, strict=True):
        tau = Estimate(*own)
        flag = Flag.OTHER_COSMOLOGY if other else _flag(card, tau, novelty, known)
        rows.append(Prediction(name, Estimate(tau.value, np.nan, np.nan) if flag in UNTRUSTED else tau, novelty, flag))
    accepted = card.verdict is Verdict.PASS or (allow_unproven and card.verdict is Verdict.INCONCLUSIVE)
    files = [record_file(model_path, "model"), *(record_file(path, "cubes") for path in target.files)]
    return Predictions(
        provenance(card.seed, files, model=card, level=level, device=device, allow_unproven=allow_unproven),
        describe(card.layout, len(rows), False),
        level,
        card.verdict,
        accepted and not any(row.flag in UNTRUSTED for row in rows),
        tuple(rows),
        _assumption(card),
    )


def _assumption(card: Card) -> str:
    cosmology = card.simulation.cosmology if card.simulation else None
    if isinstance(cosmology, Cosmologies):
        ranges = {"Ω_m h²": cosmology.matter, "Ω_b h²": cosmology.baryons, "σ₈": cosmology.sigma8}
        return (
            f"They allow for {', '.join(f'{name} from {low:g} to {high:g}' for name, (low, high) in ranges.items())}."
        )
    return f"They allow for no cosmology but {cosmology or 'those of that suite'}."


def _flag(card: Card, tau: Estimate, novelty: float, seen: bool) -> Flag:
    low, high = card.tau_range
    if not novelty <= 1:
        return Flag.UNFAMILIAR
    if not (tau.high >= low and tau.low <= high):
        return Flag.OUT_OF_RANGE
    near_an_end = min(tau.value - low, high - tau.value) < EDGE_SHARE * (high - low)
    return Flag.SEEN if seen else Flag.EDGE if near_an_end or tau.low < low or tau.high > high else Flag.OK
