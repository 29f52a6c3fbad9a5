"""Which cubes a step may see, and with how much noise."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from darksignal_cli import InputError
from darksignal_cli.plugin import Array, Index, stream
from darksignal_tau.settings import Mode
from darksignal_tau.suite import Suite

CALIBRATION_SHARE = 0.2
NOISELESS_SHARE = 0.2
MIN_BOXES = 100


@dataclass(frozen=True, eq=False)
class Sample:
    """Some of a suite's cubes. `noise` is the standard deviation of white noise, in the cubes' units."""

    suite: Suite
    mode: Mode
    rows: Index
    noise: float = 0.0
    seed: int = 0
    varied: bool = False
    """Each cube has its own level, of which `noise` is the greatest."""

    @property
    def tau(self) -> Array:
        return self.suite.tau[self.rows]

    def __iter__(self) -> Iterator[np.ndarray]:
        """A few cubes at a time. A cube's noise depends on the seed and its row alone."""
        rows = iter(self.rows.tolist())
        for chunk in self.suite.chunks(self.mode, self.rows):
            for cube in chunk if self.noise else ():
                rng = stream(self.seed, "noise", next(rows))
                if level := float(self.draw_levels(1, rng)[0]):
                    noise = rng.standard_normal(cube.shape, np.float32)
                    cube += level * (noise - noise.mean(axis=(1, 2), keepdims=True))
            yield chunk

    def draw_levels(self, count: int, rng: np.random.Generator) -> Array:
        """Standard deviations of noise. Where they vary, a fifth are zero and the rest are uniform."""
        if not self.varied:
            return np.full(count, self.noise)
        return self.noise * np.maximum(rng.random(count) - NOISELESS_SHARE, 0) / (1 - NOISELESS_SHARE)

    def on(self, rows: Index) -> Self:
        return replace(self, rows=rows)

    def rms(self) -> float:
        return float(np.sqrt(np.concatenate([np.square(chunk).mean(axis=(1, 2, 3)) for chunk in self]).mean()))


@dataclass(frozen=True, eq=False)
class Split:
    """No box is in two parts. Calibration and test hold one cube of each box, so their rows are independent."""

    training: Index
    calibration: Index
    test: Index

    @property
    def sentence(self) -> str:
        sizes = map(len, (self.training, self.calibration, self.test))
        return "{:,} cubes train the networks, {:,} calibrate the intervals and {:,} test them.".format(*sizes)


def split_suite(suite: Suite, seed: int, test_share: float) -> Split:
    boxes = stream(seed, "split").permutation(one_of_each_box(suite, np.arange(len(suite.tau))))
    check_enough_boxes(len(boxes), str(suite.folder))
    tested, calibrated = round(test_share * len(boxes)), round(CALIBRATION_SHARE * len(boxes))
    test, calibration, rest = np.split(boxes, [tested, tested + calibrated])
    if np.ptp(suite.tau[rest]) == 0 or np.ptp(suite.tau[test]) == 0:
        raise InputError(f"{suite.folder}: τ hardly varies from box to box, so there is nothing to learn.")
    return Split(np.flatnonzero(np.isin(suite.box, suite.box[rest])), np.sort(calibration), np.sort(test))


def check_enough_boxes(boxes: int, source: str) -> None:
    if boxes < MIN_BOXES:
        raise InputError(
            f"{source} has {boxes} independent boxes, and training needs at least {MIN_BOXES}. "
            "Imported cubes of equal τ count as one box unless their labels have a column BOX."
        )


def one_of_each_box(suite: Suite, rows: Index) -> Index:
    return np.sort(rows[np.unique(suite.box[rows], return_index=True)[1]])


def some_boxes(suite: Suite, rows: Index, count: int, seed: int) -> Index:
    """The rows of up to `count` of their boxes, taken at random."""
    boxes = stream(seed, "some boxes").permutation(np.unique(suite.box[rows]))[:count]
    return rows[np.isin(suite.box[rows], boxes)]


def k_folds(sample: Sample, count: int, seed: int) -> list[tuple[Sample, Sample]]:
    """Each fold's training and validation cubes."""
    boxes, box = np.unique(sample.suite.box[sample.rows], return_inverse=True)
    fold = (stream(seed, "folds").permutation(len(boxes)) % count)[box]
    return [(sample.on(sample.rows[fold != each]), sample.on(sample.rows[fold == each])) for each in range(count)]
