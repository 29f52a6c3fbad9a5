"""A trained estimator of τ, and its file: arrays and JSON in safetensors, which holds no code."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import Field

from darksignal_cli import InputError, Verdict
from darksignal_cli.plugin import Array, Index, atomic_path, first_bytes
from darksignal_tau.network import Weights, restore
from darksignal_tau.settings import Checked, Design, Layout, Limits, Mode, Noise
from darksignal_tau.summaries import Familiar
from darksignal_tau.training import predict_each

CARD_KEY = "darksignal-tau"


class Card(Checked):
    """What a model is, and what it may be used on."""

    format: Literal[1] = 1
    mode: Mode
    layout: Layout
    design: Design
    folds: int = Field(ge=1, le=20)
    scale: float = Field(gt=0)
    """The rms of the noiseless training cubes."""
    noise: Noise
    """The variance of the noise it was trained and calibrated with, as a share of scale²."""
    tau_range: tuple[float, float]
    reach: float = Field(gt=0)
    seed: int
    verdict: Verdict | None = None
    limits: Limits | None = None
    """The verdict on its own test set, and the gates that gave it."""


@dataclass(frozen=True, eq=False)
class Model:
    """The estimate is the mean of the folds' networks."""

    card: Card
    networks: list[Weights]
    residuals: Array
    """Of the calibration cubes."""
    summaries: Array
    seen: Index
    """Fingerprints of every cube of the boxes that it was trained or calibrated on."""

    @property
    def familiar(self) -> Familiar:
        return Familiar(self.summaries, self.card.reach)

    def by_fold(self, chunks: Iterable[np.ndarray], device: str = "cpu") -> Array:
        return predict_each(self.card.design, self.networks, self.card.scale, chunks, device)


def save_model(model: Model, path: Path) -> None:
    arrays = {"residuals": model.residuals, "summaries": model.summaries, "seen": model.seen}
    for fold, weights in enumerate(model.networks):
        arrays |= {f"fold{fold}/{name}": value for name, value in weights.items()}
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
    except (KeyError, RuntimeError, ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: its arrays do not match the model that it describes.") from error


def _assemble(card: Card, arrays: dict[str, np.ndarray]) -> Model:
    slices = len(card.layout.redshifts)
    networks: list[Weights] = [
        {name.partition("/")[2]: value for name, value in arrays.items() if name.startswith(f"fold{fold}/")}
        for fold in range(card.folds)
    ]
    for weights in networks:
        restore(card.design, slices, weights, "cpu")
    model = Model(card, networks, arrays["residuals"], arrays["summaries"], arrays["seen"])
    shaped = model.residuals.ndim == model.seen.ndim == 1 and model.summaries.shape[1:] == (3, slices)
    if not (shaped and all(array.size and np.isfinite(array).all() for array in arrays.values())):
        raise ValueError("an array is empty, misshapen or not finite")
    return model
