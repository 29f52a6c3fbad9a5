"""Drawing one world."""

from dataclasses import dataclass, field
from pathlib import Path

from darksignal_cli.core.results import NOT_IN_JSON, Result
from darksignal_cli.core.survey import World
from darksignal_cli.experiments.runner import one_thread
from darksignal_cli.experiments.scene import Scene, Source
from darksignal_cli.experiments.stamp import provenance_cards
from darksignal_cli.io.output import check_outputs
from darksignal_cli.io.world import write_world
from darksignal_cli.simulation.matched_sky import Assumptions
from darksignal_cli.simulation.sky import SkySummary


@dataclass(frozen=True)
class Simulation(Result):
    sky: SkySummary
    contamination: str
    standard_deviations: dict[str, float]
    rho: float
    world: World = field(metadata=NOT_IN_JSON, repr=False)

    def write(self, path: str | Path) -> None:
        check_outputs([Path(path)], [file.path for file in self.provenance.files])
        write_world(Path(path), self.world, self.sky.noise_sd**2, provenance_cards(self.provenance))


def simulate(source: Source = None, *, assume: Assumptions | None = None, seed: int = 0) -> Simulation:
    """A flat world, or a mock survey on a user's footprint, with its signal, contamination and noise apart."""
    scene = Scene.of(source, assume, seed)
    with one_thread():
        world = scene.world(0)
    span = world.survey.footprint.span
    parts = {"signal": world.signal, "contamination": world.contamination, "noise": world.noise}
    spreads = {name: span.variance(part) ** 0.5 for name, part in (parts | {"observed": world.survey.values}).items()}
    rho = span.variance(span.project(world.signal)) ** 0.5 / spreads["signal"]
    return Simulation(*scene.record(), scene.sky.summary(), scene.contamination, spreads, rho, world)
