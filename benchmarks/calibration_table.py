"""The tables of docs/calibration.md, from the results of calibration.py with one seed or several.

python benchmarks/calibration_table.py RESULTS.jsonl …
"""

import json
import sys
from collections import Counter
from pathlib import Path

from scipy.stats import beta
from weight_families import METHODS

VERDICTS, LABELS = ("PASS", "INCONCLUSIVE", "FAIL"), ("sound", "borderline", "bad")
COLUMNS = ("Bad that PASS", "Sound that FAIL", "Decisive")


def share(flags: list[bool], bounded: bool = False) -> str:
    """`bounded` adds the one-sided 95% Clopper–Pearson bound."""
    hits, total = sum(flags), len(flags)
    if not total:
        return "–"
    bound = beta.ppf(0.95, hits + 1, total - hits) if hits < total else 1.0
    return f"{hits} of {total}: {hits / total:.1%}" + f" (≤ {bound:.1%})" * bounded


def rates(cases: list[dict], bounded: bool = False) -> list[str]:
    wrong = (
        [c["verdict"] == verdict for c in cases if c["label"] == label]
        for label, verdict in (("bad", "PASS"), ("sound", "FAIL"))
    )
    return [*(share(each, bounded) for each in wrong), share([case["verdict"] != "INCONCLUSIVE" for case in cases])]


def limit_holds(cases: list[dict]) -> str:
    return share([case["false_power"] <= case["false_power_limit"] for case in cases])


def table(columns: tuple[str, ...], rows: dict[str, list[str]]) -> None:
    lines = [columns, ["---"] * len(columns), *([name, *cells] for name, cells in rows.items())]
    print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n", end="\n\n")


def tallies(cases: list[dict], name: str) -> list[str]:
    counts = Counter((case["label"], case["verdict"]) for case in cases if case["weights"] == name)
    return [" / ".join(str(counts[label, verdict]) for verdict in VERDICTS) for label in LABELS]


def main() -> None:
    records = [json.loads(line) for name in sys.argv[1:] for line in Path(name).read_text().splitlines()]
    audits, controls = ([each for each in records if each["kind"] == kind] for kind in ("audit", "controls"))
    headline = {
        "`audit --data`": audits,
        "Its verdicts for bands above ℓ = 10": [band for each in audits for band in each["bands"] if band["low"] >= 10],
        "`audit`, weights alone": [each | {"verdict": each["without_data"]} for each in audits if each["without_data"]],
        "`controls` with the data": controls,
    }
    table(("", *COLUMNS), {name: rates(cases, True) for name, cases in headline.items()})
    # For weights far from any selection the limit is little more than their own distance, and tests nothing.
    near = [each for each in audits if each["weights"] in ("whitened", "faint noise", "true")]
    families = dict.fromkeys(each["family"] for each in audits)
    rows = {
        name: [
            *rates([e for e in audits if e["family"] == name]),
            limit_holds([e for e in near if e["family"] == name]),
        ]
        for name in families
    }
    table(("Selection", *COLUMNS, "The limit holds"), rows | {"All": [*rates(audits), limit_holds(near)]})
    for cases in (audits, controls):
        names = [name for name in METHODS if any(case["weights"] == name for case in cases)]
        table(("Weights", *LABELS), {name: tallies(cases, name) for name in names})


if __name__ == "__main__":
    main()
