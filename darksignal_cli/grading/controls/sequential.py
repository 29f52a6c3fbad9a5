"""Drawing mocks until the gates are decided."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from darksignal_cli.core.results import Verdict
from darksignal_cli.execution.runner import Runner
from darksignal_cli.grading.controls.figures import FORCED_LOSS, ControlFigures, grade
from darksignal_cli.grading.controls.trials import ADVERSARIAL, SELECTIONS, SPURIOUS, Control, ControlsPlan, run_trial
from darksignal_cli.grading.gates import GateResult, Gates
from darksignal_cli.statistics.jackknife import Sums

TOTAL_ERROR = 0.01
FIRST_LOOK = 8
# A corrector that erases a band in one fit of 20 breaks a 0.05 gate, yet looks flawless on a few mocks.
# These many fits show such a failure with 95% probability: 64 mocks at 0.05, and 16 pairs at 0.10.
MOCKS_TO_PASS = 64
PAIRS_TO_PASS = 16


@dataclass(frozen=True)
class Evidence:
    figures: tuple[ControlFigures, ...]
    gates: tuple[GateResult, ...]


def looks(mocks: int) -> Iterator[int]:
    """8, 16, 32, … and then `mocks`."""
    count = FIRST_LOOK
    while count < mocks:
        yield count
        count *= 2
    yield mocks


def gather_evidence(
    plan: ControlsPlan, gates: Gates, mocks: int, cap_forced_loss: bool, runner: Runner, tests: int, thorough: bool
) -> Evidence:
    """Stop at the first broken gate. Otherwise stop drawing each control once all its gates hold.

    A `thorough` run goes on with the other controls after a gate breaks with spurious templates.
    """
    pool = runner.share(plan, plan.method.name)
    schedule = list(looks(mocks))
    error = TOTAL_ERROR / len(schedule)
    trials: dict[Control, list[Sums]] = {control: [] for control in plan.controls()}
    figures: dict[Control, ControlFigures] = {}
    results: dict[Control, list[GateResult]] = {}
    drawing, gate_count = list(trials), 0
    for count in schedule:
        items = [(control, index) for control in drawing for index in range(len(trials[control]), count)]
        for (control, _), sums in zip(items, pool.map(run_trial, items, f"Controls, to {count} mocks"), strict=True):
            trials[control].append(sums)
        graded = {control: grade(control, trials[control], plan.bands, gates) for control in drawing}
        gate_count = gate_count or sum(len(found) for _, found in graded.values())
        for control, (measured, found) in graded.items():
            figures[control] = measured
            # Any one gate can FAIL the method, so that error is shared among them. A PASS needs them all.
            decided = [
                g.decide(error, error / (gate_count * tests))
                for g in found
                if cap_forced_loss or g.id != f"{control.id}.{FORCED_LOSS}"
            ]
            enough = count >= max(min(_needed_to_pass(control), mocks), FIRST_LOOK)
            results[control] = [gate if enough else _withhold_pass(gate) for gate in decided]
        broken = {control for control in drawing if any(map(is_broken, results[control]))}
        if broken - ({SPURIOUS} if thorough else set()):
            break
        undecided = [c for c in drawing if any(gate.verdict is Verdict.INCONCLUSIVE for gate in results[c])]
        drawing = [control for control in undecided if control not in broken]
        if not drawing:
            break
    return Evidence(tuple(figures.values()), tuple(gate for found in results.values() for gate in found))


def is_broken(gate: GateResult) -> bool:
    """Forced loss is the templates' doing and not the method's, so it withholds a PASS but gives no FAIL."""
    return gate.verdict is Verdict.FAIL and gate.measure != FORCED_LOSS


def is_thin(figures: ControlFigures) -> bool:
    return figures.name != ADVERSARIAL and figures.mocks < _needed_to_pass(figures.name)


def _needed_to_pass(control: Control) -> int:
    return PAIRS_TO_PASS if control in SELECTIONS else MOCKS_TO_PASS


def _withhold_pass(gate: GateResult) -> GateResult:
    return replace(gate, verdict=Verdict.INCONCLUSIVE) if gate.verdict is Verdict.PASS else gate
