"""The changes to a user's inputs that would mend them, as commands."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from darksignal_cli.core.advice import Advice, Command, NewFile, correct_then_audit

# As `mask` or `regions`, this stands for the file that vet writes.
ADVISED_MASK = NewFile("mask.fits")
SCALES = ("lmin", "lmax")


def remedy_commands(
    changes: Mapping[str, Any], mask_file: str | None = None, weights: bool = True
) -> tuple[Command, ...]:
    """Make weights with these `changes` and audit them, after writing the mask unless `mask_file` already holds it.

    A map that is corrected by subtraction has no `weights` to audit, so its method is graded instead.
    """
    if mask_file:
        changes = {name: mask_file if value is ADVISED_MASK else value for name, value in changes.items()}
    make, check = correct_then_audit()
    make = replace(make, changes={**make.changes, **{k: v for k, v in changes.items() if k not in SCALES}})
    write = [Command("vet", {"out_mask": ADVISED_MASK})] * any(value is ADVISED_MASK for value in changes.values())
    # The audit must still see a template left out of the fit, to tell whether it also traces contamination.
    seen = {name: value for name, value in changes.items() if name != "exclude_templates"}
    check = replace(check, changes={**check.changes, **seen}) if weights else Command("controls", changes)
    return *write, make, check


def input_changes(masked: bool, regions: Collection[str | None], dropped: Sequence[str]) -> dict[str, Any]:
    """`regions` has an entry for each step: the option that divides the sky there, or None if only labels can."""
    changes: dict[str, Any] = {"mask": ADVISED_MASK} if masked else {}
    if regions:
        changes["regions"] = (len(set(regions)) == 1 and next(iter(regions))) or ADVISED_MASK
    return changes | ({"exclude_templates": list(dict.fromkeys(dropped))} if dropped else {})


def remedy_sentence(changes: Mapping[str, Any], area_lost: float, last: str) -> str:
    actions = {
        "mask": f"mask {area_lost:.2%} of the area",
        "regions": "fit each side of the step apart",
        "exclude_templates": f"leave out {', '.join(changes.get('exclude_templates', ()))}",
    }
    said = "".join(f"{action}, " for option, action in actions.items() if option in changes)
    sentence = f"{said}{'then ' * bool(said)}{last}."
    return sentence[0].upper() + sentence[1:]


def joint_steps(steps: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    """One next step for several regions and bins, from the first of each one's own, since they are run together."""
    if not all(each and _drops_tracer(each[0]) for each in steps.values()):
        # One part's doubt is not settled by dropping the tracer for the sake of another.
        steps = {name: [step for step in each if not _drops_tracer(step)] for name, each in steps.items()}
    firsts = {name: each[0] for name, each in steps.items() if each}
    advised = {name: each for name, each in firsts.items() if isinstance(each, Advice) and each.commands}
    owners: dict[str, list[str]] = {}
    for name, each in firsts.items():
        owners.setdefault(each.sentence if isinstance(each, Advice) else each, []).append(name)
    sentence = " ".join(
        line if len(names) == len(steps) else f"{', '.join(names)}: {line}" for line, names in owners.items()
    )
    if not advised:
        return (sentence,) if sentence else ()
    last = [command for each in advised.values() for command in each.commands if command.name != "vet"]
    changes = {name: value for command in last for name, value in command.changes.items()}

    def values_of(option: str) -> list[Any]:
        return [command.changes[option] for command in last if option in command.changes]

    changes |= {
        option: pick(values_of(option)) for option, pick in zip(SCALES, (max, min), strict=True) if values_of(option)
    }
    regions = [None if isinstance(value, NewFile) else value for value in values_of("regions")]
    changes |= input_changes("mask" in changes, regions, [n for names in values_of("exclude_templates") for n in names])
    if changes.get("lmin", 0) > changes.get("lmax", float("inf")):
        return (f"{sentence} No one range of scales suits them all.",)
    if changes.pop("weights", None):
        del changes["out"]
        return (Advice(sentence, *remedy_commands(changes)),)
    return (Advice(sentence, Command(last[0].name, changes)),)


def _drops_tracer(step: str) -> bool:
    return isinstance(step, Advice) and any("tracer" in command.changes for command in step.commands)
