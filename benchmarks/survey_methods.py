"""The survey recipes beside `whitened`, on mocks of the CatWISE footprint: the tables in docs/survey-methods.md.

    python benchmarks/survey_methods.py DATA_FOLDER [--hard | --controls] [METHOD ...]

Each method's figures are stored as it finishes. With no METHOD, the stored table is printed. `--hard` takes one mock
of each hard sky, and also knows the methods of the sys_mapping package, which must be installed to run them.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from hard_selections import Case, cases

import darksignal_cli as ds
from darksignal_cli.core.seeds import child_seed
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.geometry.bands import gate_bands
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.io.write.atomic import write_text
from darksignal_cli.mocks.responses import standardised_templates
from darksignal_cli.statistics.band_response import BandResponse, band_power
from darksignal_cli.statistics.jackknife import pooled

RESULTS = Path(__file__).parent / "results/survey_methods.json"
# Mocks of each of the two cases, and the most mocks for `controls`.
BUDGETS = {
    "linear": (8, 400),
    "whitened": (8, 400),
    "elastic-net": (8, 128),
    "iterative": (8, 64),
    "regressis-network": (8, 32),
    "regressis-forest": (3, 16),
    "sysnet": (3, 32),
}
HARD_RESULTS, HARD_SEED = RESULTS.with_name("hard_skies.json"), 314159
HARD_SKIES = (
    "none",
    "linear, template noise 0.5σ",
    "nonlinear, template noise 0.3σ",
    "nonlinear, template noise 0.5σ",
    "Quaia G < 20.5",
    "step in a sum",
    "wave in a sum",
    "three-way product",
)
# The package's cubic iterative fit, which is its only nonlinear one, and its joint additive and multiplicative fit.
SYS_MAPPING = ("ISD-3", "MCMC-comb")
CASES = {
    "zero": ds.Assumptions(contamination="none"),
    "nonlinear": ds.Assumptions(contamination="nonlinear", amplitude=0.08),
}


def measure(inputs: ds.Inputs, method: ds.Method, assume: ds.Assumptions, mocks: int) -> dict:
    setup, footprint = SurveySetup.of(inputs, assume, 0), inputs.footprint
    bands, trials, errors, seconds = gate_bands(footprint.geometry), [], [], []
    for index in range(mocks):
        world, start = setup.world(index), time.process_time()
        with one_thread():
            corrected = method.correct(world, child_seed(0, index)).corrected
        seconds.append(time.process_time() - start)
        errors.append(
            [footprint.span.variance(each) for each in (corrected - world.signal - world.noise, world.signal)]
        )
        trials.append({"power": band_power(footprint, bands, [world.signal, world.noise, corrected])})
    transfer = BandResponse.of(pooled(trials)["power"]).transfer.estimates()
    return {
        "transfer": [each.value for each in transfer],
        "margin": [(each.high - each.low) / 2 for each in transfer],
        "error": float(np.divide(*np.sum(errors, axis=0))),
        "cpu_seconds": float(np.median(seconds)),
    }


def measured(inputs: ds.Inputs, name: str) -> dict:
    mocks = BUDGETS[name][0]
    return {"mocks": mocks} | {case: measure(inputs, ds.Method(name), assume, mocks) for case, assume in CASES.items()}


def graded(inputs: ds.Inputs, name: str) -> dict:
    result = ds.controls(inputs, name, mocks=BUDGETS[name][1], fail_fast=True)
    return {"controls": {"verdict": result.verdict, "mocks": result.mocks, "reason": result.reason}}


def corrected_by(name: str, world: ds.World) -> np.ndarray:
    if name not in SYS_MAPPING:
        return ds.Method(name).correct(world, 0).corrected
    import sys_mapping

    survey = world.survey
    found = sys_mapping.run_decontamination(name, survey.values, standardised_templates(survey.footprint).T)
    return (1 + survey.values) * np.asarray(found["weights"]) - 1


def on_hard_sky(case: Case, name: str) -> dict:
    world, start = case.world(HARD_SEED, 0), time.process_time()
    with one_thread():
        corrected = corrected_by(name, world)
    seconds = time.process_time() - start
    return dict(zip(("error", "false_power"), case.score(world, corrected), strict=True)) | {"cpu_seconds": seconds}


def hard_table(methods: dict) -> str:
    lines = [f"| Selection | {' | '.join(f'`{name}`' for name in methods)} |", "| --- " * (1 + len(methods)) + "|"]
    for sky in HARD_SKIES:
        cells = (f"{own[sky]['error']:.3f}" if sky in own else "not run" for own in methods.values())
        lines.append(f"| {sky} | {' | '.join(cells)} |")
    seconds = (f"{np.median([each['cpu_seconds'] for each in own.values()]):.2g}" for own in methods.values())
    return "\n".join([*lines, f"| CPU seconds a fit | {' | '.join(seconds)} |"])


def stored(path: Path) -> dict:
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def table(rows: dict) -> str:
    lines = [
        "| Method | Mocks a case | Transfer at ℓ 2–9 | 10–29 | 30–128 | Error, zero | Error, nonlinear "
        "| CPU seconds a fit | `controls` |",
        "| --- " * 9 + "|",
    ]
    for name in filter(rows.__contains__, BUDGETS):
        row = rows[name]
        zero, verdict = row["zero"], row.get("controls")
        cells = [f"`{name}`", str(row["mocks"])]
        cells += [f"{value:.2f} ± {margin:.2f}" for value, margin in zip(zero["transfer"], zero["margin"], strict=True)]
        cells += [f"{row[case]['error']:.3f}" for case in CASES]
        cells.append(f"{np.mean([row[case]['cpu_seconds'] for case in CASES]):.2g}")
        cells.append(f"{verdict['verdict']} at {verdict['mocks']} mocks" if verdict else "not run")
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds catwise/ and quaia/")
    parser.add_argument("methods", nargs="*", metavar="METHOD")
    parser.add_argument("--hard", action="store_true")
    parser.add_argument("--controls", action="store_true", help="run the controls, in place of the figures")
    options = parser.parse_intermixed_args()
    path = HARD_RESULTS if options.hard else RESULTS
    for name in options.methods:
        if options.hard:
            every = cases(options.data)
            figures = {sky: on_hard_sky(every[sky], name) for sky in HARD_SKIES}
        else:
            inputs = ds.load(None, options.data / "catwise/templates.fits")
            figures = (graded if options.controls else measured)(inputs, name)
            figures = stored(path).get(name, {}) | figures
        write_text(path, json.dumps(stored(path) | {name: figures}, indent=2, ensure_ascii=False) + "\n")
    print((hard_table if options.hard else table)(stored(path)))


if __name__ == "__main__":
    main()
