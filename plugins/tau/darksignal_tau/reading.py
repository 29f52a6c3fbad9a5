"""The one pass over cubes that every estimate needs: their summaries, and what the convolutional networks say."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from darksignal_cli import Runner
from darksignal_cli.plugin import Array
from darksignal_tau.network import Convolutions, check_device
from darksignal_tau.samples import Sample
from darksignal_tau.summaries import summarise

TASK_CUBES = 100


@dataclass(frozen=True, eq=False)
class Reading:
    cnn: Array
    """τ, with axes (fold, cube)."""
    summaries: Array


@dataclass(frozen=True)
class Reader:
    """Spreads the passes over a runner's workers."""

    runner: Runner
    device: str = "cpu"

    def __post_init__(self) -> None:
        check_device(self.device)

    @property
    def network_runner(self) -> Runner:
        # Workers would compete for one accelerator's memory.
        return self.runner if self.device == "cpu" else replace(self.runner, jobs=1)

    def read(self, networks: Convolutions, sample: Sample, label: str) -> Reading:
        pool = self.network_runner.share((networks, sample, self.device), "tau network")
        return _joined(pool.map(_read_part, range(0, len(sample.rows), TASK_CUBES), label))


def read(networks: Convolutions, chunks: Iterable[np.ndarray], device: str = "cpu") -> Reading:
    predict = networks.predictor(device)
    return _joined([Reading(predict(chunk), summarise([chunk])) for chunk in chunks])


def _read_part(shared: tuple[Convolutions, Sample, str], start: int) -> Reading:
    networks, sample, device = shared
    return read(networks, sample.on(sample.rows[start : start + TASK_CUBES]), device)


def _joined(parts: Sequence[Reading]) -> Reading:
    return Reading(np.hstack([each.cnn for each in parts]), np.concatenate([each.summaries for each in parts]))
