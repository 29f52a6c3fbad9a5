"""Options that several `darksignal tau` commands share. Each defaults to the preset's value."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

from typer import Argument, Option

from darksignal_cli import InputError
from darksignal_cli.plugin import given
from darksignal_tau.settings import Cosmologies, Cosmology, Limits, Loss, Preset, Simulation, Training

Range = tuple[float, float] | None
DEFAULT_LIMITS = Limits()

PresetOption = Annotated[Preset, Option(help="The default sizes: quick for a laptop, paper for a GPU.")]
Device = Annotated[str, Option(metavar="NAME", help="A torch device, such as cpu, cuda or cuda:1.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model from `train` or `reproduce --out`.")]
SuiteFolder = Annotated[Path, Argument(metavar="SUITE", help="A folder from `simulate` or `import`.")]
NewFolder = Annotated[Path, Option(metavar="FOLDER", help="A new folder for the suite.")]
REDSHIFTS = Option(metavar="FIRST:LAST:COUNT", help="Of the slices, in the files' order. Or a list with commas.")
BOX_SIZE = Option(metavar="MPC/H", help="The comoving side of a slice.")


@dataclass(frozen=True)
class SimulationOptions:
    HEADING: ClassVar[str] = "The simulation"

    boxes: Annotated[int | None, Option(metavar="N", help="How many boxes to simulate.")] = None
    grid: Annotated[int | None, Option(metavar="N", help="Cells along a side, 16 to 512.")] = None
    box_size: Annotated[float | None, BOX_SIZE] = None
    cosmology: Annotated[Cosmology | None, Option(case_sensitive=False, help="Use one. Default: a range.")] = None
    matter: Annotated[Range, Option(metavar="LOW HIGH", help="Omega_m h^2.")] = None
    baryons: Annotated[Range, Option(metavar="LOW HIGH", help="Omega_b h^2.")] = None
    sigma8: Annotated[Range, Option(metavar="LOW HIGH", help="The amplitude of the matter power.")] = None
    hubble: Annotated[Range, Option(metavar="LOW HIGH", help="h, such as 0.66 0.74.")] = None
    tilt: Annotated[Range, Option(metavar="LOW HIGH", help="The spectral index.")] = None
    midpoint: Annotated[Range, Option(metavar="LOW HIGH", help="The mean redshift of reionization.")] = None
    alpha: Annotated[Range, Option(metavar="LOW HIGH", help="The bias's index. Higher is a shorter duration.")] = None
    k0: Annotated[Range, Option(metavar="LOW HIGH", help="The bias's scale, in h/Mpc. Higher is longer.")] = None
    ska_hours: Annotated[
        float | None, Option(metavar="HOURS", help="Add SKA-Low's beam and noise. In reproduce, to its own rows: 1000.")
    ] = None

    def settings(self, preset: Preset) -> Simulation:
        changes = given(self)
        if ranges := {name: changes.pop(name) for name in Cosmologies.model_fields if name in changes}:
            if self.cosmology:
                raise InputError(f"--cosmology fixes --{next(iter(ranges))}. Give one or the other.")
            changes["cosmology"] = Cosmologies().changed(ranges)
        return preset.simulation.changed(changes)


@dataclass(frozen=True)
class TrainingOptions:
    HEADING: ClassVar[str] = "Training"

    test_share: Annotated[float | None, Option(metavar="X", help="Of the boxes, 0.2 to 0.6. Default: 0.4.")] = None
    trials: Annotated[int | None, Option(metavar="N", help="Designs that the random search tries.")] = None
    search_folds: Annotated[int | None, Option(metavar="N", help="Folds for each design tried.")] = None
    search_epochs: Annotated[int | None, Option(metavar="N", help="Epochs for each design tried.")] = None
    folds: Annotated[int | None, Option(metavar="N", help="Folds for the chosen design.")] = None
    epochs: Annotated[int | None, Option(metavar="N", help="Epochs for the chosen design.")] = None
    batch: Annotated[int | None, Option(metavar="N", help="Cubes in a training step.")] = None
    patch: Annotated[int | None, Option(metavar="N", help="The side of the patches that early epochs see.")] = None
    loss: Annotated[list[Loss] | None, Option(case_sensitive=False, help="Search only these losses. Repeatable.")] = (
        None
    )

    def settings(self, preset: Preset) -> Training:
        return preset.training.changed(given(self))


@dataclass(frozen=True)
class LimitOptions:
    HEADING: ClassVar[str] = "Gates"

    max_bias: Annotated[float, Option(metavar="TAU", help="Gate on the mean error.")] = DEFAULT_LIMITS.max_bias
    max_scatter: Annotated[float, Option(metavar="TAU", help="Gate on its spread.")] = DEFAULT_LIMITS.max_scatter
    max_slope_error: Annotated[float, Option(metavar="X", help="Gate on |slope − 1|.")] = DEFAULT_LIMITS.max_slope_error
    min_coverage: Annotated[float, Option(metavar="X", help="Gate on 90% intervals.")] = DEFAULT_LIMITS.min_coverage

    def settings(self) -> Limits:
        return DEFAULT_LIMITS.changed(vars(self))
