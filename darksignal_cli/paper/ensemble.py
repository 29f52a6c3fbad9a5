"""Two warnings that need no truth: a method's spread over resampled skies, and disagreement between methods."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

import numpy as np

from darksignal_cli.core.corrector import apply_prediction
from darksignal_cli.core.results import NOT_IN_JSON, Result
from darksignal_cli.core.seeds import child_seed, stream
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import Runner
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.survey_setup import Source, SurveySetup, survey_of
from darksignal_cli.io.write.atomic import check_outputs
from darksignal_cli.io.write.fits import write_fits
from darksignal_cli.io.write.provenance import provenance_cards
from darksignal_cli.methods.labels import by_label
from darksignal_cli.methods.method import Method, MethodLike

PANEL = ("linear", "kernel-ridge", "forest", "gbm", "mlp")
# Five members, each on 75% of the blocks, are from §8.8 of the DarkSignal paper.
MEMBERS, TRAINING_SHARE = 5, 0.75
MAX_MEMBERS = 200
BLOCKS = 16


@dataclass(frozen=True)
class Scatter:
    """A map of the s.d. among corrected maps. `relative` is its rms over the s.d. of the uncorrected map."""

    rms: float
    relative: float
    percentile_99: float
    values: Array = field(metadata=NOT_IN_JSON, repr=False)

    @classmethod
    def among(cls, survey: Survey, maps: Sequence[Array]) -> "Scatter":
        """σ_p² = Σ_m (x_mp − x̄_p)² / (M − 1) over M centred maps x, and rms² = Σ w_p·σ_p² / Σ w_p for coverage w.

        `maps` has the axes (map, pixel). The DarkSignal paper, §8.8.
        """
        span = survey.footprint.span
        # The mean of a density contrast is arbitrary, so an offset is no disagreement.
        values = np.std([span.centre(each) for each in maps], axis=0, ddof=1)
        rms = float(np.sqrt(span.coverage @ values**2))
        return cls(rms, rms / span.variance(survey.values) ** 0.5, float(np.percentile(values, 99)), values)


@dataclass(frozen=True)
class Spread(Scatter):
    method: str
    column: str


@dataclass(frozen=True)
class Difference:
    methods: tuple[str, str]
    rms: float


@dataclass(frozen=True)
class Ensemble(Result):
    members: int
    spreads: tuple[Spread, ...]
    disagreement: Scatter | None
    differences: tuple[Difference, ...]
    footprint: Footprint = field(metadata=NOT_IN_JSON, repr=False)

    def write(self, path: str | Path) -> None:
        check_outputs([Path(path)], [file.path for file in self.provenance.files])
        columns = {"DISAGREEMENT": self.disagreement.values} if self.disagreement else {}
        columns |= {spread.column: spread.values for spread in self.spreads} | {"FRACAREA": self.footprint.coverage}
        cards = {f"DSM{number}": spread.method for number, spread in enumerate(self.spreads, 1)}
        cards |= {"DSKIND": "ensemble"} | provenance_cards(self.provenance)
        write_fits(Path(path), self.footprint.geometry, columns, cards)


def ensemble(
    source: Source = None,
    methods: Sequence[MethodLike] = PANEL,
    *,
    members: int = MEMBERS,
    seed: int = 0,
    runner: Runner | None = None,
) -> Ensemble:
    """Each method's spread over `members` fits, and with two or more methods, their disagreement."""
    if not 2 <= members <= MAX_MEMBERS:
        raise InputError(f"`members` must be between 2 and {MAX_MEMBERS}, not {members}.")
    setup, named = SurveySetup.of(source, None, seed), by_label(methods)
    if len(named) == 1 and next(iter(named.values())).crossfit:
        raise InputError("`crossfit` would change nothing for one method: each member chooses its own training pixels.")
    survey, spreads, corrected = observed_survey(setup), [], {}
    for number, (label, method) in enumerate(named.items(), 1):
        pool = (runner or Runner()).share((survey, method, seed), method.name)
        corrected[label], *resampled = pool.map(_whole_or_member, [None, *range(members)], f"Fitting {label}")
        spreads.append(Spread(**vars(Scatter.among(survey, resampled)), method=label, column=f"SPREAD_{number}"))
    differences = tuple(
        Difference((first, second), survey.footprint.span.variance(corrected[first] - corrected[second]) ** 0.5)
        for first, second in combinations(named, 2)
    )
    return Ensemble(
        *setup.record(methods=[method.describe() for method in named.values()], members=members),
        members,
        tuple(spreads),
        Scatter.among(survey, list(corrected.values())) if differences else None,
        differences,
        survey.footprint,
    )


def observed_survey(setup: SurveySetup) -> Survey:
    """The user's map, or a flat world's, without any truth."""
    if setup.inputs and setup.survey is None:
        raise InputError("There is no map to correct. Give DATA, or leave out `templates` for a simulated world.")
    return survey_of(setup.observation())


def member_map(survey: Survey, method: Method, seed: int, member: int) -> Array:
    """The whole map, corrected by a fit to a random three quarters of its blocks."""
    blocks = survey.geometry.blocks(BLOCKS)
    count = int(blocks.max()) + 1
    if count < 4:
        raise InputError(f"The footprint splits into {count} blocks, too few to resample.")
    chosen = stream(seed, "member", member).permutation(count)[: round(TRAINING_SHARE * count)]
    train = survey.subset(np.flatnonzero(np.isin(blocks, chosen)))
    prediction = method.predict(train, survey.footprint, child_seed(seed, "member", member))
    return apply_prediction(survey, prediction, method.clip).corrected


def _whole_or_member(shared: tuple[Survey, Method, int], member: int | None) -> Array:
    survey, method, seed = shared
    return method.correct(survey, seed).corrected if member is None else member_map(survey, method, seed, member)
