"""Simulating a suite, straight to disk."""

from pathlib import Path

import numpy as np

from darksignal_cli import Runner
from darksignal_cli.plugin import stream
from darksignal_tau.reionization import Box, Simulator
from darksignal_tau.settings import Mode, Simulation
from darksignal_tau.suite import Manifest, Suite, write_suite


def simulate_suite(folder: Path, settings: Simulation, seed: int, runner: Runner) -> Suite:
    manifest = Manifest(cubes=settings.boxes, modes=tuple(Mode), layout=settings.layout, simulation=settings, seed=seed)
    pool = runner.share((Simulator(settings), seed), "tau simulation")
    boxes = pool.stream(_draw, range(settings.boxes), f"Simulating {settings.cosmology} boxes")
    # Half precision rounds to 0.05%, far below the sample variance of a slice, and halves the suite.
    entries = ((box.cubes, {"box": number} | box.labels) for number, box in enumerate(boxes))
    return write_suite(folder, manifest, np.float16, entries)


def _draw(shared: tuple[Simulator, int], number: int) -> Box:
    simulator, seed = shared
    # Suites that differ in any setting but their length share no phases, so one is a fair test for the other.
    return simulator.draw(stream(seed, "box", simulator.settings.model_dump_json(exclude={"boxes"}), number))
