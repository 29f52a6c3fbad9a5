"""The gates that `lmin=1` adds: what a method, or fixed weights, does to the dipole."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from scipy.special import ndtri

from darksignal_cli.core.corrector import apply_prediction
from darksignal_cli.core.results import HIDDEN, Estimate, Verdict
from darksignal_cli.core.seeds import child_seed, stream
from darksignal_cli.core.survey import World
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.geometry.bands import Band
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.band_verdicts import BandVerdict
from darksignal_cli.grading.controls.figures import FORCED_LOSS
from darksignal_cli.grading.controls.sequential import FIRST_LOOK, TOTAL_ERROR, is_broken, looks
from darksignal_cli.grading.gates import Gate, GateResult, gate_verdict
from darksignal_cli.grading.options import GradingOptions
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.methods.method import Method
from darksignal_cli.mocks.planted import modulated
from darksignal_cli.statistics.dipole import Dipole
from darksignal_cli.statistics.jackknife import Jackknife, leave_one_out

if TYPE_CHECKING:
    from darksignal_cli.grading.controls.verdict import Graded

AnyGraded = TypeVar("AnyGraded", bound="Graded")

BAND = Band(1, 2, 3.0, "ℓ = 1")
PLANTED, WEIGHTS = "a planted dipole", "the weights"
# Each mock costs four fits, so the response gets this share of the mocks that a control may draw.
MOCK_SHARE = 4
# These make 64 fits, which show a failure that strikes one fit in 20 with 95% probability.
MOCKS_TO_PASS = 16
CHANCE_MOCKS = 32


def with_method_dipole(result: AnyGraded, setup: SurveySetup, method: Method, options: GradingOptions) -> AnyGraded:
    """`result`, with the dipole's response gated as a band's transfer is, in whichever direction is worst."""
    if not _is_asked_for(setup, options):
        return result
    dipole, limits = Dipole(setup.footprint), options.limits
    linear = _symmetric(dipole, dipole.linear_response())
    pool, schedule = options.runner.share((setup.prepared(), method), method.name), list(looks(_most_mocks(options)))
    error = TOTAL_ERROR / len(schedule)
    responses: list[Array] = []
    for count in schedule:
        responses += pool.map(_response, range(len(responses), count), f"The dipole, to {count} mocks")
        kept = _symmetric(dipole, leave_one_out(responses))
        shares = np.linalg.eigvalsh(kept)
        figures = [
            (
                "deficit",
                "the share lost beyond linear regression",
                np.linalg.eigvalsh(linear - kept)[:, -1],
                limits.max_transfer_deficit,
            ),
            ("transfer", "the share kept", shares[:, -1], limits.max_transfer),
        ]
        if not options.debiased:
            # A method that fits the dipole alongside the templates escapes this loss.
            forced = np.minimum(1 - shares[:, 0], 1 - np.linalg.eigvalsh(linear)[0])
            figures.append((FORCED_LOSS, "the share that the templates take", forced, limits.max_forced_loss))
        gates = [
            Gate(PLANTED, words, Jackknife(rows), "max", limit, BAND, id=f"dipole.{name}").decide(
                error, error / (len(figures) * options.tests)
            )
            for name, words, rows, limit in figures
        ]
        if any(map(is_broken, gates)) or (
            count >= min(MOCKS_TO_PASS, schedule[-1]) and all(g.verdict is not Verdict.INCONCLUSIVE for g in gates)
        ):
            break
    return _with_gates(result, gates, f"{method.label} with {PLANTED}, on {len(responses)} mocks")


def with_weights_dipole(
    result: AnyGraded, setup: SurveySetup, weights: Array, options: GradingOptions, declared: bool
) -> AnyGraded:
    """`result`, with what fixed weights did to the dipole. `declared` says that they are a least-squares fit."""
    if not _is_asked_for(setup, options):
        return result
    with one_thread():
        gates = _weight_gates(setup, weights, options, declared)
    if any(gate.control == PLANTED for gate in result.gates):
        # The controls measured the response itself, which settles what one sky could not.
        gates = [gate for gate in gates if is_broken(gate)]
    if setup.blind and setup.survey is not None:
        gates = [replace(gate, estimate=HIDDEN) for gate in gates]
    return _with_gates(result, gates, "What the weights do to the dipole")


def _weight_gates(setup: SurveySetup, weights: Array, options: GradingOptions, declared: bool) -> list[GateResult]:
    """The weighted dipole D_w, against the dipoles D_k of the data under each selection that they allow.

    Those have lost (1 − R)·D to linear regression, and sound weights may lose any share of that. What is left of
    D_w − D̄ is r. It erases a share −r·D̄/|D̄|² of the dipole, and adds a power |r|²/|D̄|². Without data, r is the
    dipole of the weights themselves, and |r|/|D| bounds the share.
    """
    footprint, limits, dipole = setup.footprint, options.limits, Dipole(setup.footprint)
    skies = [world.signal + world.noise for world in (_world(setup, index) for index in range(CHANCE_MOCKS))]
    usual = np.mean([np.sum(dipole([sky]) ** 2) for sky in skies])
    chance = np.array([dipole([footprint.span.project(sky)]) for sky in skies])
    response = dipole.linear_response()
    forced = 1 - np.linalg.eigvalsh(_symmetric(dipole, response))[0]

    def gate(name: str, words: str, estimate: Estimate, limit: float, failed: bool = False) -> GateResult:
        verdict = gate_verdict(failed, estimate.high <= limit)
        return GateResult(WEIGHTS, words, BAND, estimate, "max", limit, verdict, id=f"dipole.{name}")

    if setup.survey is None:
        selection = 1 / weights - declared * footprint.span.project(1 / weights)
        bound, forced = float(np.linalg.norm(dipole([selection])) / np.sqrt(usual)), forced * declared
        gates = [
            gate("bound", "the most that can be erased", Estimate(bound, bound, bound), limits.max_transfer_deficit)
        ]
    else:
        survey = setup.clean_survey
        draws = np.array([dipole([apply_prediction(survey, each).corrected]) for each in setup.selections])
        centre = draws.mean(axis=0)
        lost = dipole.inverse_response(lambda values: values - footprint.span.project(values)) @ centre - centre
        shift = dipole([(1 + survey.values) * weights]) - centre
        spared = float(np.clip(shift @ lost / (lost @ lost + 1e-300), 0, 1))
        shift, size, forced = shift - spared * lost, np.sqrt(max(centre @ centre, usual)), forced * (1 - spared)
        gates = []
        for name, words, direction, limit in (
            ("erased", "the share erased", -centre, limits.max_unproved_deficit),
            ("shift", "the shift over the dipole's size", shift, np.sqrt(limits.max_unproved_added_power)),
        ):
            along = direction / (np.linalg.norm(direction) * size + 1e-300)
            value, spread = float(shift @ along), float(np.std(draws @ along, ddof=1))
            margin = float(ndtri(0.975)) * spread
            least = value + ndtri(TOTAL_ERROR / (2 * options.tests)) * np.hypot(spread, np.std(chance @ along))
            gates.append(
                gate(name, words, Estimate(value, value - margin, value + margin), float(limit), least > limit)
            )
    if not options.debiased:
        loss = Estimate(*[float(forced)] * 3)
        gates.append(gate(FORCED_LOSS, "the share that the templates take", loss, limits.max_forced_loss))
    return gates


def _with_gates(result: AnyGraded, gates: Sequence[GateResult], tested: str) -> AnyGraded:
    every = (*result.gates, *gates)
    unsettled = [gate for gate in every if gate.band == BAND and gate.verdict is not Verdict.PASS]
    own, verdict, reason = Verdict.INCONCLUSIVE, result.verdict, result.reason
    if broken := list(filter(is_broken, unsettled)):
        own = Verdict.FAIL
        if verdict is not Verdict.FAIL:
            verdict, reason = own, f"the dipole is not kept; {broken[0].sentence()}."
    elif unsettled and verdict is Verdict.PASS:
        remedy = "; use `keep_modes=dipole`, or pass `debiased` if your analysis corrects for it"
        remedy *= unsettled[-1].measure == FORCED_LOSS
        verdict, reason = own, f"the dipole is undecided; {unsettled[-1].sentence()}{remedy}."
    # Whatever keeps every other band from passing, such as mocks unlike the data, holds for the dipole too.
    elif not unsettled and any(band.verdict is Verdict.PASS for band in result.bands):
        own = Verdict.PASS
    bands = (BandVerdict(BAND, own), *result.bands)
    return replace(result, verdict=verdict, reason=reason, gates=every, tested=(*result.tested, tested), bands=bands)


def _is_asked_for(setup: SurveySetup, options: GradingOptions) -> bool:
    """On a flat grid, k = 1 is an ordinary band."""
    return options.lmin == 1 < setup.footprint.geometry.min_scale


def _most_mocks(options: GradingOptions) -> int:
    return max(options.mocks // MOCK_SHARE, FIRST_LOOK)


def _world(setup: SurveySetup, index: int) -> World:
    rng = stream(setup.seed, "dipole", index)
    return setup.recipe.observe(setup.recipe.draw_signal(rng), setup.fitted_response, rng)


def _response(shared: tuple[SurveySetup, Method], index: int) -> Array:
    setup, method = shared
    dipole, survey, seed = Dipole(setup.footprint), _world(setup, index).survey, child_seed(setup.seed, "dipole", index)
    steps = dipole.steps(index)
    moved = [method.correct(modulated(survey, dipole.pattern(step)), seed).corrected for step in steps]
    return dipole.response(method.correct(survey, seed).corrected, moved, steps)


def _symmetric(dipole: Dipole, response: Array) -> Array:
    """In a basis of dipoles that is orthonormal on the footprint, where its eigenvalues bound the share kept of any."""
    rotated = np.linalg.inv(dipole.span.rotation) @ response @ dipole.span.rotation
    return (rotated + rotated.mT) / 2
