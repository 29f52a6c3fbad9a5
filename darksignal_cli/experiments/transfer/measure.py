"""Measuring what a method does to the spectrum and correlation function of mocks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from darksignal_cli.core.corrector import SELECTION_FLOOR
from darksignal_cli.core.seeds import child_seed, stream
from darksignal_cli.core.survey import Survey, World
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import Runner, one_thread
from darksignal_cli.experiments.transfer.result import BandBias, RingBias, ScaleBias, TransferFunction
from darksignal_cli.geometry.bands import Band, band_means, cross_power, log_bands, merged_bands, weighted_modes
from darksignal_cli.geometry.base import Array, Geometry
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.grading.survey_setup import DEFAULT_METHOD, Source, SurveySetup, check_mocks
from darksignal_cli.methods.method import Method, MethodLike, as_method
from darksignal_cli.mocks.matched_recipe import Assumptions
from darksignal_cli.mocks.recipe import MockRecipe
from darksignal_cli.statistics.band_response import BandResponse
from darksignal_cli.statistics.jackknife import Jackknife, Sums, leave_one_out, pooled
from darksignal_cli.statistics.separation import Separations

MIN_MOCKS = 8
# The bias is measured again with twice the power, and with power steeper by this exponent at the same variance.
STEEPER = 0.5
VARIANT_SHARE = 4


@dataclass(frozen=True, eq=False)
class _Plan:
    setup: SurveySetup
    method: Method
    response: Array | None
    """The selection that every mock shares. None draws the setup's own."""
    skies: Sequence[MockRecipe]
    bands: Sequence[Band]
    scales: Sequence[Band]
    rings: Separations


def transfer(
    source: Source = None,
    method: MethodLike = DEFAULT_METHOD,
    *,
    mocks: int = 200,
    edges: Sequence[int] | None = None,
    own_mocks: Sequence[Survey] = (),
    assume: Assumptions | None = None,
    seed: int = 0,
    runner: Runner | None = None,
) -> TransferFunction:
    """A method's transfer, added power and bias, on mocks of the source or on the user's uncontaminated ones.

    With data, the mocks have the selection that the method fits to them, so the bias is the method's own.
    """
    setup, method = SurveySetup.of(source, assume, seed), as_method(method)
    mocks = len(own_mocks) or mocks
    check_mocks(mocks)
    if mocks < MIN_MOCKS:
        raise InputError(f"A transfer function needs at least {MIN_MOCKS} mocks, not {mocks}.")
    geometry, measured = setup.footprint.geometry, None
    bands = log_bands(geometry) if edges is None else _users_bands(geometry, edges)
    response: Array | None = None if setup.assumed.contamination or not setup.inputs else np.zeros(len(setup.footprint))
    if setup.survey is not None:
        with one_thread():
            fit = method.correct(setup.observation(), seed)
        measured = weighted_modes(geometry, setup.footprint.coverage, [fit.corrected])[0]
        response = None if response is None else fit.prediction
    skies = [setup.recipe] if own_mocks else [setup.recipe, *_variants(setup)]
    scales = merged_bands(geometry, range(geometry.min_scale, geometry.max_scale + 2), 1e-9)
    plan = _Plan(setup.prepared(), method, response, skies, bands, scales, Separations.of(setup.footprint))
    pool = (runner or Runner()).share(plan, method.name)

    changes: list[Jackknife] = []
    if own_mocks:
        trials = pool.map(_own_trial, list(enumerate(_on_footprint(setup, mock) for mock in own_mocks)), "Your mocks")
    else:
        trials = pool.map(_trial, [(0, index) for index in range(mocks)], "Mocks")
        for variant in range(1, len(skies)):
            items = [(variant, index) for index in range(max(mocks // VARIANT_SHARE, MIN_MOCKS))]
            varied = pool.map(_trial, items, "Mocks with another spectrum")
            changes.append(
                Jackknife(leave_one_out([a["bias"] - b["bias"] for a, b in zip(varied, trials, strict=False)]))
            )

    sums = pooled(trials)
    units = np.degrees(1.0) if isinstance(geometry, Sphere) else 1.0
    ring_bias, ring_error = Jackknife(sums["w_bias"]), np.std([trial["w"] for trial in trials], axis=0, ddof=1)
    rings = zip(
        plan.rings.low * units,
        plan.rings.high * units,
        ring_bias.value,
        ring_bias.error,
        ring_error,
        ring_bias.value / ring_error,
        strict=True,
    )
    scale_bias = Jackknife(sums["scale_bias"])
    return TransferFunction(
        *setup.record(method=method.describe(), mocks=mocks, edges=edges, own_mocks=bool(own_mocks)),
        method.label,
        mocks,
        setup.contamination if response is None else "none" if measured is None else "the method's own fit",
        None if own_mocks else setup.recipe.summary(),
        _band_rows(plan, trials, sums, changes, measured),
        tuple(RingBias(*row) for row in rings),
        tuple(map(ScaleBias, (band.low for band in scales), scale_bias.value, scale_bias.error)),
    )


def _band_rows(
    plan: _Plan, trials: Sequence[Sums], sums: Sums, changes: Sequence[Jackknife], measured: Array | None
) -> tuple[BandBias, ...]:
    power, bias = sums["power"], Jackknife(sums["bias"])
    response, signal = BandResponse.of(power), power[..., 0, 0]
    added = Jackknife(response.added_power.rows * signal)
    sigma = np.std([trial["power"][:, :2, :2].sum(axis=(1, 2)) for trial in trials], axis=0, ddof=1)
    unknown = np.full(len(plan.bands), np.nan)
    observed = unknown if measured is None else band_means(plan.setup.footprint.geometry, plan.bands, measured**2)
    columns = [[band.low for band in plan.bands], [band.high - 1 for band in plan.bands], signal[0]]
    columns += [each for figure in (response.transfer, added, bias) for each in (figure.value, figure.error)]
    columns += [sigma, bias.value / sigma]
    columns += [each for change in changes for each in (change.value, change.error)] or [unknown] * 4
    return tuple(BandBias(*row) for row in zip(*columns, observed, observed - bias.value, strict=True))


def _variants(setup: SurveySetup) -> list[MockRecipe]:
    recipe, geometry = setup.recipe, setup.footprint.geometry
    tilted = replace(
        recipe.spectrum, power=recipe.spectrum.power * (recipe.spectrum.scales + geometry.turnover) ** -STEEPER
    )
    return [
        recipe.with_spectrum(each) for each in (recipe.spectrum.scaled(2), tilted.with_sd(geometry, recipe.signal_sd))
    ]


def _trial(plan: _Plan, item: tuple[int, int]) -> Sums:
    (variant, index), rng = item, stream(plan.setup.seed, "transfer", item[1])
    recipe = plan.skies[variant]
    return _sums(plan, recipe.observe(recipe.draw_signal(rng), _response(plan, index), rng), index)


def _own_trial(plan: _Plan, item: tuple[int, Array]) -> Sums:
    """A user's mock does not hold its signal and noise apart, so the whole of it counts as signal."""
    (index, clean), recipe = item, plan.setup.recipe
    response = _response(plan, index)
    selection = np.maximum(1 + response, SELECTION_FLOOR) if recipe.multiplicative else None
    values = clean + response if selection is None else (1 + clean) * selection - 1
    survey = Survey(recipe.footprint, values, recipe.multiplicative, 1 / recipe.noise if recipe.poisson else None)
    return _sums(plan, World(survey, clean, values - clean, np.zeros_like(clean), selection), index)


def _response(plan: _Plan, index: int) -> Array:
    response = plan.setup.response(index) if plan.response is None else plan.response
    return np.zeros(len(plan.setup.footprint)) if response is None else response


def _sums(plan: _Plan, world: World, index: int) -> Sums:
    geometry = world.survey.geometry
    corrected = plan.method.correct(world, child_seed(plan.setup.seed, index)).corrected
    modes = weighted_modes(geometry, world.survey.coverage, [world.signal, world.noise, corrected])
    clean = modes[0] + modes[1]
    change, correlation = modes[2] ** 2 - clean**2, plan.rings.correlation(clean)
    return {
        "power": cross_power(geometry, plan.bands, modes),
        "bias": band_means(geometry, plan.bands, change),
        "scale_bias": band_means(geometry, plan.scales, change),
        "w": correlation,
        "w_bias": plan.rings.correlation(modes[2]) - correlation,
    }


def _users_bands(geometry: Geometry, edges: Sequence[int]) -> Sequence[Band]:
    if len(edges) < 2 or min(np.diff(edges)) < 1 or edges[0] < geometry.min_scale or edges[-1] > geometry.max_scale + 1:
        raise InputError(
            f"`edges` takes ascending whole numbers from {geometry.min_scale} to {geometry.max_scale + 1}."
        )
    return merged_bands(geometry, list(edges), 0)


def _on_footprint(setup: SurveySetup, mock: Survey) -> Array:
    """A mock's contrast on the data's pixels."""
    geometry = setup.footprint.geometry
    rows = np.flatnonzero(np.isin(mock.geometry.pixels, geometry.pixels))
    if mock.geometry.pixel_area != geometry.pixel_area or len(rows) != len(geometry.pixels):
        raise InputError("Each of your mocks must cover the data's footprint, at the same resolution.")
    values = mock.values[rows]
    return (
        (1 + values) / np.average(1 + values, weights=setup.footprint.coverage) - 1 if mock.multiplicative else values
    )
