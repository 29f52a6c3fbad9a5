"""Turning each tier's evidence into a verdict and its reason."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from darksignal_cli.core.results import Verdict
from darksignal_cli.grading.audit.data_tier import ADDED, ERASED, FLATTENED, LEFT, OWN_TREND, DataEvidence
from darksignal_cli.grading.audit.weights_tier import WeightEvidence
from darksignal_cli.grading.controls.sequential import is_broken
from darksignal_cli.grading.controls.trials import SPURIOUS
from darksignal_cli.grading.controls.verdict import Controls
from darksignal_cli.grading.diagnosis.gates import STEP, TAIL
from darksignal_cli.grading.gates import PASS_ERROR, GateResult, Gates

MISSING = "part of the weights follows none of these templates, so a template seems to be missing"


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    reason: str


def passing_power(evidence: WeightEvidence, declared: bool, limits: Gates) -> float:
    """The signal power, relative to that assumed, above which the first tier's bound is within the gates."""
    tolerance = min(
        limits.max_transfer_deficit, limits.max_transfer - 1, np.sqrt(max(limits.max_added_power_excess, 0))
    )
    # A larger basis adds power in proportion to the shot noise, which weights alone do not reveal.
    of_remainder = declared and evidence.basis == "linear"
    bound = max(
        min(row.whole_bound, row.remainder_bound) if of_remainder else row.whole_bound for row in evidence.bands
    )
    return (bound / tolerance) ** 2 if tolerance > 0 else np.inf


def from_weights(evidence: WeightEvidence, declared: bool, limits: Gates, risk: str, why: str) -> Finding:
    if passing_power(evidence, False, limits) <= 1:
        return Finding(Verdict.PASS, "for preservation only: the weights vary too little to have erased signal.")
    if passing_power(evidence, declared, limits) <= 1:
        reason = "for preservation only: the weights are a linear least-squares fit, and lose only what that must."
        return Finding(Verdict.PASS, reason)
    reason = f"weights and templates alone cannot show what was erased, and the risk is {risk}: {why}."
    return Finding(Verdict.INCONCLUSIVE, reason)


def from_data(evidence: DataEvidence, gates: Sequence[GateResult], weights: WeightEvidence, limits: Gates) -> Finding:
    broken = {gate.id: gate for gate in sorted(gates, key=lambda g: g.breach) if gate.verdict is Verdict.FAIL}
    trending = ", ".join(
        t.template for t in sorted((t for t in evidence.trends if t.p_after < PASS_ERROR), key=lambda t: t.p_after)[:3]
    )
    slope = evidence.density_slope
    if ERASED in broken:
        return Finding(Verdict.FAIL, f"the weights erase signal; {broken[ERASED].sentence()}.")
    if FLATTENED in broken:
        return Finding(
            Verdict.FAIL, "the weights are overfitted: they leave the trends flatter than a real sky has them."
        )
    if broken and slope is not None and slope < 0.3:
        cause = "seem to be inverted" if slope < -0.3 else "hardly follow this sample's density, and may be another's"
        return Finding(Verdict.FAIL, f"the weights {cause}: they leave or add contamination.")
    if LEFT in broken:
        return Finding(
            Verdict.FAIL,
            f"contamination is left: the weighted density still varies with {trending or 'the templates'}.",
        )
    if ADDED in broken:
        return Finding(Verdict.FAIL, f"the weights leave or add false power; {broken[ADDED].sentence()}.")
    if OWN_TREND in broken:
        return Finding(Verdict.FAIL, "contamination is left: the weighted density varies with the weights themselves.")
    pending = [gate for gate in gates if gate.verdict is Verdict.INCONCLUSIVE]
    if not pending:
        return Finding(
            Verdict.PASS,
            f"no trend is left or flattened, and in every band erasure above {limits.max_unproved_deficit:g} and "
            f"false power above {limits.max_unproved_added_power:g} are excluded.",
        )
    cause = "one sky cannot settle it"
    if any(gate.id in (STEP, TAIL) for gate in pending):
        cause = "the weighted map has a fault that no template follows smoothly"
    elif weights.remainder in ("unclear", "unexplained") and not evidence.fits_noise:
        cause = MISSING
    elif not evidence.reference_passes:
        cause = "the default corrector, which is the reference, leaves trends here itself"
    return Finding(Verdict.INCONCLUSIVE, f"{cause}; {max(pending, key=lambda gate: gate.breach).sentence()}.")


def from_method(so_far: Finding, data_gates: Sequence[GateResult], label: str, graded: Controls | None) -> Finding:
    """The controls measure erasure directly, but only the data can show what is left in this map."""
    if so_far.verdict is Verdict.FAIL:
        return so_far
    if graded is None:
        return Finding(
            Verdict.INCONCLUSIVE, f"{label} does not reproduce these weights, so its controls say nothing of them."
        )
    broken = [gate for gate in graded.gates if is_broken(gate)]
    # The other controls use the very templates behind these weights, and have not faulted them.
    if {gate.source for gate in broken} == {SPURIOUS.id}:
        return Finding(
            Verdict.INCONCLUSIVE,
            f"{label} fails the controls, but only on templates that these weights were not fitted to; "
            f"{broken[0].sentence()}.",
        )
    if graded.verdict is not Verdict.PASS:
        return Finding(graded.verdict, graded.reason)
    if pending := [gate for gate in data_gates if gate.verdict is not Verdict.PASS and gate.id != ERASED]:
        return Finding(Verdict.INCONCLUSIVE, f"{label} passes the controls, but {pending[0].sentence()}.")
    return Finding(
        Verdict.PASS, f"{label} reproduces the weights and passes the controls, and no trend is left in the data."
    )


def from_method_without_data(so_far: Finding, label: str, graded: Controls) -> Finding:
    """Nothing shows that the method made these weights, so its controls can fail them, and cannot pass them."""
    if so_far.verdict is Verdict.FAIL or (so_far.verdict is Verdict.PASS and graded.verdict is Verdict.PASS):
        return so_far
    if graded.verdict is not Verdict.PASS:
        found = from_method(so_far, (), label, graded)
        return Finding(found.verdict, f"on mocks that take these weights as their selection, {found.reason}")
    passes = f"{label} passes the controls, but only the data can show that it made these weights"
    return Finding(so_far.verdict, f"{passes}; {so_far.reason}")
