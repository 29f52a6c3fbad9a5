"""Rewrites the tables in docs/speed.md from benchmarks/results/speed.json: python benchmarks/speed_table.py"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from speed_cases import CASES, COMMANDS, SIZES

RESULTS = Path(__file__).absolute().parent / "results/speed.json"
PAGE = RESULTS.parents[2] / "docs/speed.md"

Result = dict[str, Any]


def write_tables(results: dict[str, Result]) -> None:
    machines = " and ".join(sorted({result["hardware"] for result in results.values()}))
    parts = {"ratios": _ratios(results), "commands": _commands(results), "hardware": [f"Measured on {machines}."]}
    page = PAGE.read_text()
    for name, lines in parts.items():
        before, _, after = re.split(f"(?s)(?<=<!-- {name} -->\n)(.*)(?=<!-- end of {name} -->)", page)
        page = before + "".join(f"{line}\n" for line in lines) + after
    PAGE.write_text(page)


def _seconds(value: float) -> str:
    return f"{value:.{2 if value < 1 else 1 if value < 100 else 0}f}"


def _gb(result: Result) -> str:
    return f"{result['bytes'] / 1e9:.2f} GB"


# What is timed, against what, and the clock of each. A yardstick is always one core's CPU time.
RATIOS = [
    (
        "One `whitened` fit on CatWISE",
        "fit-whitened/catwise/api",
        "cpu",
        "regressis network fits",
        "fit-regressis-network/catwise/api",
    ),
    *(
        (what, f"controls-{given}/catwise/cli", "cpu", "regressis forest fits", "fit-regressis-forest/catwise/api")
        for what, given in {"`controls` on its templates": "templates", "The same with its counts": "counts"}.items()
    ),
    *(
        (what, f"{job}/cli", "wall", "LightGBM fits at Rubin size", "fit-gbm/rubin/api")
        for what, job in {
            "`correct` at Rubin size": "correct-two-cores/rubin",
            "`audit --data` at Rubin size": "audit-two-cores/rubin",
            "The same with five bins": "audit-five-bins/rubin",
            "`controls` at Rubin size": "controls-two-cores/rubin",
        }.items()
    ),
    *(
        (what, f"{job}/rubin1024/cli", "cpu", "runs at Rubin size", f"{job}/rubin/cli")
        for what, job in {"`correct` at ten times that size": "correct", "`audit --data` there": "audit-data"}.items()
    ),
]


def _ratios(results: dict[str, Result]) -> Iterator[str]:
    yield "| What | Seconds | Memory | Costs as much as |\n| --- | --- | --- | --- |"
    for what, case, clock, unit, yardstick in RATIOS:
        # A ratio means something only within one run.
        if case in results and results[case]["run"] == results.get(yardstick, {}).get("run"):
            own, other = results[case][clock], results[yardstick]["cpu"]
            cost = f"{own / other:.2g} {unit}, of {_seconds(other)} s each"
            yield f"| {what} | {_seconds(own)} ({clock.replace('cpu', 'CPU')}) | {_gb(results[case])} | {cost} |"
        else:
            yield f"| {what} | not run | | |"


def _commands(results: dict[str, Result]) -> Iterator[str]:
    def cell(name: str, size: str) -> str:
        cli, api = (results.get(f"{name}/{size}/{way}") for way in ("cli", "api"))
        if cli is None:
            return "not run" if f"{name}/{size}/cli" in CASES else ""
        return "/".join([_seconds(cli["cpu"]), _seconds(api["cpu"]) if api else "–", f"{cli['bytes'] / 1e9:.1f}"])

    yield f"| Job | {' | '.join(SIZES.values())} |\n|{' --- |' * (len(SIZES) + 1)}"
    for name in (name for name, job in COMMANDS.items() if SIZES.keys() & set(job.sizes)):
        yield f"| `{name}` | {' | '.join(cell(name, size) for size in SIZES)} |"


if __name__ == "__main__":
    write_tables(json.loads(RESULTS.read_text()))
