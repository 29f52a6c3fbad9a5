"""PASS, FAIL or INCONCLUSIVE, from scores and their 95% intervals."""

from collections.abc import Iterable, Sequence
from typing import Literal

from darksignal_cli import Estimate, Verdict
from darksignal_cli.plugin import GateResult
from darksignal_tau.scores import Scores
from darksignal_tau.settings import Limits

# Shuffled labels agree with the true ones by chance, at 1/√n, so a blind network's ratio scatters about 1.
MIN_SHUFFLED_ERROR_RATIO = 0.8


def gate(
    name: str, control: str, quantity: str, estimate: Estimate, side: Literal["min", "max"], limit: float
) -> GateResult:
    """Decided only where the whole interval lies on one side of the limit."""
    above, below = estimate.low >= limit, estimate.high <= limit
    passed, failed = (above, below) if side == "min" else (below, above)
    verdict = Verdict.PASS if passed else Verdict.FAIL if failed else Verdict.INCONCLUSIVE
    return GateResult(control, quantity, None, estimate, side, limit, verdict, id=f"tau.{name}")


def grade(control: str, scores: Scores, limits: Limits) -> tuple[GateResult, ...]:
    return (
        gate("bias", control, "the size of the bias", _distance(scores.bias, 0), "max", limits.max_bias),
        gate(
            "slope", control, "the slope's distance from 1", _distance(scores.slope, 1), "max", limits.max_slope_error
        ),
        gate("scatter", control, "the scatter", scores.scatter, "max", limits.max_scatter),
        gate("coverage", control, "the coverage of 90% intervals", scores.coverage_90, "min", limits.min_coverage),
    )


def grade_shuffled(control: str, scores: Scores) -> tuple[GateResult, ...]:
    quantity = "the error over the spread of τ"
    return (gate("shuffled", control, quantity, scores.error_ratio, "min", MIN_SHUFFLED_ERROR_RATIO),)


def worst(gates: Iterable[GateResult]) -> Verdict:
    return max((each.verdict for each in gates), key=[Verdict.PASS, Verdict.INCONCLUSIVE, Verdict.FAIL].index)


def reason(gates: Sequence[GateResult]) -> str:
    verdict, conditions = worst(gates), {each.control for each in gates}
    several = len(conditions) > 1
    if verdict is Verdict.PASS:
        return f"Bias, slope, scatter and coverage are within their limits{' in every test' * several}."
    culprits = [each for each in gates if each.verdict is verdict]
    state = "fails" if verdict is Verdict.FAIL else "is unproven in"
    share = f"{len({each.control for each in culprits})} of {len(conditions)} tests" if several else "its test"
    return f"The estimator {state} {share}: {sentence(culprits[0])}."


def sentence(result: GateResult) -> str:
    value, low, high = result.estimate.value, result.estimate.low, result.estimate.high
    figure = f"{value:.3g} ({low:.3g} to {high:.3g})" if low <= high else "not measurable"
    return f"for {result.control}, {result.quantity} is {figure} against a {result.side}imum of {result.limit:g}"


def _distance(estimate: Estimate, target: float) -> Estimate:
    ends = sorted(abs(end - target) for end in (estimate.low, estimate.high))
    return Estimate(abs(estimate.value - target), 0.0 if estimate.low <= target <= estimate.high else ends[0], ends[1])
