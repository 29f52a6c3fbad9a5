"""Drawing mocks until the gates are decided."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

from darksignal_cli.core.results import Verdict
from darksignal_cli.grading.controls.figures import FORCED_LOSS, LEFTOVER, LEFTOVER_TO_FAIL, ControlFigures, grade
from darksignal_cli.grading.controls.trials import (
    ADVERSARIAL,
    FITTED,
    LINEAR,
    NONLINEAR,
    SPURIOUS,
    STRONG,
    ZERO,
    Control,
    ControlsPlan,
    run_trial,
)
from darksignal_cli.grading.gates import Gate, GateResult
from darksignal_cli.grading.options import GradingOptions
from darksignal_cli.statistics.jackknife import Sums

# The chance of a wrong verdict from the mocks' scatter alone.
TOTAL_ERROR = 0.01
FIRST_LOOK = 8
# A corrector that erases a band in one fit of 20 breaks a 0.05 gate, yet looks flawless on a few mocks. 59 fits show
# such a failure with 95% probability, and the scatter that it adds then keeps its control drawing. So the controls
# share 64 fits without contamination, and 64 with it, besides those of the strong control.
FITS_TO_PASS = 64
STRONG_MOCKS_TO_PASS = 16


@dataclass(frozen=True)
class Evidence:
    figures: tuple[ControlFigures, ...]
    gates: tuple[GateResult, ...]
    is_thin: bool
    """Some control has fewer mocks than a PASS would need by default."""


def looks(mocks: int) -> Iterator[int]:
    """8, 16, 32, … and then `mocks`."""
    count = FIRST_LOOK
    while count < mocks:
        yield count
        count *= 2
    yield mocks


def gather_evidence(plan: ControlsPlan, options: GradingOptions, thorough: bool) -> Evidence:
    """Stop at the first broken gate. Otherwise stop drawing each control once all its gates hold.

    A `thorough` run goes on with the other controls after a gate breaks with spurious templates.
    """
    mocks, needed = _Mocks(plan, options), _needed_to_pass(plan)
    if options.fail_fast and (failed := _early_failure(mocks, needed[ZERO])):
        return failed
    figures: dict[Control, ControlFigures] = {}
    results: dict[Control, list[GateResult]] = {}
    drawing, gate_count = plan.controls(), 0
    for count in looks(options.mocks):
        graded = mocks.graded(drawing, count)
        gate_count = gate_count or sum(len(found) for _, found in graded.values())
        for control, (figures[control], found) in graded.items():
            results[control] = mocks.decided(found, gate_count, count >= min(needed[control], options.mocks))
        broken = {control for control in drawing if any(map(is_broken, results[control]))}
        if broken - ({SPURIOUS} if thorough else set()):
            break
        undecided = [c for c in drawing if any(map(_more_mocks_could_settle, results[c]))]
        drawing = [control for control in undecided if control not in broken]
        if not drawing:
            break
    thin = any(each.mocks < needed[control] for control, each in figures.items())
    return Evidence(tuple(figures.values()), tuple(gate for found in results.values() for gate in found), thin)


class _Mocks:
    """The trials of each control, drawn when first needed and kept."""

    def __init__(self, plan: ControlsPlan, options: GradingOptions) -> None:
        self.plan, self.options = plan, options
        self._pool = options.runner.share(plan, plan.method.name)
        self._trials: dict[Control, list[Sums]] = {control: [] for control in plan.controls()}

    def graded(self, controls: list[Control], count: int) -> dict[Control, tuple[ControlFigures, list[Gate]]]:
        """The figures and gates of the first `count` mocks of each."""
        plan, trials = self.plan, self._trials
        if FITTED in controls and (later := plan.with_selections(range(len(trials[FITTED]), count))) is not plan:
            self._pool = self.options.runner.share(later, plan.method.name)
        items = [(control, index) for control in controls for index in range(len(trials[control]), count)]
        drawn = self._pool.map(run_trial, items, f"Controls, to {count} mocks")
        for (control, _), sums in zip(items, drawn, strict=True):
            trials[control].append(sums)
        with_data, limits = plan.setup.survey is not None, self.options.limits
        return {each: grade(each, trials[each][:count], plan.bands, limits, with_data) for each in controls}

    def decided(self, gates: list[Gate], gate_count: int, may_pass: bool) -> list[GateResult]:
        """Any one of `gate_count` gates can FAIL the method, so that error is shared among them. A PASS needs all."""
        options, error = self.options, TOTAL_ERROR / len(list(looks(self.options.mocks)))
        caps_forced_loss = self.plan.setup.inputs and not options.debiased
        results = (_decide(gate, error, error / (gate_count * options.tests)) for gate in gates)
        kept = [result for result in results if caps_forced_loss or result.measure != FORCED_LOSS]
        return kept if may_pass and options.mocks >= FIRST_LOOK else list(map(_withhold_pass, kept))


def _early_failure(mocks: _Mocks, most: int) -> Evidence | None:
    """From the zero control alone, on mocks that a PASS needs anyway.

    No control has more gates than this one, so what breaks here would break in the whole run too.
    """
    for count in takewhile(lambda count: count <= most, looks(mocks.options.mocks)):
        figures, found = mocks.graded([ZERO], count)[ZERO]
        gates = mocks.decided(found, len(found) * len(mocks.plan.controls()), may_pass=False)
        if any(map(is_broken, gates)):
            return Evidence((figures,), tuple(gates), is_thin=True)
    return None


def is_broken(gate: GateResult) -> bool:
    """Forced loss is the templates' doing and not the method's, so it withholds a PASS but gives no FAIL."""
    return gate.verdict is Verdict.FAIL and gate.measure != FORCED_LOSS


def _decide(gate: Gate, pass_error: float, fail_error: float) -> GateResult:
    result = gate.decide(pass_error, fail_error)
    if result.measure != LEFTOVER or result.verdict is not Verdict.FAIL:
        return result
    ruinous = replace(gate, limit=LEFTOVER_TO_FAIL * gate.limit).decide(pass_error, fail_error)
    return ruinous if ruinous.verdict is Verdict.FAIL else replace(result, verdict=Verdict.INCONCLUSIVE)


def _more_mocks_could_settle(gate: GateResult) -> bool:
    """Leftover power that is clearly between its two limits will stay there."""
    between = gate.limit < gate.estimate.low and gate.estimate.value < LEFTOVER_TO_FAIL * gate.limit
    return gate.verdict is Verdict.INCONCLUSIVE and not (gate.measure == LEFTOVER and between)


def _needed_to_pass(plan: ControlsPlan) -> dict[Control, int]:
    """Mocks of each control, where a selection's mock is a pair of fits. The fitted one takes half of theirs."""
    pairs = FITS_TO_PASS // 2
    each = pairs // 4 if FITTED in plan.controls() else pairs // 2
    needed = dict.fromkeys((ZERO, SPURIOUS), FITS_TO_PASS // 2) | {LINEAR: each, NONLINEAR: each, FITTED: pairs // 2}
    # The paper's gates have no pairs, so all their contaminated fits are the strong control's.
    return needed | {STRONG: FITS_TO_PASS if plan.paper else STRONG_MOCKS_TO_PASS, ADVERSARIAL: 0}


def _withhold_pass(gate: GateResult) -> GateResult:
    return replace(gate, verdict=Verdict.INCONCLUSIVE) if gate.verdict is Verdict.PASS else gate
