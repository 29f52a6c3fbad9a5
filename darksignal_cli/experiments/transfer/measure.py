"""Measuring what a method does to the spectra and correlation function of mocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import Runner, one_thread
from darksignal_cli.experiments.transfer.bins import MockBin
from darksignal_cli.experiments.transfer.collection import Collection, OneField, Sky, Sources
from darksignal_cli.experiments.transfer.result import Measurements, TransferFunction
from darksignal_cli.experiments.transfer.selection import chosen_bands
from darksignal_cli.experiments.transfer.tables import Tables
from darksignal_cli.experiments.transfer.trials import DEFAULT_MOCKS, MIN_MOCKS, MockPlan, Powers
from darksignal_cli.geometry.bands import Band, cross_power, merged_bands
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.survey_setup import DEFAULT_METHOD, check_mocks
from darksignal_cli.io.tracer import Tracer
from darksignal_cli.methods.method import MethodLike, as_method
from darksignal_cli.mocks.matched_recipe import Assumptions
from darksignal_cli.mocks.recipe import MockRecipe
from darksignal_cli.statistics.band_powers import BandPowers
from darksignal_cli.statistics.jackknife import Sums
from darksignal_cli.statistics.protocol import PairedMocks
from darksignal_cli.statistics.separation import Separations
from darksignal_cli.theory.angular import Theory

# The bias is measured again with twice the power, and with power steeper by this exponent at the same variance.
STEEPER = 0.5
VARIANT_SHARE = 4

Trial = tuple[Powers, list[Sums]]


@dataclass(frozen=True, eq=False)
class _Plan:
    mocks: MockPlan
    scales: Sequence[Band]
    rings: Sequence[Separations]


def transfer(
    source: Sources = None,
    method: MethodLike = DEFAULT_METHOD,
    *,
    mocks: int = DEFAULT_MOCKS,
    edges: Sequence[int] | None = None,
    own_mocks: Sequence[Survey | Mapping[str, Survey]] = (),
    tracer: Tracer | None = None,
    theory: Theory | None = None,
    assume: Assumptions | None = None,
    seed: int = 0,
    runner: Runner | None = None,
) -> TransferFunction:
    """A method's transfer, added power and bias, on mocks of the source or on the user's uncontaminated ones.

    The source may have regions, or be the bins of `load_bins`; each of `own_mocks` then holds a survey for each bin.
    With data, the mocks have the selection that the method fits to them, so the bias is the method's own.
    """
    method, mocks = as_method(method), len(own_mocks) or mocks
    check_mocks(mocks)
    if mocks < MIN_MOCKS:
        raise InputError(f"A transfer function needs at least {MIN_MOCKS} mocks, not {mocks}.")
    if own_mocks and tracer:
        raise InputError("Your mocks have no map of the tracer, so `own_mocks` takes no `tracer`.")
    if assume and assume.amplitude is not None and assume.contamination in (None, "none"):
        raise InputError("`amplitude` is the size of a `contamination`, and none is named.")
    collection = Collection.of(source, assume, seed, tracer=tracer, theory=theory)
    geometry, bins, setup = collection.geometry, collection.bins, collection.bins[0].whole
    spectra = collection.statistic(chosen_bands(geometry, edges))
    own = [_on_footprints(collection, mock) for mock in own_mocks]
    responses: list[Array] = [np.zeros(len(each.footprint)) for each in bins]
    data = None
    with one_thread():
        if collection.has_data:
            responses = [each.fit(method, each.surveys) for each in bins]
            corrected = [each.apply(each.surveys, fit) for each, fit in zip(bins, responses, strict=True)]
            data = Powers.of_data(collection, spectra, [corrected])
        skies = [] if own else [collection.sky(), *_other_skies(collection)]
    drawn_afresh = bool(setup.assumed.contamination or not setup.inputs)
    plan = _Plan(
        MockPlan(collection, method, None if drawn_afresh else responses, skies, spectra),
        merged_bands(geometry, range(geometry.min_scale, geometry.max_scale + 2), 1e-9),
        [Separations.of(each.footprint) for each in bins],
    )
    pool = (runner or Runner()).share(plan, method.name)
    if own:
        trials = pool.map(_own_trial, list(enumerate(own)), "Your mocks")
    else:
        trials = pool.map(_trial, range(mocks), "Mocks")
    made = Measurements(collection, spectra, Powers.stacked([powers for powers, _ in trials]), data)
    shifts, few = [], max(mocks // VARIANT_SHARE, MIN_MOCKS)
    for sky in range(1, len(skies)):
        varied = pool.map(_varied_trial, [(sky, index) for index in range(few)], "Mocks with another spectrum")
        shifts.append(PairedMocks.of(varied).bias - PairedMocks.of(list(made.mocks.total[:few, :2])).bias)

    # The user answers for their own mocks.
    withheld = None if own else collection.mismatch(spectra.bands)
    tables = Tables(made, [sums for _, sums in trials], shifts, withheld is not None)
    return TransferFunction(
        *collection.record(method=method.describe(), mocks=mocks, edges=edges, own_mocks=bool(own)),
        method.label,
        mocks,
        setup.contamination if drawn_afresh else "none" if data is None else "the method's own fit",
        None if own else setup.recipe.summary(),
        tuple(tables.bands()),
        tuple(tables.separations(plan.rings)),
        tuple(tables.scales(plan.scales)),
        tuple(tables.cross()),
        withheld,
        made,
    )


def _other_skies(collection: Collection) -> list[Sky]:
    """With twice the galaxies' power, and with steeper power, at the same correlations between the fields."""
    by_bin = [_variants(each.whole.recipe) for each in collection.bins]
    if len(collection.footprints) == 1:
        return [OneField(recipe.draw_signal) for recipe in by_bin[0]]
    spectra, skies = collection.terms[0], []
    for recipes in zip(*by_bin, strict=True):
        ratios = np.ones(spectra.shape[1:])
        for i, recipe in enumerate(recipes):
            ratios[i] = recipe.spectrum.at(collection.geometry.scales) / np.maximum(spectra[i, i], 1e-300)
        skies.append(collection.sky(spectra * np.sqrt(ratios * ratios[:, None])))
    return skies


def _variants(recipe: MockRecipe) -> list[MockRecipe]:
    geometry, spectrum = recipe.footprint.geometry, recipe.spectrum
    tilted = replace(spectrum, power=spectrum.power * (spectrum.scales + geometry.turnover) ** -STEEPER)
    return [recipe.with_spectrum(each) for each in (spectrum.scaled(2), tilted.with_sd(geometry, recipe.signal_sd))]


def _trial(plan: _Plan, index: int) -> Trial:
    return _measure(plan, *plan.mocks.observe(0, index), index)


def _own_trial(plan: _Plan, item: tuple[int, list[Array]]) -> Trial:
    (index, maps), bins = item, plan.mocks.collection.bins
    return _measure(
        plan, [each.contaminate(maps[i], plan.mocks.response(i, index)) for i, each in enumerate(bins)], [], index
    )


def _varied_trial(plan: _Plan, item: tuple[int, int]) -> Array:
    mocks, tracer = plan.mocks.observe(*item)
    corrected = [plan.mocks.correct(field, mock, item[1]) for field, mock in enumerate(mocks)]
    return Powers.of(plan.mocks.spectra, [[mock.clean for mock in mocks], corrected], tracer).total


def _measure(plan: _Plan, mocks: Sequence[MockBin], tracer: Sequence[Array], index: int) -> Trial:
    """Every statistic shares one transform of each map."""
    spectra, modes, shot_noise, sums = plan.mocks.spectra, [], [], []
    for field, mock in enumerate(mocks):
        versions = plan.mocks.versions(field, mock, plan.mocks.correct(field, mock, index))
        clean, corrected, linear, signal = spectra.modes(field, [*(each.values for each in versions), mock.signal])
        modes.append([clean, corrected, linear])
        shot_noise.append([spectra.white_power(field, each.shot_noise) for each in versions])
        by_scale = BandPowers(spectra.footprints[field], plan.scales)
        one: Sums = {
            "power": cross_power(spectra.geometry, spectra.bands, np.array([signal, clean - signal, corrected])),
            "by_scale": by_scale.from_modes(np.array([clean, corrected])),
            "w": np.array([plan.rings[field].correlation(each) for each in (clean, corrected)]),
        }
        sums.append(one)
    shared = list(spectra.modes(spectra.bins, tracer)) if tracer else []
    vectors = [spectra.from_modes([*version, *shared]) for version in zip(*modes, strict=True)]
    return Powers(np.array(vectors), np.transpose(shot_noise)), sums


def _on_footprints(collection: Collection, mock: Survey | Mapping[str, Survey]) -> list[Array]:
    surveys = list(mock.values()) if isinstance(mock, Mapping) else [mock]
    if len(surveys) != len(collection.bins):
        raise InputError(f"Each of your mocks needs a map for each of the {len(collection.bins)} bins.")
    return [_on_footprint(each.footprint, survey) for each, survey in zip(collection.bins, surveys, strict=True)]


def _on_footprint(footprint: Footprint, mock: Survey) -> Array:
    """A mock's contrast on the data's pixels."""
    geometry = footprint.geometry
    rows = np.flatnonzero(np.isin(mock.geometry.pixels, geometry.pixels))
    if mock.geometry.pixel_area != geometry.pixel_area or len(rows) != len(geometry.pixels):
        raise InputError("Each of your mocks must cover the data's footprint, at the same resolution.")
    values = mock.values[rows]
    return (1 + values) / np.average(1 + values, weights=footprint.coverage) - 1 if mock.multiplicative else values
