"""Vetting every region and bin of a survey, and advising one mask, one set of regions and one set of templates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli.core.advice import Advice
from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.results import NOT_IN_JSON, Result
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import Runner, one_thread
from darksignal_cli.experiments.vet.layout import Layout
from darksignal_cli.experiments.vet.part import VettedPart, vet_part
from darksignal_cli.experiments.vet.templates import SignalTest, VettedTemplate
from darksignal_cli.geometry.base import Flags, Index
from darksignal_cli.geometry.sphere import transform_threads
from darksignal_cli.grading.diagnosis.diagnose import Diagnosis
from darksignal_cli.grading.diagnosis.dipole_cost import DipoleCost
from darksignal_cli.grading.diagnosis.remedy import input_changes, remedy_commands, remedy_sentence
from darksignal_cli.grading.diagnosis.steps import LARGE_SCALES
from darksignal_cli.grading.gates import Gates
from darksignal_cli.grading.regions import split, undivided
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.grading.tracer.templates import TemplateSignals, template_signals
from darksignal_cli.io.tracer import Tracer
from darksignal_cli.io.write.atomic import check_outputs
from darksignal_cli.io.write.provenance import provenance_cards
from darksignal_cli.mocks.matched_recipe import Assumptions
from darksignal_cli.statistics.outliers import WORST_LISTED, Outliers


@dataclass(frozen=True)
class AdviceCost:
    masked_pixels: int
    area_lost: float
    signal_erased: float
    """By choosing the outliers from the data, in the part where that is most."""
    dipole: DipoleCost | None


@dataclass(frozen=True)
class Vetted(Result):
    """With regions or bins, `templates` has each one's figures from the part where it matters most."""

    findings: tuple[str, ...]
    templates: tuple[VettedTemplate, ...]
    outliers: Outliers
    cost: AdviceCost
    next_steps: tuple[str, ...]
    not_tested: tuple[str, ...]
    parts: tuple[VettedPart, ...]
    changes: Mapping[str, Any] = field(metadata=NOT_IN_JSON, repr=False)
    layout: Layout = field(metadata=NOT_IN_JSON, repr=False)
    source: Inputs = field(metadata=NOT_IN_JSON, repr=False)

    @property
    def pixels(self) -> Index:
        """The RING or row-major pixel of each element of `kept`."""
        return self.layout.geometry.pixels

    @property
    def kept(self) -> Flags:
        return self.layout.kept

    def write_mask(self, path: str | Path) -> None:
        """The advised mask in MASK, and the advised regions in REGION."""
        check_outputs([Path(path)], [file.path for file in self.provenance.files])
        self.layout.write(Path(path), self.source, provenance_cards(self.provenance))

    def with_mask_at(self, path: str | Path) -> "Vetted":
        """With next steps that read the mask from where it has been written."""
        first, *rest = self.next_steps
        assert isinstance(first, Advice)
        return replace(
            self,
            next_steps=(
                Advice(first.sentence, *remedy_commands(self.changes, str(path), _weighted(self.source))),
                *rest,
            ),
        )


def vet(
    samples: Inputs | Mapping[str, Inputs],
    *,
    tracer: Tracer | None = None,
    blind: bool = False,
    assume: Assumptions | None = None,
    seed: int = 0,
    runner: Runner | None = None,
) -> Vetted:
    """Examine the result of `load` or `load_bins`, before any weights are made, on the `runner`'s cores."""
    bins = samples if isinstance(samples, Mapping) else {"": samples}
    if not bins or not all(isinstance(each, Inputs) and each.survey is not None for each in bins.values()):
        raise InputError("There is no map to vet. Load the data with their templates.")
    pieces = {name: split(inputs) for name, inputs in bins.items()}
    count, parts, regions, not_tested = sum(map(len, pieces.values())), [], [], []
    with one_thread(), transform_threads((runner or Runner()).processes):
        for name, inputs in bins.items():
            signals = template_signals(inputs, tracer) if tracer else None
            not_tested += [_named(name, f"{signals.untestable}.")] if signals and signals.untestable else []
            for region, piece in pieces[name].items():
                diagnosis = Diagnosis(SurveySetup.of(piece, assume, seed, blind), Gates())
                label = " ".join(filter(None, (region, name))) if count > 1 else ""
                parts.append(vet_part(label, diagnosis, _by_tracer(signals, blind), count))
                regions.append(region)
        first = next(iter(bins.values()))
        layout, templates = _layout(parts, regions), _merged_templates(parts)
        holding = [each.name for each in templates if each.holds_signal]
        dropped = holding if len(holding) < len(templates) else []
        steps = [part.diagnosis.step for part in parts if part.diagnosis.step]
        changes = input_changes(not layout.kept.all(), [None if first.regions else s.regions for s in steps], dropped)
        cost = _cost(first, layout, dropped, parts)
    files = tuple(dict.fromkeys(file for inputs in bins.values() for file in inputs.files))
    notes = tuple(dict.fromkeys(note for inputs in bins.values() for note in inputs.notes))
    whole = replace(undivided(first), files=files, notes=notes)
    return Vetted(
        *SurveySetup.of(tracer.recorded_in(whole) if tracer else whole, assume, seed).record(blind=blind),
        tuple(_findings(parts, templates)),
        templates,
        _merged_outliers(parts, layout),
        cost,
        (
            Advice(
                remedy_sentence(changes, cost.area_lost, "correct the map and grade the result"),
                *remedy_commands(changes, None, _weighted(first)),
            ),
        ),
        (*not_tested, *_not_tested(templates)),
        tuple(parts),
        changes,
        layout,
        first,
    )


def _weighted(inputs: Inputs) -> bool:
    return bool(inputs.survey and inputs.survey.multiplicative)


def _by_tracer(signals: TemplateSignals | None, blind: bool) -> dict[str, SignalTest] | None:
    if signals is None or signals.untestable:
        return None
    shown = [
        replace(each, significance=np.nan, implied_erasure=np.nan) if blind else each for each in signals.templates
    ]
    return {t.name: SignalTest(t.holds_signal, "tracer", t.sentence() if t.holds_signal else None) for t in shown}


def _layout(parts: Sequence[VettedPart], regions: Sequence[str]) -> Layout:
    """A pixel that any bin masks is masked in all. Each region is divided once, at the largest step of any bin."""
    geometries: list[Any] = [part.diagnosis.setup.footprint.geometry for part in parts]
    pixels = reduce(np.union1d, (each.pixels for each in geometries))
    kept, labels, names = np.ones(len(pixels), bool), np.zeros(len(pixels), int), dict[tuple[str, bool], int]()
    layout = Layout(replace(geometries[0], pixels=pixels), kept, labels, ())
    steps = [part.diagnosis.step for part in parts]
    for region, geometry, part in zip(regions, geometries, parts, strict=True):
        rows = layout.rows(geometry)
        kept[rows] &= part.diagnosis.kept
        own = [step for name, step in zip(regions, steps, strict=True) if step and name == region]
        side = max(own, key=lambda step: abs(step.size)).side_of(geometry) if own else np.zeros(len(rows), bool)
        for inside in (False, True) if own else (False,):
            name = "_".join(filter(None, (region, ("SOUTH", "NORTH")[inside] * bool(own)))) or "ALL"
            labels[rows[side == inside]] = names.setdefault((name, inside), len(names) + 1)
    return replace(layout, regions=tuple(name for name, _ in names))


def _cost(inputs: Inputs, layout: Layout, dropped: Sequence[str], parts: Sequence[VettedPart]) -> AdviceCost:
    footprint, rows = inputs.footprint, layout.rows(inputs.footprint.geometry)
    labels = layout.labels[rows] * layout.kept[rows]
    advised = [np.flatnonzero(labels == label) for label in np.unique(labels[labels > 0])]
    return AdviceCost(
        int(np.count_nonzero(~layout.kept)),
        float(np.average(~layout.kept[rows], weights=footprint.coverage)),
        max(part.erased_by_masking for part in parts),
        DipoleCost.of(footprint, inputs.regions.values() or [np.arange(len(footprint))], advised, dropped),
    )


def _merged_templates(parts: Sequence[VettedPart]) -> tuple[VettedTemplate, ...]:
    by_name: dict[str, list[VettedTemplate]] = {}
    for each in (template for part in parts for template in part.templates):
        by_name.setdefault(each.name, []).append(each)
    return tuple(max(own, key=lambda each: (bool(each.holds_signal), each.removes)) for own in by_name.values())


def _merged_outliers(parts: Sequence[VettedPart], layout: Layout) -> Outliers:
    """Its rows are the layout's."""
    sigmas, flagged = np.zeros(len(layout.kept)), np.zeros(len(layout.kept), bool)
    for part in parts:
        rows, own = layout.rows(part.diagnosis.setup.footprint.geometry), part.outliers.sigmas
        sigmas[rows] = np.where(np.abs(own) > np.abs(sigmas[rows]), own, sigmas[rows])
        flagged[rows[part.outliers.rows]] = True
    listed = sorted((each for part in parts for each in part.outliers.worst), key=lambda each: abs(each.sigmas))
    worst = sorted({each.pixel: each for each in listed}.values(), key=lambda each: -abs(each.sigmas))[:WORST_LISTED]
    share = max(part.outliers.variance_share for part in parts)
    return Outliers(int(flagged.sum()), share, tuple(worst), np.flatnonzero(flagged), sigmas)


def _findings(parts: Sequence[VettedPart], templates: Sequence[VettedTemplate]) -> Iterator[str]:
    yield from (f"{each.signal_evidence}" for each in templates if each.holds_signal)
    for part in parts:
        lines = list(part.faults)
        if rival := part.diagnosis.rival_step:
            lines.append(f"the step may instead be in {rival.where}, so audit with `lmin={LARGE_SCALES}`")
        if part.forced_loss > Gates().max_forced_loss:
            lines.append(f"so many templates that any fit loses {part.forced_loss:.2f} at {part.band.label}")
        if unlike := dict.fromkeys(gate.band.label for gate in part.resemblance.gates if gate.band):
            lines.append(f"power unlike the mocks' at {' and '.join(unlike)}, which no mask or region explains")
        yield from (_named(part.name, line) for line in lines)


def _not_tested(templates: Sequence[VettedTemplate]) -> Iterator[str]:
    if untested := [each.name for each in templates if each.holds_signal is None]:
        yield f"Signal in {', '.join(untested)}."
    if any(each.signal_test == "slopes" for each in templates):
        yield "Signal in a template that leaves its slope the same on every scale. That needs a `tracer`."
    if any(each.holds_signal for each in templates):
        yield "Contamination that a template with signal also traces, which the audit looks for."
    yield "Untraced structure that is neither a step in latitude nor well above the signal."
    yield "Any weights, which only the audit grades."


def _named(part: str, line: str) -> str:
    return f"{part}: {line}" if part else line
