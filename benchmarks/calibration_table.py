"""The tables of docs/calibration.md, from the results of calibration.py with one seed or several.

python benchmarks/calibration_table.py RESULTS.json …
"""

import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.stats import beta
from weight_families import METHODS, PICKED_SUPPLIED

TIERS = {"tier_1": "Tier 1", "tier_2": "Tier 2", "tier_3": "Tier 3", "controls": "`controls`"}


def cannot_see(tier: str, case: dict) -> bool:
    """Cases outside what the tier claims. They are counted apart, and shown."""
    leaves_contamination_only = case["lost"] <= 0.15 and case["label"] == "bad" and "nonlinear" in case["setting"]
    if tier == "controls":
        return leaves_contamination_only and case["family"] in ("linear", "linear + squares")
    return case["family"] == PICKED_SUPPLIED or (
        tier == "tier_1" and leaves_contamination_only and case["family"] == "linear"
    )


def rate(hits: int, total: int) -> str:
    """With the one-sided 95% Clopper–Pearson bound."""
    bound = beta.ppf(0.95, hits + 1, total - hits) if hits < total else 1.0
    return f"{hits} of {total}: {hits / total:.1%} (≤ {bound:.1%})" if total else "–"


def verdicts(results: dict) -> dict[str, list[dict]]:
    labels = {(each["setting"], each["family"]): each for each in results["labels"]}
    controls = {(each["setting"], each["family"]): each for each in results["controls"]}
    found: dict[str, list[dict]] = {tier: [] for tier in TIERS}
    for audit in results["audits"]:
        key = audit["setting"], audit["family"]
        case = labels[key] | audit
        found["tier_1"].append(case | {"verdict": audit["tier_1"]})
        found["tier_2"].append(case | {"verdict": audit["tier_2"]})
        if key in controls:
            of_method = controls[key]["if_data_pass"]
            third = audit["if_controls_pass"] if of_method == "PASS" or audit["tier_2"] == "FAIL" else of_method
            found["tier_3"].append(case | {"verdict": third})
    found["controls"] = [labels[key] | {"verdict": each["verdict"]} for key, each in controls.items()]
    return found


def count(cases: list[dict], label: str, verdict: str) -> tuple[int, int]:
    labelled = [case for case in cases if case["label"] == label]
    return sum(case["verdict"] == verdict for case in labelled), len(labelled)


def decisive(cases: list[dict]) -> str:
    return f"{np.mean([case['verdict'] != 'INCONCLUSIVE' for case in cases]):.1%} of {len(cases)}"


def main() -> None:
    runs = [verdicts(json.loads(Path(name).read_text())) for name in sys.argv[1:]]
    found = {tier: [case for run in runs for case in run[tier]] for tier in TIERS}
    print(
        "| | Bad weights that PASS | The same, without the cases it cannot see | Sound weights that FAIL | Decisive |"
    )
    print("| --- " * 5 + "|")
    for tier, cases in found.items():
        visible = [case for case in cases if not cannot_see(tier, case)]
        rates = count(cases, "bad", "PASS"), count(visible, "bad", "PASS"), count(cases, "sound", "FAIL")
        print(f"| {TIERS[tier]} | " + " | ".join(rate(*each) for each in rates) + f" | {decisive(cases)} |")

    print("\n| Tier 2, each run | Bad weights that PASS | Sound weights that FAIL | Decisive |\n" + "| --- " * 4 + "|")
    for name, cases in zip(sys.argv[1:], (run["tier_2"] for run in runs), strict=True):
        errors = ("{} of {}".format(*count(cases, *wrong)) for wrong in (("bad", "PASS"), ("sound", "FAIL")))
        print(f"| {Path(name).stem} | {' | '.join(errors)} | {decisive(cases)} |")

    print("\n| Family | Label | " + " | ".join(TIERS.values()) + " |\n" + "| --- " * 6 + "|")
    for family in METHODS:
        for label in ("sound", "borderline", "bad"):
            cells = []
            for tier, cases in found.items():
                own = [case for case in cases if (case["family"], case["label"]) == (family, label)]
                tally = Counter(case["verdict"] for case in own)
                mark = " †" * any(cannot_see(tier, case) for case in own)
                cells.append(f"{tally['PASS']} / {tally['INCONCLUSIVE']} / {tally['FAIL']}{mark}" if own else "–")
            if cells[0] != "–":
                print(f"| {family} | {label} | " + " | ".join(cells) + " |")

    print("\n| In-sample boosting | Rated high risk | Transfer error by band, rms |\n| --- | --- | --- |")
    for family in (name for name in METHODS if name.startswith("boosting") and "folds" not in name):
        cases = [case for case in found["tier_2"] if case["family"] == family]
        errors = np.array([np.subtract(case["estimated_transfer"], case["realised_transfer"]) for case in cases])
        rms = ", ".join(f"{each:.3f}" for each in np.sqrt(np.mean(errors**2, axis=0)))
        print(f"| {family} | {sum(case['risk'] == 'high' for case in cases)} of {len(cases)} | {rms} |")


if __name__ == "__main__":
    main()
