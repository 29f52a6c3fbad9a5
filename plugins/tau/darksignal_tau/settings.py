"""Every choice that a run depends on, with its limits, and the presets. Importing this loads no heavy library."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic.dataclasses import dataclass

from darksignal_cli import InputError

MIN_SIDE, MAX_SIDE = 16, 1024
MAX_SLICES = 256
MAX_CUBES = 20_000
MAX_NOISE = 100
NOISE_LEVELS = (0.001, 0.01, 0.1)
"""The paper's, as shares of the cubes' variance."""
NOISE_RANGE = (0.0, 0.2)
"""What training sees by default. It reaches past the paper's loudest, since a network is poorest at a range's end."""
SKA_HOURS = 1000.0


class Mode(StrEnum):
    FULL = "full"
    CUT = "cut"


class Loss(StrEnum):
    RSR = "rsr"
    MSE = "mse"
    MAE = "mae"
    MAPE = "mape"
    MSLE = "msle"


class Cosmology(StrEnum):
    PLANCK18 = "Planck18"
    PLANCK15 = "Planck15"
    PLANCK13 = "Planck13"
    WMAP9 = "WMAP9"
    WMAP7 = "WMAP7"
    WMAP5 = "WMAP5"


class Checked(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def checked(cls, values: Mapping[str, Any] | str | bytes, source: str) -> Self:
        """From a mapping or JSON. `source` names where the values came from."""
        try:
            return cls.model_validate(values) if isinstance(values, Mapping) else cls.model_validate_json(values)
        except ValidationError as error:
            first = error.errors()[0]
            place = "".join(f"{part}: " for part in first["loc"] if isinstance(part, str) and part.isidentifier())
            raise InputError(f"{source}: {place}{first['msg'].removeprefix('Value error, ')}.") from None

    def changed(self, changes: Mapping[str, Any]) -> Self:
        return self.checked(self.model_dump() | dict(changes), "Bad option")

    def __reduce__(self) -> tuple[Any, ...]:
        # Checkpoints are named by a digest of the pickle, and pydantic's own holds a set, whose order varies by run.
        return self.checked, (self.model_dump_json(), type(self).__name__)


def _ordered(limits: tuple[float, float]) -> tuple[float, float]:
    if limits[0] > limits[1]:
        raise ValueError("give the lower limit first")
    return limits


def _rising(redshifts: tuple[float, ...]) -> tuple[float, ...]:
    if list(redshifts) != sorted(set(redshifts)):
        raise ValueError("they must all differ, and be in order")
    return redshifts


Redshift = Annotated[float, Field(gt=0, le=50)]
Noise = Annotated[float, Field(ge=0, le=MAX_NOISE)]


class Layout(Checked):
    """What a cube's axes mean."""

    redshifts: Annotated[tuple[Redshift, ...], Field(min_length=2, max_length=MAX_SLICES), AfterValidator(_rising)]
    grid: int = Field(ge=MIN_SIDE, le=MAX_SIDE)
    box_size: float = Field(gt=0)
    """Comoving Mpc/h across a slice."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.redshifts), self.grid, self.grid


def _between(low: float, high: float) -> AfterValidator:
    def check(limits: tuple[float, float]) -> tuple[float, float]:
        if min(limits) < low or max(limits) > high:
            raise ValueError(f"both limits must lie between {low:g} and {high:g}")
        return _ordered(limits)

    return AfterValidator(check)


class Cosmologies(Checked):
    """Flat ΛCDM, with each parameter uniform between its limits. The defaults hold every WMAP and Planck fit."""

    matter: Annotated[tuple[float, float], _between(0.08, 0.22)] = (0.130, 0.150)
    """Ω_m h²"""
    baryons: Annotated[tuple[float, float], _between(0.015, 0.03)] = (0.0215, 0.0235)
    """Ω_b h²"""
    sigma8: Annotated[tuple[float, float], _between(0.5, 1.2)] = (0.76, 0.86)
    hubble: Annotated[tuple[float, float], _between(0.5, 0.9)] = (0.66, 0.74)
    tilt: Annotated[tuple[float, float], _between(0.8, 1.2)] = (0.95, 0.98)
    held_out: Cosmology | None = None
    """No box is drawn near this one, so that it can test what is learned from them."""


class Simulation(Checked):
    """Each box draws its midpoint, α and k₀ uniformly between these limits. α and k₀ set the duration."""

    boxes: int = Field(default=5000, ge=1, le=MAX_CUBES)
    grid: int = Field(default=64, ge=MIN_SIDE, le=512)
    box_size: float = Field(default=256.0, ge=16, le=10_000)
    cosmology: Cosmology | Cosmologies = Cosmologies()
    midpoint: Annotated[tuple[float, float], _between(5, 15)] = (7.0, 9.0)
    alpha: Annotated[tuple[float, float], _between(0, 3)] = (0.264, 0.864)
    k0: Annotated[tuple[float, float], _between(0.01, 10)] = (0.085, 0.285)
    ska_hours: float | None = Field(default=None, ge=1, le=1e6)
    """The cubes are as SKA-Low sees them in this time. With none they have no noise and no beam."""

    @property
    def layout(self) -> Layout:
        redshifts = tuple(6 + 6 * step / 29 for step in range(30))
        return Layout(redshifts=redshifts, grid=self.grid, box_size=self.box_size)


Blocks = Annotated[int, Field(ge=1, le=4)]
Filters = Annotated[int, Field(ge=1, le=128)]
DenseLayers = Annotated[int, Field(ge=0, le=3)]
Width = Annotated[int, Field(ge=1, le=1024)]
Dropout = Annotated[float, Field(ge=0, le=0.9)]


@dataclass(frozen=True, config=ConfigDict(extra="forbid", allow_inf_nan=False))
class Design:
    """One point of the search: an architecture, a learning rate and a loss."""

    blocks: Blocks
    filters: Filters
    """In the first block. Each later block has twice as many."""
    dense_layers: DenseLayers
    """Before the last layer of 20 neurons."""
    width: Width
    dropout: Dropout
    learning_rate: Annotated[float, Field(gt=0, le=1)]
    loss: Loss


class Training(Checked):
    """The sizes of the search and of the k-fold training that follows it."""

    test_share: float = Field(default=0.4, ge=0.2, le=0.6)
    trials: int = Field(default=5, ge=1, le=1000)
    search_boxes: int = Field(default=600, ge=40)
    search_folds: int = Field(default=2, ge=2, le=20)
    search_epochs: int = Field(default=10, ge=1, le=10_000)
    folds: int = Field(default=3, ge=2, le=20)
    paper_folds: int = Field(default=1, ge=1, le=20)
    """How many of the folds are trained for the paper's single-cosmology experiment."""
    epochs: int = Field(default=16, ge=1, le=10_000)
    batch: int = Field(default=32, ge=2, le=4096)
    patch: int = Field(default=32, ge=MIN_SIDE, le=MAX_SIDE)
    """Early epochs see random patches of this side, which cost less than whole maps."""
    noise: Noise | None = None
    """With none, each cube has its own level from `NOISE_RANGE`."""
    dropout: Dropout = 0.2
    loss: tuple[Loss, ...] = Field(default=tuple(Loss), min_length=1)
    blocks: tuple[Blocks, ...] = (2, 3, 4)
    filters: tuple[Filters, ...] = (12, 16, 24)
    dense_layers: tuple[DenseLayers, ...] = (0, 1, 2)
    width: tuple[Width, ...] = (64, 128)
    learning_rate: tuple[float, float] = (4e-3, 2e-2)


class Limits(Checked):
    """The gates. Bias and scatter are in units of τ."""

    max_bias: float = Field(default=0.001, gt=0)
    max_scatter: float = Field(default=0.002, gt=0)
    max_slope_error: float = Field(default=0.03, gt=0)
    min_coverage: float = Field(default=0.85, gt=0, lt=1)


class Preset(StrEnum):
    QUICK = "quick"
    PAPER = "paper"

    @property
    def simulation(self) -> Simulation:
        return Simulation() if self is Preset.QUICK else Simulation(grid=256, box_size=1000)

    @property
    def training(self) -> Training:
        if self is Preset.QUICK:
            return Training()
        return Training(
            trials=40,
            search_boxes=MAX_CUBES,
            search_folds=10,
            search_epochs=40,
            folds=10,
            paper_folds=10,
            epochs=200,
            patch=128,
            filters=(16, 32, 64),
            dense_layers=(1, 2, 3),
            width=(100, 200, 350),
            learning_rate=(1e-4, 1e-2),
        )
