"""The split decomposition and the transfer by scale, where the truth is known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from darksignal_cli.core.results import Estimate, Result
from darksignal_cli.core.seeds import child_seed
from darksignal_cli.core.survey import World
from darksignal_cli.errors import InputError
from darksignal_cli.experiments.runner import Runner, one_thread
from darksignal_cli.experiments.scene import Scene, Source, check_mocks
from darksignal_cli.geometry.bands import Band, log_bands
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.method import Method, MethodLike, as_method
from darksignal_cli.metrics.band_response import BandResponse, BandResult, band_power
from darksignal_cli.metrics.decomposition import Decomposition, Transfer, block_grams, estimate, split_gram
from darksignal_cli.metrics.jackknife import Sums, leave_one_out, pooled
from darksignal_cli.simulation.matched_sky import Assumptions
from darksignal_cli.simulation.sky import SkySummary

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


def measure(world: World, corrected: Array, bands: Sequence[Band]) -> dict[str, Array]:
    """The sums over one world from which an `Outcome` follows."""
    power = band_power(world.survey.footprint, bands, [world.signal, world.noise, corrected])
    return {"split": split_gram(world, corrected), "power": power}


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
    scene = Scene.of(source, assume, seed)
    bands = log_bands(scene.footprint.geometry)
    stored, corrected = (scene.inputs.world, scene.inputs.corrected) if scene.inputs else (None, None)
    if corrected is not None:
        if stored is None or method is not None:
            raise InputError("--corrected needs the WORLD file that `simulate` wrote, and takes no --method.")
        outcome = Outcome.of(_by_block(stored, corrected, bands), bands)
        return Decomposed(
            *scene.record(), **vars(outcome), method="the map given", contamination="stored", mocks=0, sky=None
        )

    method = as_method(method or "linear")
    if stored:
        with one_thread():
            sums = _by_block(stored, method.correct(stored, seed).corrected, bands)
    else:
        pool = scene.runner_for(method, mocks, runner).share((scene.prepared(), method, bands), method.name)
        sums = pooled(pool.map(_trial, range(mocks), "Decomposing"))
    return Decomposed(
        *scene.record(method=method.describe(), mocks=mocks),
        **vars(Outcome.of(sums, bands)),
        method=method.label,
        contamination="stored" if stored else scene.contamination,
        mocks=0 if stored else mocks,
        sky=None if stored else scene.sky.summary(),
    )


def _trial(shared: tuple[Scene, Method, Sequence[Band]], index: int) -> Sums:
    scene, method, bands = shared
    world = scene.world(index)
    return measure(world, method.correct(world, child_seed(scene.seed, index)).corrected, bands)


def _by_block(world: World, corrected: Array, bands: Sequence[Band]) -> Sums:
    """One world's sums, with its spatial blocks standing in for mocks."""
    footprint = world.survey.footprint
    blocks = footprint.geometry.blocks(JACKKNIFE_BLOCKS)
    maps = np.array([footprint.span.centre(each) for each in (world.signal, world.noise, corrected)])
    kept = [True, *(blocks != block for block in np.unique(blocks))]
    power = np.array([band_power(footprint, bands, maps * each) for each in kept])
    return {"split": leave_one_out(block_grams(world, corrected, blocks)), "power": power}
