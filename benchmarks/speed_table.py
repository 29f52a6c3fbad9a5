"""Rewrites the tables in docs/speed.md from benchmarks/results/speed.json: python benchmarks/speed_table.py"""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from speed_cases import CASES, COMMANDS, SCALED, SIZES

RESULTS = Path(__file__).absolute().parent / "results/speed.json"
PAGE = RESULTS.parents[2] / "docs/speed.md"

Result = dict[str, Any]
Finding = tuple[str, bool]


def write_tables(results: dict[str, Result]) -> None:
    machines = " and ".join(sorted({result["hardware"] for result in results.values()}))
    parts = {"targets": _targets(results), "commands": _commands(results), "hardware": [f"Measured on {machines}."]}
    page = PAGE.read_text()
    for name, lines in parts.items():
        before, _, after = re.split(f"(?s)(?<=<!-- {name} -->\n)(.*)(?=<!-- end of {name} -->)", page)
        page = before + "".join(f"{line}\n" for line in lines) + after
    PAGE.write_text(page)


def _seconds(value: float) -> str:
    return f"{value:.{2 if value < 1 else 1 if value < 100 else 0}f}"


def _gb(result: Result) -> str:
    return f"{result['bytes'] / 1e9:.2f} GB"


def _faster(times: int) -> Callable[[Result, Result], Finding]:
    def judge(own: Result, recipe: Result) -> Finding:
        ratio = recipe["cpu"] / own["cpu"]
        return f"{ratio:.1f} times: {_seconds(own['cpu'])} against {_seconds(recipe['cpu'])} s CPU", ratio >= times

    return judge


def _within(seconds: float, gigabytes: float | None = None) -> Callable[[Result], Finding]:
    def judge(result: Result) -> Finding:
        fits = gigabytes is None or result["bytes"] < gigabytes * 1e9
        text = f"{_seconds(result['wall'])} s wall" + (f", {_gb(result)}" if gigabytes else "")
        return text, result["wall"] < seconds and fits

    return judge


def _outside(result: Result) -> Finding:
    share = 1 - result["inside"] / result["cpu"]
    return f"{share:.1%} of CPU time, at {result['inside'] / result['fits']:.2f} s a fit", share < 0.1


def _growth(small: Result, large: Result) -> Finding:
    time, memory = large["cpu"] / small["cpu"], large["bytes"] / small["bytes"]
    return f"{time:.1f} times the CPU time, {memory:.1f} times the memory", max(time, memory) <= 13


def _speed_up(one: Result, two: Result, copies: Result | None = None) -> Finding:
    ratio = one["wall"] / two["wall"]
    text = f"{ratio:.2f} times: {_seconds(two['wall'])} against {_seconds(one['wall'])} s wall"
    return text + (f". Two separate runs reach {2 * one['wall'] / copies['wall']:.2f}" if copies else ""), ratio >= 1.8


WHITENED, NETWORK, FOREST = (
    f"fit-{name}/catwise/api" for name in ("whitened", "regressis-network", "regressis-forest")
)
WORKERS = ("one-worker", "two-workers", "two-copies")
TARGETS: list[tuple[str, str, Callable[..., Finding], list[str]]] = [
    ("One `whitened` fit on CatWISE", "10 times faster than the network recipe", _faster(10), [WHITENED, NETWORK]),
    ("The same", "150 times faster than the forest recipe", _faster(150), [WHITENED, FOREST]),
    ("`controls` on CatWISE", "3 times faster than one forest fit", _faster(3), ["controls/catwise/cli", FOREST]),
    ("`controls` for a slow corrector", "Under 10% outside it", _outside, ["slow-corrector/catwise/cli"]),
    ("`controls` at DESI size, two cores", "Under 180 s and 2 GB", _within(180, 2), ["two-cores/desi/cli"]),
    ("`correct` at DES size", "Under 60 s and 4 GB", _within(60, 4), ["correct/des/cli"]),
    *(
        (f"Ten times the pixels: `{name}`", "At most 13 times", _growth, [f"{name}/desi/cli", f"{name}/desi10/cli"])
        for name in SCALED
    ),
    ("Two workers, on CatWISE", "1.8 times one", _speed_up, [f"{name}/catwise/cli" for name in WORKERS]),
    (
        "Two workers, at DESI size with `--mocks 8`",
        "1.8 times one",
        _speed_up,
        [f"{name}-short/desi/cli" for name in WORKERS[:2]],
    ),
    ("`darksignal --help`", "0.3 s", _within(0.3), ["help/flat/cli"]),
    ("`darksignal inject --rho 0.3 --method linear`", "1.5 s", _within(1.5), ["first-result/flat/cli"]),
]


def _targets(results: dict[str, Result]) -> Iterator[str]:
    yield "| What | Target | Measured | Met |\n| --- | --- | --- | --- |"
    for what, target, judge, cases in TARGETS:
        # A ratio means something only within one run.
        if all(case in results for case in cases) and len({results[case]["run"] for case in cases}) == 1:
            measured, met = judge(*(results[case] for case in cases))
            yield f"| {what} | {target} | {measured} | {'Yes' if met else '**No**'} |"
        else:
            yield f"| {what} | {target} | not run | |"


def _commands(results: dict[str, Result]) -> Iterator[str]:
    def cell(name: str, size: str) -> str:
        cli, api = (results.get(f"{name}/{size}/{way}") for way in ("cli", "api"))
        if cli is None:
            return "not run" if f"{name}/{size}/cli" in CASES else ""
        return f"{_seconds(cli['cpu'])}" + (f" ({_seconds(api['cpu'])})" if api else "") + f" s, {_gb(cli)}"

    yield f"| Job | {' | '.join(SIZES.values())} |\n|{' --- |' * (len(SIZES) + 1)}"
    for name in COMMANDS:
        yield f"| `{name}` | {' | '.join(cell(name, size) for size in SIZES)} |"


if __name__ == "__main__":
    write_tables(json.loads(RESULTS.read_text()))
