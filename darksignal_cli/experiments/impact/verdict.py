"""A parameter's figures, and the verdict on them. Nothing here depends on the statistic that was fitted."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import hypot, isfinite, isinf, isnan

from scipy.special import ndtri

from darksignal_cli.core.results import Estimate, Verdict
from darksignal_cli.errors import InputError
from darksignal_cli.grading.gates import GateResult

# Added in quadrature, half a σ widens an error by 12%. Left uncorrected, it makes a 68% interval cover 62%.
DEFAULT_MAX_BIAS = 0.5
# The chance of a false FAIL, shared among the parameters. The controls allow the same.
FALSE_FAIL = 0.01
# The half-width of a 95% interval, in standard errors.
WIDTH_95 = float(ndtri(0.975))
# A parameter that keeps less than this share of a true change cannot be recovered from mocks.
MIN_SLOPE = 0.05


def around(value: float, error: float) -> Estimate:
    """A value with the 95% interval of a normal error."""
    return Estimate(float(value), float(value - WIDTH_95 * error), float(value + WIDTH_95 * error))


@dataclass(frozen=True)
class ParameterImpact:
    """Figures are in the parameter's own units, and errors are 1σ. What could not be measured is None."""

    bias: Estimate
    """The value fitted to the corrected map, less the one that a perfect correction gives on average."""
    sigma: float
    """The statistical error under a perfect correction."""
    monte_carlo_error: float
    """What the finite number of mocks adds to a debiased value."""
    selection_error: float = 0.0
    """What the uncertain selection, and any that the method misses, adds to it."""
    slope: Estimate | None = None
    """d(measured)/d(true). It is 1 if the correction loses nothing."""
    missed: Estimate | None = None
    """The part of the bias that is contamination left in these data."""
    evaluated_at: float | None = None
    """The true value at which the bias, σ and slope hold."""
    measured: float | None = None
    debiased: Estimate | None = None
    error: float | None = None
    """Half the 68% interval of a debiased value: statistical and systematic together."""
    bias_sigmas: Estimate = field(init=False)
    systematic_error: float = field(init=False)

    def __post_init__(self) -> None:
        ends = (self.bias.value, self.bias.low, self.bias.high)
        object.__setattr__(self, "bias_sigmas", Estimate(*(end / self.sigma for end in ends)))
        object.__setattr__(self, "systematic_error", hypot(self.monte_carlo_error, self.selection_error))


def check_max_bias(max_bias: float) -> None:
    if not (isfinite(max_bias) and max_bias > 0):
        raise InputError(f"`max_bias` must be a positive number of σ, not {max_bias:g}.")


def parameter_gates(
    parameters: Mapping[str, ParameterImpact], max_bias: float, debiased: bool
) -> tuple[GateResult, ...]:
    """One gate for each parameter: on |bias|/σ, or for a `debiased` analysis on the systematic error over σ.

    A PASS needs the whole 95% interval within the limit. A systematic error that more mocks would bring within it
    is INCONCLUSIVE. A parameter that the correction erases has an infinite one, and fails either way.
    """
    widening = float(ndtri(1 - FALSE_FAIL / len(parameters))) / WIDTH_95
    gates = []
    for name, each in parameters.items():
        if debiased or not isfinite(each.systematic_error):
            whole = each.systematic_error / each.sigma
            estimate = Estimate(whole, each.selection_error / each.sigma, whole)
            measure, quantity, least = "systematic_error", "the systematic error in σ", estimate.low
        else:
            size, margin = abs(each.bias_sigmas.value), (each.bias_sigmas.high - each.bias_sigmas.low) / 2
            estimate = Estimate(size, max(size - margin, 0.0), size + margin)
            measure, quantity, least = "bias", "the bias in σ", size - widening * margin
        verdict = (
            Verdict.PASS if estimate.high <= max_bias else Verdict.FAIL if least > max_bias else Verdict.INCONCLUSIVE
        )
        identifier = f"{name.replace('.', '_')}.{measure}"
        gates.append(GateResult(name, quantity, None, estimate, "max", max_bias, verdict, id=identifier))
    return tuple(gates)


def verdict_of(label: str, gates: tuple[GateResult, ...]) -> tuple[Verdict, str]:
    """The worst of the gates' verdicts, and a sentence on the parameter that decided it."""
    order = [Verdict.PASS, Verdict.INCONCLUSIVE, Verdict.FAIL]
    worst = max(gates, key=lambda gate: (order.index(gate.verdict), gate.estimate.high))
    figure, limit = worst.estimate, f"the limit of {worst.limit:g}σ"
    if isinf(figure.value):
        return worst.verdict, f"{label} leaves too little of {worst.control} to recover it."
    if isnan(figure.value):
        effect = f"{label} has an effect on {worst.control} that is withheld"
    elif worst.measure == "bias":
        effect = f"{label} moves {worst.control} by {figure.value:.2f}σ ({figure.low:.2f} to {figure.high:.2f})"
    else:
        effect = f"once debiased, {label} leaves {worst.control} a systematic error of {figure.value:.2f}σ"
    ending = {
        Verdict.PASS: f"within {limit}" + (", and no other parameter fares worse" if len(gates) > 1 else ""),
        Verdict.INCONCLUSIVE: f"which may be on either side of {limit}",
        Verdict.FAIL: f"beyond {limit}",
    }
    return worst.verdict, f"{effect}, {ending[worst.verdict]}."
