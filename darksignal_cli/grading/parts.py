"""One verdict from those of every region and bin."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from darksignal_cli.core.advice import prefixed
from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.results import Verdict
from darksignal_cli.errors import InputError
from darksignal_cli.grading.controls.verdict import Graded
from darksignal_cli.grading.region_means import NormalisationCost, normalisation_cost
from darksignal_cli.grading.regions import split

MAX_PARTS = 200
OWN_MEANS = "The analysis gives each region its own mean density, by normalising its randoms there."


@dataclass(frozen=True)
class Part:
    name: str
    bin: str
    region: str
    result: Graded


@dataclass(frozen=True)
class GradedParts(Graded):
    parts: tuple[Part, ...]
    normalisation: dict[str, tuple[NormalisationCost, ...]]
    """By bin."""


def grade_parts(
    grade: Callable[..., Graded], samples: Inputs | Mapping[str, Inputs], *arguments: Any, **options: Any
) -> GradedParts:
    """Run `controls` or `audit`, with these arguments, on each region of each bin.

    Any one part can FAIL the whole, so the chance of a false FAIL is shared among them. A PASS needs them all,
    and so is no more likely to be false than any one of theirs.
    """
    bins = {"": samples} if isinstance(samples, Inputs) else samples
    pieces = [(name, region, each) for name, inputs in bins.items() for region, each in split(inputs).items()]
    if not 1 <= len(pieces) <= MAX_PARTS:
        raise InputError(f"There are {len(pieces)} regions and bins; there may be 1 to {MAX_PARTS}.")
    parts = []
    for name, region, inputs in pieces:
        label = " ".join(filter(None, (region, name))) or "all"
        try:
            parts.append(Part(label, name, region, grade(inputs, *arguments, **options, tests=len(pieces))))
        except InputError as error:
            raise InputError(f"{label}: {error}") from error
    # Under --blind the mocks for the cost take the default spectrum, and not the data's.
    seen = {name: replace(each, survey=None) if options.get("blind") else each for name, each in bins.items()}
    costs = {
        name: normalisation_cost(each, options.get("assume"), options.get("seed", 0)) for name, each in seen.items()
    }
    first, whole = parts[0].result, next(iter(bins.values()))
    files = tuple(dict.fromkeys(file for part in parts for file in part.result.provenance.files))
    summary = replace(
        first.inputs,
        pixels=max(len(each.footprint) for each in bins.values()),
        templates=whole.footprint.template_names,
        notes=tuple(dict.fromkeys(note for part in parts for note in part.result.inputs.notes)),
    )
    return GradedParts(
        replace(first.provenance, files=files, options=first.provenance.options | {"parts": [p.name for p in parts]}),
        summary,
        *overall_verdict(parts),
        _merged(parts, lambda result: result.tested),
        _merged(parts, lambda result: result.not_tested),
        (*_merged(parts, lambda result: result.assumptions), *([OWN_MEANS] if any(costs.values()) else [])),
        tuple(replace(gate, control=f"{gate.control} in {part.name}") for part in parts for gate in part.result.gates),
        tuple(parts),
        costs,
    )


def overall_verdict(parts: list[Part]) -> tuple[Verdict, str]:
    for verdict, verb in ((Verdict.FAIL, "failed"), (Verdict.INCONCLUSIVE, "stayed undecided")):
        if found := [part for part in parts if part.result.verdict is verdict]:
            return (
                verdict,
                f"{len(found)} of {len(parts)} regions and bins {verb}; in {found[0].name}, {found[0].result.reason}",
            )
    return Verdict.PASS, f"all {len(parts)} regions and bins pass; in {parts[0].name}, {parts[0].result.reason}"


def _merged(parts: list[Part], lines: Callable[[Graded], Iterable[str]]) -> tuple[str, ...]:
    """A line that every part has stands once. Any other names its parts."""
    owners: dict[str, list[str]] = {}
    for part in parts:
        for line in lines(part.result):
            owners.setdefault(line, []).append(part.name)
    return tuple(
        line if len(names) == len(parts) else prefixed(f"{', '.join(names)}: ", line) for line, names in owners.items()
    )
