"""A trained estimator of τ, and its file: arrays and JSON in safetensors, which holds no code."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import Field

from darksignal_cli import InputError, Verdict
from darksignal_cli.plugin import Array, Index, atomic_path, first_bytes
from darksignal_tau.conformal import ErrorModel, Intervals
from darksignal_tau.network import Convolutions, Weights, restore
from darksignal_tau.novelty import SPREADS, Familiar
from darksignal_tau.reading import Reading
from darksignal_tau.settings import NOISE_LEVELS, Checked, Design, Layout, Limits, Mode, Noise, Simulation
from darksignal_tau.stacking import Partners
from darksignal_tau.summaries import STATISTICS

CARD_KEY = "darksignal-tau"


class Card(Checked):
    """What a model is, and what it may be used on."""

    format: Literal[1, 2] = 2
    mode: Mode
    layout: Layout
    design: Design
    folds: int = Field(ge=1, le=20)
    scale: float = Field(gt=0)
    """The rms of the noiseless training cubes."""
    noise: Noise
    """The variance of the noise it was trained and calibrated with, as a share of scale². Of a range, the top."""
    noise_range: tuple[Noise, Noise] | None = None
    simulation: Simulation | None = None
    """What made its suite, and so the cosmologies that it knows. Imported suites and format 1 have no record."""
    stack: tuple[float, float, float, float] | None = None
    """The weights of the CNN, the summary network and the trees, and an offset. With none, the CNN stands alone."""
    tau_range: tuple[float, float]
    reach: float = Field(gt=0)
    seed: int
    verdict: Verdict | None = None
    limits: Limits | None = None
    """The verdict on its own test set, and the gates that gave it."""

    @property
    def tested_noise(self) -> tuple[float, ...]:
        """The levels that it claims to work at."""
        return (0.0, *NOISE_LEVELS) if self.noise_range else (self.noise,)


@dataclass(frozen=True, eq=False)
class Model:
    """The estimate is the mean over the folds."""

    card: Card
    networks: Sequence[Weights]
    intervals: Intervals
    summaries: Array
    seen: Index
    """Fingerprints of every cube of the boxes that it was trained or calibrated on."""
    partners: Sequence[Partners] = ()

    @cached_property
    def familiar(self) -> Familiar:
        return Familiar(self.summaries, self.card.reach)

    @property
    def convolutions(self) -> Convolutions:
        return Convolutions(self.card.design, self.card.scale, self.networks)

    def by_fold(self, reading: Reading) -> Array:
        """τ, with axes (fold, cube)."""
        if self.card.stack is None:
            return reading.cnn
        weights, offset = np.array(self.card.stack[:-1]), self.card.stack[-1]
        folds = zip(self.partners, reading.cnn, strict=True)
        return np.array([weights @ each.members(cnn, reading.summaries) + offset for each, cnn in folds])


def save_model(model: Model, path: Path) -> None:
    arrays = {"residuals": model.intervals.residuals, "summaries": model.summaries, "seen": model.seen}
    if errors := model.intervals.errors:
        arrays |= {"bias": errors.bias, "width": errors.width}
    networks, forests = [each.network for each in model.partners], [each.forest for each in model.partners]
    for kind, folds in (("fold", model.networks), ("summary", networks), ("forest", forests)):
        for fold, weights in enumerate(folds):
            arrays |= {f"{kind}{fold}/{name}": value for name, value in weights.items()}
    with atomic_path(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(arrays, {CARD_KEY: model.card.model_dump_json()}))


def load_model(path: Path) -> Model:
    first_bytes(path)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text, arrays = (file.metadata() or {})[CARD_KEY], {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, KeyError, TypeError, OSError) as error:
        raise InputError(f"{path} is truncated, or is not a model from `darksignal tau train`.") from error
    card = Card.checked(text, f"{path} is damaged, or was written by another version")
    try:
        return _assemble(card, arrays)
    except (LookupError, RuntimeError, ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: its arrays do not match the model that it describes.") from error


def _assemble(card: Card, arrays: dict[str, np.ndarray]) -> Model:
    def folds(kind: str) -> list[Weights]:
        return [
            {name.partition("/")[2]: value for name, value in arrays.items() if name.startswith(f"{kind}{fold}/")}
            for fold in range(card.folds)
        ]

    slices, statistics = len(card.layout.redshifts), SPREADS if card.format == 1 else STATISTICS
    residuals, summaries, seen = arrays["residuals"], arrays["summaries"], arrays["seen"]
    shaped = residuals.ndim == seen.ndim == 1 and summaries.shape[1:] == (statistics, slices)
    if not (shaped and all(array.size and np.isfinite(array).all() for array in arrays.values())):
        raise ValueError("an array is empty, misshapen or not finite")
    for weights in folds("fold"):
        restore(card.design, slices, weights, "cpu")
    if card.stack is None:
        return Model(card, folds("fold"), Intervals(residuals), summaries, seen)
    errors = ErrorModel(arrays["bias"], arrays["width"])
    partners = list(map(Partners, folds("summary"), folds("forest")))
    model = Model(card, folds("fold"), Intervals(residuals, errors), summaries, seen, partners)
    # One estimate uses every array, so that a misshapen one is found now.
    estimate = model.by_fold(Reading(np.zeros((card.folds, 1)), summaries[:1]))[0]
    errors.residuals(estimate, estimate, summaries[:1])
    return model
