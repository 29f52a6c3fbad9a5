"""The split decomposition and the transfer by scale, where the truth is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from darksignal_cli.core.results import Estimate, Result
from darksignal_cli.core.seeds import child_seed
from darksignal_cli.core.survey import World
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import Runner, one_thread
from darksignal_cli.geometry.bands import Band, log_bands
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.grading.survey_setup import Source, SurveySetup, check_mocks
from darksignal_cli.methods.method import Method, MethodLike, as_method
from darksignal_cli.mocks.flat_world import FlatWorld
from darksignal_cli.mocks.matched_recipe import Assumptions
from darksignal_cli.mocks.recipe import SkySummary
from darksignal_cli.statistics.band_response import BandResponse, BandResult, band_power
from darksignal_cli.statistics.decomposition import Decomposition, Transfer, block_grams, estimate, split_gram
from darksignal_cli.statistics.jackknife import Jackknife, Sums, leave_one_out, pooled
from darksignal_cli.statistics.ranking import aggregate_loss
from darksignal_cli.statistics.structure import aperture_flux, pair_products

JACKKNIFE_BLOCKS = 16


@dataclass(frozen=True)
class Outcome:
    """What a correction did to worlds whose truth is known."""

    transfer: Transfer
    leakage: Estimate | None
    removal: Estimate | None
    noise_transfer: Estimate | None
    unexplained: Estimate
    bands: tuple[BandResult, ...]

    @classmethod
    def of(cls, sums: Sums, bands: Sequence[Band]) -> Self:
        """From `pooled` results of `measure`."""
        parts = Decomposition.of(sums["split"])
        leakage, removal, noise = map(estimate, (parts.leakage, parts.removal, parts.noise))
        response = BandResponse.of(sums["power"]).results(bands)
        return cls(parts.transfer, leakage, removal, noise, parts.unexplained.estimate(), response)


@dataclass(frozen=True)
class Decomposed(Outcome, Result):
    method: str
    contamination: str
    mocks: int
    """0 for a stored world, whose intervals come from leaving out spatial blocks."""
    sky: SkySummary | None
    loss: Estimate
    """leakage² + (1 − transfer)² + unexplained, for ranking only."""
    two_point_ratio: Estimate | None
    """On a flat grid."""
    aperture_flux: Estimate | None
    """On freshly drawn worlds whose signal has events."""


def measure(world: World, corrected: Array, bands: Sequence[Band]) -> dict[str, Array]:
    """The sums over one world from which an `Outcome` follows."""
    power = band_power(world.survey.footprint, bands, [world.signal, world.noise, corrected])
    return {"split": split_gram(world, corrected), "power": power}


def measure_structure(world: World, corrected: Array, events: Index | None) -> dict[str, Array]:
    """The (corrected, true) sums behind whichever of the two structure ratios this world has."""
    sums = {} if events is None else {"aperture_flux": aperture_flux(world, corrected, events)}
    if isinstance(world.survey.geometry, Flat):
        sums["two_point_ratio"] = pair_products(world, corrected)
    return sums


def decompose(
    source: Source = None,
    method: MethodLike | None = None,
    *,
    mocks: int = 16,
    assume: Assumptions | None = None,
    seed: int = 0,
    runner: Runner | None = None,
) -> Decomposed:
    """Decompose a stored world, or else mocks of the source. `method` defaults to linear regression.

    Where the source was loaded with a `corrected` map, that map is decomposed in place of a method's.
    """
    check_mocks(mocks)
    setup = SurveySetup.of(source, assume, seed)
    bands = log_bands(setup.footprint.geometry)
    stored, corrected = (setup.inputs.world, setup.inputs.corrected) if setup.inputs else (None, None)
    if corrected is not None:
        if stored is None or method is not None:
            raise InputError("`corrected` needs the WORLD file that simulate wrote, and takes no `method`.")
        terms = _terms(_by_block(stored, corrected, bands), bands)
        return Decomposed(*setup.record(), **terms, method="the map given", contamination="stored", mocks=0, sky=None)

    method = as_method(method or "linear")
    if stored:
        with one_thread():
            sums = _by_block(stored, method.correct(stored, seed).corrected, bands)
    else:
        pool = setup.runner_for(method, mocks, runner).share((setup.prepared(), method, bands), method.name)
        sums = pooled(pool.map(_trial, range(mocks), "Decomposing"))
    return Decomposed(
        *setup.record(method=method.describe(), mocks=mocks),
        **_terms(sums, bands),
        method=method.label,
        contamination="stored" if stored else setup.contamination,
        mocks=0 if stored else mocks,
        sky=None if stored else setup.recipe.summary(),
    )


def _trial(shared: tuple[SurveySetup, Method, Sequence[Band]], index: int) -> Sums:
    setup, method, bands = shared
    world = setup.world(index)
    corrected = method.correct(world, child_seed(setup.seed, index)).corrected
    events = setup.source.event_rows(setup.seed, index) if isinstance(setup.source, FlatWorld) else None
    return measure(world, corrected, bands) | measure_structure(world, corrected, events)


def _terms(sums: Sums, bands: Sequence[Band]) -> dict[str, Any]:
    parts = Decomposition.of(sums["split"])
    loss = aggregate_loss(parts.leakage.rows if parts.leakage else 0.0, parts.total.rows, parts.unexplained.rows)
    ratios = {
        name: Jackknife(sums[name][:, 0] / sums[name][:, 1]).estimate() if name in sums else None
        for name in ("two_point_ratio", "aperture_flux")
    }
    return vars(Outcome.of(sums, bands)) | ratios | {"loss": Jackknife(loss).estimate()}


def _by_block(world: World, corrected: Array, bands: Sequence[Band]) -> Sums:
    """One world's sums, with its spatial blocks standing in for mocks."""
    footprint = world.survey.footprint
    blocks = footprint.geometry.blocks(JACKKNIFE_BLOCKS)
    maps = np.array([footprint.span.centre(each) for each in (world.signal, world.noise, corrected)])
    kept = [True, *(blocks != block for block in np.unique(blocks))]
    power = np.array([band_power(footprint, bands, maps * each) for each in kept])
    sums = {"split": leave_one_out(block_grams(world, corrected, blocks)), "power": power}
    if isinstance(footprint.geometry, Flat):
        pairs = [pair_products(replace(world, signal=maps[0] * each), maps[2] * each) for each in kept]
        sums["two_point_ratio"] = np.array(pairs)
    return sums
