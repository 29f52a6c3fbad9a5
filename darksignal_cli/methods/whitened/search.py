"""The search for a response, on a map's sample of points."""

from collections.abc import Callable, Set
from dataclasses import replace

from darksignal_cli.methods.whitened.estimate import Data, Estimate, Problem, Weighted, refitted
from darksignal_cli.methods.whitened.general import Rival, averaged, rivals_to, worth_trying
from darksignal_cli.methods.whitened.rounds import choose_smoothing, choose_terms, hiding_terms, with_index
from darksignal_cli.methods.whitened.sample import Sample
from darksignal_cli.methods.whitened.steepening import CONFIRMED_SIGMAS, GENTLE_BEND, SUSPECTED_SIGMAS, steepening

MAX_ROUNDS, ROUNDS_WITH_A_GENERAL_TERM = 8, 2
# Hidden terms are sought in this many first rounds.
SEEKING_ROUNDS = 3

Observe = Callable[[Estimate], Data]
"""The data on the sample's points, which on a large map depend on the estimate so far."""


def search(sample: Sample, observe: Observe, start: Estimate, evidence: float) -> tuple[Estimate, Problem]:
    """Settle the terms and the smoothing, let the general terms compete, and check that no template holds signal."""

    def plainly(steeper: Set[int]) -> tuple[Estimate, Problem]:
        return settle(sample, observe, replace(start, steepening=tuple(sorted(steeper))), evidence)

    estimate, problem = settle(sample, observe, start, evidence, untried=set(sample.suspects.blends))
    steeper = steepening(problem, estimate, SUSPECTED_SIGMAS) if estimate.smoothed.blends else set()
    if worth_trying(estimate):
        rivals = []
        for rival in rivals_to(problem, estimate, evidence):
            is_gentle = steeper and rival.estimate.bends.polynomial and rival.log_evidence < GENTLE_BEND
            if is_gentle and (still := steeper & steepening(problem, rival.estimate, SUSPECTED_SIGMAS)):
                return plainly(still)
            rivals.append(rival)
        estimate, problem = compete(problem, observe, rivals, evidence)
    if steeper and (steeper := steeper & steepening(problem, estimate, CONFIRMED_SIGMAS)):
        return plainly(steeper)
    return estimate, problem


def compete(problem: Problem, observe: Observe, rivals: list[Rival], evidence: float) -> tuple[Estimate, Problem]:
    """Settle the rival with the most evidence, and average it with those that fit about as well."""
    ranked = sorted(rivals, key=lambda rival: -rival.log_evidence)
    best, *others = (rival.estimate for rival in ranked)
    if best is not rivals[0].estimate:
        best, problem = settle(problem.sample, observe, refitted(problem, best), evidence)
    return (refitted(problem, averaged(problem, best, others)) if others else best), problem


def settle(
    sample: Sample, observe: Observe, estimate: Estimate, evidence: float, untried: Set[int] = frozenset()
) -> tuple[Estimate, Problem]:
    """Rounds of: fit the covariance to the residual, choose terms, refit the slopes, and choose the smoothing.

    Noise in the `untried` templates may hide terms, so those are sought in their smoothed forms too.
    """
    suspects = sample.suspects.blends
    for rounds_left in reversed(range(ROUNDS_WITH_A_GENERAL_TERM if estimate.bends.general else MAX_ROUNDS)):
        problem, previous = Problem.of(sample, Weighted.of(observe(estimate), estimate.fitted), estimate), estimate
        if len(estimate.smoothed.direction) not in estimate.smoothed.axes:
            estimate = with_index(problem, estimate)
        estimate, design, scores = choose_terms(problem, estimate, evidence)
        estimate = refitted(problem, estimate)
        smoothed = estimate.smoothed
        if rounds_left and not estimate.steepening:
            estimate = choose_smoothing(problem, estimate, design, evidence)
            untried = untried - set(estimate.smoothed.blends)
        if (
            rounds_left >= MAX_ROUNDS - SEEKING_ROUNDS
            and untried
            and (hiding := hiding_terms(problem, estimate, scores, untried, evidence))
        ):
            blends = {**estimate.smoothed.blends, **{number: suspects[number] for number in hiding}}
            estimate, untried = replace(estimate, smoothed=estimate.smoothed.with_blends(blends)), untried - hiding
        grew = any(term not in previous.variances for term in estimate.variances)
        if estimate.smoothed is not smoothed:
            estimate = refitted(problem, estimate)
        elif not grew and not problem.outliers_moved(previous.fitted, estimate.fitted):
            break
    return estimate, problem
