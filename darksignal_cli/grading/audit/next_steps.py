"""What to do after an audit: the change that would help, tried first where that is cheap."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from darksignal_cli.core.advice import Advice, Command, Needed, NewFile
from darksignal_cli.core.inputs import Inputs, WeightMap
from darksignal_cli.core.results import Verdict
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.bands import Band
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.audit.auditor import Auditor
from darksignal_cli.grading.audit.data_tier import ERASED
from darksignal_cli.grading.audit.real_signal import LEFT_OUT
from darksignal_cli.grading.audit.scale_cuts import Scales, passing_scales, tracer_is_noisy
from darksignal_cli.grading.diagnosis.diagnose import Diagnosis, Fitted
from darksignal_cli.grading.diagnosis.dipole_cost import DipoleCost
from darksignal_cli.grading.diagnosis.remedy import input_changes, remedy_commands, remedy_sentence
from darksignal_cli.grading.diagnosis.steps import LARGE_SCALES
from darksignal_cli.grading.survey_setup import DEFAULT_METHOD, SurveySetup
from darksignal_cli.grading.tracer.templates import without_templates

if TYPE_CHECKING:
    from darksignal_cli.grading.audit.verdict import Audit

# Weights that differ by less than this share of the signal's s.d. would get the same verdict.
SAME_WEIGHTS = 0.02
# A trial is a fit and an audit. On more pixels than this, that is left to the user.
MAX_TRIAL_PIXELS = 250_000
# A step below the limit for advice is still worth a word where nothing else is found.
FAINT_STEP_SIGMAS = 2.0
NOTHING_HELPS = (
    "No mask, region, dropped template or scale cut that DarkSignal can find would help. Look for a template that "
    "traces what is left: the HTML report maps it."
)


def next_steps(
    result: "Audit", auditor: Auditor, weight_map: WeightMap, again: "Callable[..., Audit]"
) -> tuple[str, ...]:
    """The most useful step is first. `again` audits other inputs with the same options."""
    return tuple(Steps(result, auditor, weight_map, again))


@dataclass(frozen=True, eq=False)
class Steps:
    result: "Audit"
    auditor: Auditor
    weight_map: WeightMap
    again: "Callable[..., Audit]"

    def __iter__(self) -> Iterator[str]:
        result, has_data = self.result, self.auditor.setup.survey is not None
        if has_data and result.verdict is Verdict.PASS:
            export = Command(
                "transfer",
                self._method | self._dropping(result.left_out) | {"out": NewFile("transfer.fits")},
            )
            yield Advice("Export the bias that remains.", export)
        elif has_data:
            yield from self._remedies()
        else:
            if result.verdict is Verdict.FAIL:
                changes = self._default_method | self._dropping(_with_signal(result))
                yield Advice(f"Make new weights with {DEFAULT_METHOD}.", *remedy_commands(changes))
            yield from self._scale_cut()
            yield Advice("Add the uncorrected data.", Command("audit", {"data": Needed("COUNTS")}))
        yield from self._missing_templates()

    def _remedies(self) -> Iterator[str]:
        result = self.result
        unsettled = {(gate.id, gate.verdict) for gate in result.gates if gate.verdict is not Verdict.PASS}
        if self.auditor.setup.recipe.signal_is_upper_limit:
            yield Advice("Give the signal's spectrum.", Command("audit", {"cl": Needed("SPECTRUM")}))
        new, cut = list(self._new_weights()), [*self._without_tracer(), *self._scale_cut()]
        if not self._method_named and unsettled == {(ERASED, Verdict.INCONCLUSIVE)}:
            sentence = "Only erasure is undecided, and the corrector that made the weights can settle it."
            cut.insert(0, Advice(sentence, Command("audit", self._method)))
        yield from (*new, *cut)
        if unsettled and not (new or cut):
            yield NOTHING_HELPS
            yield from self._faint_step()

    def _new_weights(self) -> Iterator[Advice]:
        """From the default corrector, on inputs with every fault mended."""
        diagnosis, setup = self._diagnosis, self.auditor.setup
        assert setup.inputs is not None
        faults = diagnosis.faults(minor=False)
        pieces = diagnosis.pieces() if faults else [setup.inputs]
        left_out, found = self.result.left_out, _with_signal(self.result)
        if faults and not self.result.tracer:
            # A fault changes the slopes too. The mended map is tested whole, since each side alone would show less.
            found = diagnosis.slopes(self.auditor.tests).suspects
        dropped = self._droppable([name for name in found if name not in left_out])
        if self._are_default and not faults and not dropped:
            return
        trials = self._tried(pieces, dropped)
        hidden = [name for trial in trials for name in _with_signal(trial) if name not in dropped]
        if hidden and (more := self._droppable([*dropped, *hidden])):
            trials = self._tried(pieces, dropped := more)
        # A faint step can pass for one on another line, and each side alone has too few modes to show the mistake.
        rival = diagnosis.rival_step
        doubted = [band for band in self.auditor.bands if rival and band.low < LARGE_SCALES]
        cut = passing_scales(trials, [*self._standing, *doubted], excuse_noise=True) if trials else None
        if not (faults or dropped) and not self._improves(trials, cut):
            return

        step = diagnosis.step
        regions = [None if "regions" in setup.inputs.read_options else step.regions] if step else []
        changes = input_changes(bool(faults) and not diagnosis.kept.all(), regions, (*left_out, *dropped))
        changes |= self._default_method
        faults += [f"signal in {', '.join(dropped)}"] if dropped else []
        sentences = [f"Found {'; '.join(faults)}."] if faults else []
        sentences.append(remedy_sentence(changes, diagnosis.area_lost, f"make new weights with {DEFAULT_METHOD}"))
        cost = step and DipoleCost.of(
            setup.footprint, [np.arange(len(setup.footprint))], diagnosis.region_rows, dropped
        )
        sentences += (
            [f"The step may instead be in {rival.where}, so the largest scales stay in doubt."] if rival else []
        )
        sentences += [_outcome(trials, cut), cost.sentence() if cost else ""]
        yield Advice(" ".join(filter(None, sentences)), *remedy_commands(changes | (cut or {})))

    def _tried(self, pieces: Sequence[Inputs], dropped: Sequence[str]) -> "list[Audit]":
        """The audit of the default corrector's weights on each piece, or none where that would be slow."""
        setup, tests = self.auditor.setup, self.auditor.tests * len(pieces)
        if len(setup.footprint) > MAX_TRIAL_PIXELS:
            return []
        trials = []
        try:
            for piece in pieces:
                used = without_templates(piece, dropped)
                weights = _default_weights(setup if used is setup.inputs else replace(setup, source=used))
                weight_map = WeightMap("the trial", weights, fitted_templates=used.footprint.template_names)
                trials.append(self.again(replace(piece, weight_map=weight_map), tests=tests))
        except InputError:
            # A side of a step can be too small for the scales asked for. The user's own run will say so.
            return []
        return trials

    def _improves(self, trials: "Sequence[Audit]", cut: Scales | None) -> bool:
        if self.result.verdict is Verdict.FAIL:
            return cut is not None or all(trial.verdict is not Verdict.FAIL for trial in trials)
        return not trials or (cut is not None and cut != passing_scales([self.result], excuse_noise=True))

    def _scale_cut(self) -> Iterator[Advice]:
        cut = passing_scales([self.result])
        # A tracer is judged over all the gated scales together too, so a cut can change what it decides.
        if cut and self.result.tracer and self.result.data and (trials := self._again(**cut)):
            cut = cut if trials[0].verdict is Verdict.PASS else None
        if cut:
            sentence = f"These weights pass the gates{_within(cut)}. Cut the other scales, if your analysis can."
            yield Advice(sentence, Command("audit", cut))

    def _without_tracer(self) -> Iterator[Advice]:
        if not tracer_is_noisy(self.result):
            return
        cut = passing_scales(self._again(tracer=None) or [self.result], self._standing, excuse_noise=True)
        if cut is not None:
            sentence = (
                f"The tracer finds no erasure, but is too noisy to exclude it. Without it these weights pass"
                f"{_within(cut)}, which leaves signal in the templates tested only by their slopes."
            )
            yield Advice(sentence, Command("audit", {"tracer": None, **self._dropping(self.result.left_out), **cut}))

    def _again(self, **options: Any) -> "list[Audit]":
        """The audit of these weights with other options, or none where that would be slow or is refused."""
        if len(self.auditor.setup.footprint) <= MAX_TRIAL_PIXELS:
            with suppress(InputError):
                return [self.again(self.auditor.setup.inputs, tests=self.auditor.tests, **options)]
        return []

    @property
    def _standing(self) -> list[Band]:
        """Where a template left out traces contamination. A trial lacks that template, and would not see it."""
        return [gate.band for gate in self.result.gates if gate.id == LEFT_OUT and gate.band]

    def _faint_step(self) -> Iterator[str]:
        for step in self._diagnosis.steps[: not self.auditor.setup.blind]:
            if (sigmas := abs(step.size) / step.error) > FAINT_STEP_SIGMAS:
                yield f"There may be {step.phrase()} ({sigmas:.1f}σ). If the imaging differs there, give `regions`."

    def _missing_templates(self) -> Iterator[str]:
        supplied, remainder = self.result.inputs.templates, self.result.weights.remainder
        if missing := [name for name in self.weight_map.fitted_templates if name not in supplied]:
            yield f"Supply the templates that the file's header lists: {', '.join(missing)}."
        elif remainder == "unexplained" and not self._are_default:
            yield "A template seems to be missing: supply every map that the weights were fitted to."
        elif remainder == "unclear" and not self._are_default:
            yield "A template may be missing: check that every map in the fit was supplied."

    def _droppable(self, names: Sequence[str]) -> tuple[str, ...]:
        """A fit needs one template left."""
        names = tuple(dict.fromkeys(names))
        return names if set(self.auditor.setup.footprint.template_names) - set(names) else ()

    def _dropping(self, names: Sequence[str]) -> dict[str, list[str]]:
        return input_changes(False, (), self._droppable(names))

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        return Diagnosis(self.auditor.setup, self.result.limits)

    @property
    def _method_named(self) -> bool:
        return "method" in self.result.provenance.options

    @property
    def _default_method(self) -> dict[str, None]:
        return {"method": None} if self._method_named else {}

    @property
    def _method(self) -> dict[str, str]:
        """The corrector behind the weights, where they show it."""
        if self._method_named:
            return {}
        linear = self.weight_map.least_squares and self.result.weights.basis == "linear"
        return {"method": DEFAULT_METHOD if self._are_default else "linear" if linear else Needed("NAME")}

    @cached_property
    def _are_default(self) -> bool:
        setup = self.auditor.setup
        if setup.survey is None:
            return False
        return bool(np.std(self.weight_map.values / _default_weights(setup)) < SAME_WEIGHTS * self.auditor.signal_sd)


def _default_weights(setup: SurveySetup) -> Array:
    weights = Fitted(setup).correction.weights
    assert weights is not None
    return weights


def _with_signal(result: "Audit") -> tuple[str, ...]:
    return (*(result.tracer.holding if result.tracer else ()), *(result.slopes.suspects if result.slopes else ()))


def _outcome(trials: "Sequence[Audit]", cut: Scales | None) -> str:
    if not trials:
        return ""
    if cut is not None:
        noisy = ", though the tracer is too noisy to confirm it" * any(map(tracer_is_noisy, trials))
        return f"Tried here, they pass{_within(cut)}{noisy}."
    verdict = "still FAIL" if any(trial.verdict is Verdict.FAIL for trial in trials) else "are INCONCLUSIVE"
    return f"Tried here, they {verdict}, so more will be needed."


def _within(cut: Scales) -> str:
    return f" with {' and '.join(f'`{name}={value}`' for name, value in cut.items())}" if cut else ""
