"""Random streams addressed by name, so that no result depends on the order or place of the draws."""

import zlib

import numpy as np

from darksignal_cli.errors import InputError


def stream(seed: int, *labels: str | int) -> np.random.Generator:
    if seed < 0:
        raise InputError(f"The seed must be zero or more, not {seed}.")
    key = tuple(zlib.crc32(label.encode()) if isinstance(label, str) else label for label in labels)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def child_seed(seed: int, *labels: str | int) -> int:
    """An integer seed, small enough for every learner's `random_state`."""
    return int(stream(seed, "child", *labels).integers(2**31 - 1))
