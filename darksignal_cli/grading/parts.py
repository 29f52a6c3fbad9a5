"""One verdict from those of every region and bin."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from darksignal_cli.core.advice import prefixed
from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.results import Verdict
from darksignal_cli.core.seeds import child_seed
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.bands import Band
from darksignal_cli.grading.band_verdicts import BandVerdict
from darksignal_cli.grading.controls.verdict import Graded
from darksignal_cli.grading.diagnosis.remedy import joint_steps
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
    next_steps: tuple[str, ...]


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
    parts, seed = [], options.get("seed", 0)
    for name, region, inputs in pieces:
        label = " ".join(filter(None, (region, name))) or "all"
        # Under one seed, bins on one footprint would get the same mocks, and so the same chance errors.
        own = options | {"seed": child_seed(seed, "part", label) if len(pieces) > 1 else seed}
        try:
            parts.append(Part(label, name, region, grade(inputs, *arguments, **own, tests=len(pieces))))
        except InputError as error:
            raise InputError(f"{label}: {error}") from error
    # In a blind run the mocks for the cost take the default spectrum, and not the data's.
    seen = {name: replace(each, survey=None) if options.get("blind") else each for name, each in bins.items()}
    costs = {name: normalisation_cost(each, options.get("assume"), seed) for name, each in seen.items()}
    first, whole = parts[0].result, next(iter(bins.values()))
    files = tuple(dict.fromkeys(file for part in parts for file in part.result.provenance.files))
    summary = replace(
        first.inputs,
        pixels=max(len(each.footprint) for each in bins.values()),
        templates=whole.footprint.template_names,
        notes=tuple(dict.fromkeys(note for part in parts for note in part.result.inputs.notes)),
    )
    unsettled = [part for part in parts if part.result.verdict is not Verdict.PASS]
    return GradedParts(
        replace(
            first.provenance,
            seed=seed,
            files=files,
            options=first.provenance.options | {"parts": [p.name for p in parts]},
        ),
        summary,
        *overall_verdict(parts),
        _merged(parts, lambda result: result.tested),
        _merged(parts, lambda result: result.not_tested),
        (*_merged(parts, lambda result: result.assumptions), *([OWN_MEANS] if any(costs.values()) else [])),
        tuple(replace(gate, control=f"{gate.control} in {part.name}") for part in parts for gate in part.result.gates),
        tuple(parts),
        costs,
        joint_steps({part.name: getattr(part.result, "next_steps", ()) for part in unsettled or parts}),
        bands=tuple(_worst_in(each.band, parts) for each in first.bands),
    )


def overall_verdict(parts: list[Part]) -> tuple[Verdict, str]:
    for verdict, verb in ((Verdict.FAIL, "failed"), (Verdict.INCONCLUSIVE, "stayed undecided")):
        if found := [part for part in parts if part.result.verdict is verdict]:
            return (
                verdict,
                f"{len(found)} of {len(parts)} regions and bins {verb}; in {found[0].name}, {found[0].result.reason}",
            )
    return Verdict.PASS, f"all {len(parts)} regions and bins pass; in {parts[0].name}, {parts[0].result.reason}"


def _worst_in(band: Band, parts: list[Part]) -> BandVerdict:
    """A smaller region has wider bands, so each of those that overlap this one counts."""
    found = {each.verdict for part in parts for each in part.result.bands if each.band.overlaps(band)}
    return BandVerdict(band, next(v for v in (Verdict.FAIL, Verdict.INCONCLUSIVE, Verdict.PASS) if v in found))


def _merged(parts: list[Part], lines: Callable[[Graded], Iterable[str]]) -> tuple[str, ...]:
    """A line that every part has stands once. Any other names its parts."""
    owners: dict[str, list[str]] = {}
    for part in parts:
        for line in lines(part.result):
            owners.setdefault(line, []).append(part.name)
    return tuple(
        line if len(names) == len(parts) else prefixed(f"{', '.join(names)}: ", line) for line, names in owners.items()
    )
