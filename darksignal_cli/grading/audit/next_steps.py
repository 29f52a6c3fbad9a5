"""What to do after an audit: the change that would help, tried first where that is cheap."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from darksignal_cli.core.advice import Advice, Command, Needed, NewFile, correct_then_audit
from darksignal_cli.core.inputs import WeightMap
from darksignal_cli.core.results import Verdict
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.grading.audit.data_tier import ERASED
from darksignal_cli.grading.gates import GateResult
from darksignal_cli.grading.survey_setup import DEFAULT_METHOD

if TYPE_CHECKING:
    from darksignal_cli.grading.audit.verdict import Audit, Auditor

# Weights that differ by less than this share of the signal's s.d. would get the same verdict.
SAME_WEIGHTS = 0.02
DATA = {"data": Needed("COUNTS")}
NOTHING_HELPS = (
    "No mask, region, dropped template or scale cut that DarkSignal can find would help. Look for a template that "
    "traces what is left: the HTML report maps it."
)


def next_steps(result: "Audit", auditor: "Auditor", weight_map: WeightMap) -> tuple[str, ...]:
    """The most useful step is first."""
    with one_thread():
        return tuple(Steps(result, auditor, weight_map))


@dataclass(frozen=True, eq=False)
class Steps:
    result: "Audit"
    auditor: "Auditor"
    weight_map: WeightMap

    def __iter__(self) -> Iterator[str]:
        result = self.result
        if result.verdict is Verdict.PASS and result.data:
            export = Command("transfer", self._method | {"out": NewFile("transfer.fits")})
            yield Advice("Export the bias that remains.", export)
        elif result.verdict is Verdict.FAIL and not result.data:
            yield Advice(f"Make new weights with {DEFAULT_METHOD}.", *self._remake())
        elif result.data:
            yield from self._remedies()
        if self.auditor.setup.survey is None:
            yield Advice("Add the uncorrected data.", Command("audit", DATA))
        yield from self._missing_templates()

    def _remedies(self) -> Iterator[str]:
        result = self.result
        unsettled = [gate for gate in result.gates if gate.verdict is not Verdict.PASS]
        steps = [*self._default_weights(), *self._scale_cut(unsettled)]
        if self.auditor.setup.recipe.signal_is_upper_limit:
            steps.insert(0, Advice("Give the signal's spectrum.", Command("audit", {"cl": Needed("SPECTRUM")})))
        if result.reproduction is None and {(g.id, g.verdict) for g in unsettled} == {(ERASED, Verdict.INCONCLUSIVE)}:
            sentence = "Only erasure is undecided, and the corrector that made the weights can settle it."
            steps.insert(0, Advice(sentence, Command("audit", self._method)))
        yield from steps or [NOTHING_HELPS] * bool(unsettled)

    def _default_weights(self) -> Iterator[Advice]:
        """The default corrector's weights are already fitted, and so are the mocks that would judge them."""
        if self._are_default:
            return
        first = replace(self.result.weights, remainder="negligible")
        gates = self.auditor.second_tier(self._default, first)[1]
        cut = self._cut([gate for gate in gates if gate.verdict is not Verdict.PASS])
        if cut is not None:
            sentence = f"Make new weights with {DEFAULT_METHOD}. Tried here, they pass the data's gates{_within(cut)}."
            yield Advice(sentence, *self._remake(cut))
        elif self.result.verdict is Verdict.FAIL and all(gate.verdict is not Verdict.FAIL for gate in gates):
            sentence = f"Make new weights with {DEFAULT_METHOD}. Tried here, they break no gate, but leave some open."
            yield Advice(sentence, *self._remake())

    def _scale_cut(self, unsettled: Sequence[GateResult]) -> Iterator[Advice]:
        if cut := self._cut(unsettled):
            sentence = f"These weights pass the gates{_within(cut)}. Cut the other scales, if your analysis can."
            yield Advice(sentence, Command("audit", cut))

    def _cut(self, unsettled: Iterable[GateResult]) -> dict[str, int] | None:
        """The `lmin` and `lmax` of the widest run of bands that pass. None if no cut would do."""
        result, bands = self.result, self.auditor.bands
        barred = {gate.band for gate in unsettled}
        if not self.auditor.debiased:
            barred |= {row.band for row in result.weights.bands if row.forced_loss.high > result.limits.max_forced_loss}
        runs = [list(run) for passes, run in groupby(bands, lambda band: band not in barred) if passes]
        # A gate with no band holds for every scale.
        if None in barred or not runs:
            return None
        run = max(runs, key=lambda run: run[-1].high / run[0].low)
        cut = {"lmin": run[0].low} if run[0] != bands[0] else {}
        return cut | ({"lmax": run[-1].high - 1} if run[-1] != bands[-1] else {})

    def _remake(self, scales: dict[str, int] | None = None, **changes: Any) -> tuple[Command, Command]:
        named = "method" in self.result.provenance.options
        make, check = correct_then_audit(DEFAULT_METHOD if named else None, **changes)
        return make, replace(check, changes={**check.changes, **(scales or {})})

    def _missing_templates(self) -> Iterator[str]:
        supplied, remainder = self.result.inputs.templates, self.result.weights.remainder
        if missing := [name for name in self.weight_map.fitted_templates if name not in supplied]:
            yield f"Supply the templates that the file's header lists: {', '.join(missing)}."
        elif remainder == "unexplained" and not self._are_default:
            yield "A template seems to be missing: supply every map that the weights were fitted to."
        elif remainder == "unclear" and not self._are_default:
            yield "A template may be missing: check that every map in the fit was supplied."

    @property
    def _method(self) -> dict[str, str]:
        """The corrector behind the weights, where they show it."""
        if "method" in self.result.provenance.options:
            return {}
        linear = self.weight_map.least_squares and self.result.weights.basis == "linear"
        return {"method": DEFAULT_METHOD if self._are_default else "linear" if linear else Needed("NAME")}

    @property
    def _default(self) -> Any:
        assert self.auditor.null
        return self.auditor.null.reference.weights

    @cached_property
    def _are_default(self) -> bool:
        return bool(
            self.auditor.null and np.std(self.weight_map.values / self._default) < SAME_WEIGHTS * self.auditor.signal_sd
        )


def _within(cut: dict[str, int]) -> str:
    return f" with {' and '.join(f'`{name}={value}`' for name, value in cut.items())}" if cut else ""
