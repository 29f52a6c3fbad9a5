"""The controls, with further gates on the P(k) multipoles."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from darksignal_cli.core.results import NOT_IN_JSON, Verdict
from darksignal_cli.execution.runner import Runner
from darksignal_cli.experiments.impact.verdict import DEFAULT_MAX_BIAS, FALSE_FAIL, check_max_bias
from darksignal_cli.experiments.multipoles.settings import MultipoleSettings
from darksignal_cli.experiments.multipoles.setup import MultipoleSetup, Sample, VolumeSummary
from darksignal_cli.experiments.multipoles.trials import FIRST_BATCH, MIN_MOCKS, Trials, check_trials, run_trials
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.controls.verdict import SCOPE, Graded, controls
from darksignal_cli.grading.gates import Gate, GateResult
from darksignal_cli.grading.options import DEFAULT_MOCKS
from darksignal_cli.grading.parts import grade_parts
from darksignal_cli.grading.survey_setup import DEFAULT_METHOD
from darksignal_cli.methods.method import Method, MethodLike, as_method
from darksignal_cli.statistics.jackknife import Jackknife, leave_one_out

SOURCE = "multipoles"
FORCED_BIAS = f"{SOURCE}.forced_bias"
NAMES = {0: "P₀", 2: "P₂", 4: "P₄"}
# The gates are looked at about this many times, as the mocks double, and share their chances of error among them.
LOOKS = 5
FALSE_PASS = 0.05
OTHER_STATISTICS = "Cross-correlations, and a selection that changes with redshift inside a bin."


@dataclass(frozen=True)
class MultipoleControls(Graded):
    """The verdict, gates and notes cover both the multipoles and the `angular` controls."""

    multipole_mocks: int
    volume: VolumeSummary
    angular: Graded = field(metadata=NOT_IN_JSON, repr=False)

    def to_dict(self) -> dict[str, Any]:
        return self.angular.to_dict() | super().to_dict()


def multipole_controls(
    sample: Sample,
    method: MethodLike = DEFAULT_METHOD,
    *,
    max_bias: float = DEFAULT_MAX_BIAS,
    mocks: int = DEFAULT_MOCKS,
    debiased: bool = False,
    blind: bool = False,
    seed: int = 0,
    runner: Runner | None = None,
    **options: Any,
) -> MultipoleControls:
    """`controls`, and each multipole's bias against linear regression's. `options` are for either of the two.

    A bias b has the size √(bᵀC⁻¹b), the most σ by which it can move any parameter fitted to that multipole. The
    method's may exceed linear regression's by `max_bias`. Unless `debiased`, a PASS needs the latter within it too.
    """
    method = as_method(method)
    check_max_bias(max_bias)
    check_trials(method, min(mocks, MIN_MOCKS))
    own = {each.name: options.pop(each.name) for each in fields(MultipoleSettings) if each.name in options}
    setup = MultipoleSetup.of(sample, MultipoleSettings(**own), seed)
    volume = setup.summary(blind)
    options |= {"mocks": mocks, "debiased": debiased, "blind": blind, "seed": seed, "runner": runner}
    first, *others = setup.bins
    is_split = bool(others or first.regions)
    angular = grade_parts(controls, sample, method, **options) if is_split else controls(first, method, **options)

    def decide(trials: Trials) -> tuple[GateResult, ...]:
        return _gates(setup, trials, max_bias, debiased)

    def shortfall(trials: Trials) -> float:
        gates = decide(trials)
        settled = angular.verdict is Verdict.FAIL or any(map(_is_broken, gates))
        return 2.0 * (not settled and any(gate.verdict is Verdict.INCONCLUSIVE for gate in gates))

    trials = run_trials(setup, [method, Method("linear")], runner, None, shortfall, shuffled=False, most=mocks)
    gates, edges = decide(trials), setup.measurement.edges
    recorded: Mapping[str, Any] = setup.record(max_bias=max_bias)[0].options
    return MultipoleControls(
        replace(angular.provenance, options={**recorded, **angular.provenance.options}),
        angular.inputs,
        *_verdict(method.label, angular, gates, len(trials)),
        (*angular.tested, f"{method.label} on {len(trials)} mocks, for {edges[0]:g} ≤ k < {edges[-1]:g} h/Mpc"),
        tuple(OTHER_STATISTICS if line == SCOPE else line for line in angular.not_tested),
        (*angular.assumptions, volume.sentence()),
        (*angular.gates, *gates),
        len(trials),
        volume,
        angular,
        bands=angular.bands,
        outliers=angular.outliers,
        resemblance=angular.resemblance,
    )


def bias_size(differences: Array, covariance: Array) -> Jackknife:
    """√(bᵀC⁻¹b) for the mean b of `differences` (mock, bin), from pairs of different mocks, as their noise cancels."""
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), differences.T).T
    counts = np.append(len(whitened), np.full(len(whitened), len(whitened) - 1))
    squares = counts * np.sum(leave_one_out(whitened) ** 2, axis=1) - leave_one_out(np.sum(whitened**2, axis=1))
    return Jackknife(np.sign(squares) * np.sqrt(np.abs(squares) / (counts - 1)))


def _gates(setup: MultipoleSetup, trials: Trials, limit: float, debiased: bool) -> tuple[GateResult, ...]:
    ells, gates = setup.measurement.ells, []
    for ell, bins in zip(ells, np.split(np.arange(len(setup.covariance)), len(ells)), strict=True):
        differences = trials.rows[:, 1:, bins] - trials.rows[:, :1, bins]
        own, forced = (bias_size(differences[:, n], setup.covariance[np.ix_(bins, bins)]) for n in (0, 1))
        sizes = {f"{SOURCE}.excess_bias": (f"the bias on {NAMES[ell]} beyond linear regression's, in σ,", own - forced)}
        sizes |= {} if debiased else {FORCED_BIAS: (f"linear regression's bias on {NAMES[ell]}, in σ,", forced)}
        gates += [Gate("the volume", *size, "max", limit, id=name) for name, size in sizes.items()]
    return tuple(gate.decide(FALSE_PASS / LOOKS, FALSE_FAIL / LOOKS / len(gates)) for gate in gates)


def _is_broken(gate: GateResult) -> bool:
    """A bias that the templates force on any method is not the method's fault."""
    return gate.verdict is Verdict.FAIL and gate.id != FORCED_BIAS


def _verdict(label: str, angular: Graded, gates: tuple[GateResult, ...], drawn: int) -> tuple[Verdict, str]:
    if broken := [gate for gate in gates if _is_broken(gate)]:
        return Verdict.FAIL, f"{label} biases the multipoles; {max(broken, key=lambda gate: gate.breach).sentence()}."
    if angular.verdict is not Verdict.PASS:
        return angular.verdict, angular.reason
    if drawn < FIRST_BATCH:
        return Verdict.INCONCLUSIVE, f"a PASS on the multipoles needs at least {FIRST_BATCH} mocks; raise `mocks`."
    if not (pending := [gate for gate in gates if gate.verdict is not Verdict.PASS]):
        return Verdict.PASS, f"{angular.reason} It also passes all {len(gates)} gates on the multipoles."
    worst = max(pending, key=lambda gate: gate.breach)
    if worst.id == FORCED_BIAS and worst.breach > 0:
        return Verdict.INCONCLUSIVE, (
            f"these templates force too large a bias on the multipoles: {worst.sentence()}; "
            "use fewer templates, raise `kmin`, or pass `debiased` if your analysis subtracts it."
        )
    return Verdict.INCONCLUSIVE, f"{drawn} mocks left the multipoles undecided; {worst.sentence()}; raise `mocks`."
