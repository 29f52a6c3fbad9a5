"""Simulating a suite, straight to disk."""

from pathlib import Path

import numpy as np

from darksignal_cli import Runner
from darksignal_cli.plugin import Array, stream
from darksignal_tau.cosmology import PARAMETERS
from darksignal_tau.reionization import Box, Simulator
from darksignal_tau.settings import Mode, Simulation
from darksignal_tau.suite import Manifest, Suite, write_suite
from darksignal_tau.telescope import Telescope


def simulate_suite(folder: Path, settings: Simulation, seed: int, runner: Runner) -> Suite:
    manifest = Manifest(cubes=settings.boxes, modes=tuple(Mode), layout=settings.layout, simulation=settings, seed=seed)
    telescope = Telescope.ska_low(settings.layout, settings.ska_hours) if settings.ska_hours else None
    pool = runner.share((Simulator(settings), telescope, seed), "tau simulation")
    boxes = pool.stream(_draw, range(settings.boxes), f"Simulating {folder.name}")
    # Half precision rounds to 0.05%, far below the sample variance of a slice, and halves the suite.
    entries = ((box.cubes, {"box": number} | box.labels) for number, box in enumerate(boxes))
    return write_suite(folder, manifest, np.float16, entries)


def observe_suite(folder: Path, source: Suite, settings: Simulation, seed: int, runner: Runner) -> Suite:
    """The first boxes of `source` as SKA-Low sees them, which costs far less than drawing new ones."""
    assert settings.ska_hours
    manifest = source.manifest.changed({"cubes": settings.boxes, "simulation": settings, "seed": None})
    pool = runner.share((source, Telescope.ska_low(settings.layout, settings.ska_hours), seed), "tau simulation")
    observed = pool.stream(_observe, range(settings.boxes), "Observing with SKA-Low")
    cosmologies = [dict(zip(PARAMETERS, row, strict=False)) for row in source.cosmology().tolist()]
    entries = ((cubes, {"box": n, "tau": source.tau[n]} | cosmologies[n]) for n, cubes in enumerate(observed))
    return write_suite(folder, manifest, np.float16, entries)


def _draw(shared: tuple[Simulator, Telescope | None, int], number: int) -> Box:
    simulator, telescope, seed = shared
    # Suites that differ in any setting but their length share no phases, so one is a fair test for the other.
    rng = stream(seed, "box", simulator.settings.model_dump_json(exclude={"boxes"}), number)
    box = simulator.draw(rng)
    return Box(telescope.observe(box.cubes, rng), box.labels) if telescope else box


def _observe(shared: tuple[Suite, Telescope, int], number: int) -> dict[Mode, Array]:
    suite, telescope, seed = shared
    cubes = {mode: suite.cubes(mode)[number].astype(np.float32) for mode in Mode}
    return telescope.observe(cubes, stream(seed, "thermal noise", number))
