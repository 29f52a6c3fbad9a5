"""What a tracer, or the slopes, make of the verdict so far, and what they add to the audit's statements."""

from collections.abc import Collection, Sequence
from math import isnan

from darksignal_cli.core.results import Verdict
from darksignal_cli.grading.audit.findings import Finding
from darksignal_cli.grading.audit.real_signal import LEFT_OUT, TRACER_ERASED, UNTESTED
from darksignal_cli.grading.controls.verdict import SCOPE
from darksignal_cli.grading.gates import GateResult
from darksignal_cli.grading.slopes import SlopeEvidence
from darksignal_cli.grading.tracer.erasure import ErasedShare
from darksignal_cli.grading.tracer.evidence import TracerEvidence

CROSS_ONLY = "for preservation of the cross-correlation only"
# A tracer that covers less of the footprint than this says so.
WHOLE = 0.95
OTHER_STATISTICS = "P(k) multipoles, and cross-correlations with any other map."


def from_slopes(
    so_far: Finding, slopes: SlopeEvidence | None, left_out: Collection[str] = (), gates: Sequence[GateResult] = ()
) -> Finding:
    """`left_out` are the suspects that the weights do not follow, and `gates` may fault what those leave."""
    if slopes is None or so_far.verdict is Verdict.FAIL:
        return so_far
    if not (suspects := [name for name in slopes.suspects if name not in left_out]):
        left = next((gate for gate in gates if gate.id == LEFT_OUT), None)
        return Finding(Verdict.INCONCLUSIVE, f"{left.sentence()}.") if left else so_far
    first, *others = suspects
    sentence = next(each for each in slopes.templates if each.name == first).sentence()
    also = f"; so may that on {', '.join(others)}" if others else ""
    remedy = f"Settle it with `tracer`, or fit the weights without {'them' if others else 'it'}."
    return Finding(Verdict.INCONCLUSIVE, f"{sentence}{also}. {remedy}")


def from_tracer(so_far: Finding, tracer: TracerEvidence, gates: Sequence[GateResult], alone: bool) -> Finding:
    """A tracer can FAIL any weights. It gives a PASS only where it stands `alone`, and otherwise can withhold one."""
    rows = {row.band: row for row in (tracer.overall, *tracer.bands)}
    if broken := [gate for gate in gates if gate.verdict is Verdict.FAIL]:
        # The band that is measured best names the fault.
        row = rows[min(broken, key=lambda gate: (gate.estimate.high - gate.estimate.low, -gate.band.low)).band]  # type: ignore[union-attr,index]
        through = f", through {', '.join(tracer.holding)}" if tracer.holding else ""
        verb = (
            "add to the signal"
            if row.erased.value < 0
            else "erase signal"
            if row.erased.value > 0
            else "move the signal"
        )
        return Finding(Verdict.FAIL, f"the weights {verb}{through}: {_measured(row)}.")
    pending = [gate for gate in gates if gate.verdict is not Verdict.PASS]
    if so_far.verdict is Verdict.FAIL:
        return so_far
    if not pending:
        if alone:
            where = f", on the {tracer.overlap:.0%} of the footprint that it covers" if tracer.overlap < WHOLE else ""
            reason = f"the tracer excludes erasure above {gates[0].limit:g}, beyond chance, in every band{where}."
            return Finding(Verdict.PASS, f"{CROSS_ONLY}: {reason}")
        if so_far.verdict is Verdict.PASS:
            return Finding(Verdict.PASS, f"{so_far.reason} Over all its scales, {_measured(tracer.overall)}.")
        return so_far
    undecided = [rows[gate.band] for gate in pending if gate.id == TRACER_ERASED and gate.band]
    if tracer.untestable:
        reason = tracer.untestable
    elif explained := [row for row in undecided if row.foreground_explains]:
        names = ", ".join(each.name for each in tracer.templates if each.foreground)
        reason = f"{_measured(explained[0])}, but the declared foregrounds ({names}) may account for what it sees"
    elif tracer.holding:
        reason = "; ".join(each.sentence() for each in tracer.templates if each.holds_signal)
    elif left := [gate for gate in pending if gate.id == LEFT_OUT]:
        reason = left[0].sentence()
    elif so_far.verdict is Verdict.INCONCLUSIVE and not alone:
        return so_far
    elif undecided:
        row = max(undecided, key=lambda row: row.suspicious)
        reason = f"{_measured(row)}, which neither shows nor excludes {gates[0].limit:g} more"
    else:
        scales = " or ".join(gate.band.label for gate in pending if gate.id == UNTESTED and gate.band)
        reason = f"the tracer cannot test {scales}, and passes the other scales; leave those out with `lmin` and `lmax`"
    return Finding(Verdict.INCONCLUSIVE, f"{reason}.")


def tested(tracer: TracerEvidence | None, slopes: SlopeEvidence | None) -> tuple[str, ...]:
    if tracer:
        return (f"The weights' and each template's correlation with {tracer.name}, at {tracer.overall.band.label}.",)
    return (
        ("Whether each template's slope changes with scale beyond its noise.",) if slopes and slopes.templates else ()
    )


def not_tested(others: Sequence[str], tracer: TracerEvidence | None, left_out: Collection[str]) -> tuple[str, ...]:
    lines = (
        [f"Weak trends with {', '.join(left_out)}, which signal in the template would give too."] if left_out else []
    )
    if tracer:
        undecided = [row.band for row in tracer.bands if row.verdict is Verdict.INCONCLUSIVE]
        lines += [f"By the tracer, {band.label}, where it has no power." for band in tracer.untested]
        lines += [f"By the tracer, {band.label} alone, where it is undecided." for band in undecided]
        lines += [f"By the tracer, the {1 - tracer.overlap:.0%} of the footprint outside it."] * (
            tracer.overlap < WHOLE
        )
        lines.append(
            "By the tracer, the auto-spectrum. An overfit absorbs shot noise too, so its e cannot debias that."
        )
        others = [OTHER_STATISTICS if line == SCOPE else line for line in others]
    return (*lines, *others)


def assumptions(tracer: TracerEvidence | None) -> tuple[str, ...]:
    if tracer is None:
        return ()
    declared = ", ".join(each.name for each in tracer.templates if each.foreground)
    lines = [
        f"{tracer.name} shares no imaging with the sample, and holds no foreground that the weights follow"
        + (f", other than {declared}." if declared else ". Name any with `tracer_foregrounds`.")
    ]
    if tracer.detection is None:
        lines.append("The cross-spectrum given is this sample's. If it is too large, the erased share is too small.")
    return tuple(lines)


def _measured(row: ErasedShare) -> str:
    value, low, high = row.erased.value, row.erased.low, row.erased.high
    limits = f"{low:.3f} to {high:.3f}" if high - low < float("inf") else "with no limits"
    figure = "withheld" if isnan(value) else f"{value:.3f} ({limits})"
    return f"the tracer's erased share at {row.band.label} is {figure}, where chance loses {row.chance_loss:.3f}"
