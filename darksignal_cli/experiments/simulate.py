"""Drawing one world."""

from dataclasses import dataclass, field
from pathlib import Path

from darksignal_cli.core.results import NOT_IN_JSON, Result
from darksignal_cli.core.survey import World
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.grading.survey_setup import Source, SurveySetup
from darksignal_cli.io.world import write_world
from darksignal_cli.io.write.atomic import check_outputs
from darksignal_cli.io.write.provenance import provenance_cards
from darksignal_cli.mocks.matched_recipe import Assumptions
from darksignal_cli.mocks.recipe import SkySummary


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
    setup = SurveySetup.of(source, assume, seed)
    with one_thread():
        world = setup.world(0)
    span = world.survey.footprint.span
    parts = {"signal": world.signal, "contamination": world.contamination, "noise": world.noise}
    spreads = {name: span.variance(part) ** 0.5 for name, part in (parts | {"observed": world.survey.values}).items()}
    rho = span.variance(span.project(world.signal)) ** 0.5 / spreads["signal"]
    return Simulation(*setup.record(), setup.recipe.summary(), setup.contamination, spreads, rho, world)
