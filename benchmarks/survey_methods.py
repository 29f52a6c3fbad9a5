"""The survey recipes beside `whitened`, on mocks of the CatWISE footprint: the table in docs/survey-methods.md.

    python benchmarks/survey_methods.py DATA_FOLDER [METHOD ...]

Each method's figures are stored as it finishes. With no METHOD, the stored table is printed.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

import darksignal_cli as ds
from darksignal_cli.core.seeds import child_seed
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.geometry.bands import gate_bands
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.io.write.atomic import write_text
from darksignal_cli.statistics.band_response import BandResponse, band_power
from darksignal_cli.statistics.jackknife import pooled

RESULTS = Path(__file__).parent / "results/survey_methods.json"
# Mocks of each of the two cases, and the most mocks for `controls`, which needs 64 fits before its first look.
BUDGETS = {
    "linear": (8, 400),
    "whitened": (8, 400),
    "elastic-net": (8, 128),
    "iterative": (8, 64),
    "regressis-network": (8, 0),
    "regressis-forest": (3, 0),
    "sysnet": (3, 0),
}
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


def grade(inputs: ds.Inputs, name: str) -> dict:
    mocks, most = BUDGETS[name]
    row = {"mocks": mocks} | {case: measure(inputs, ds.Method(name), assume, mocks) for case, assume in CASES.items()}
    if most:
        result = ds.controls(inputs, name, mocks=most)
        row["controls"] = {"verdict": result.verdict, "mocks": result.mocks, "reason": result.reason}
    return row


def stored() -> dict:
    return json.loads(RESULTS.read_text(encoding="utf-8")) if RESULTS.exists() else {}


def table(rows: dict) -> str:
    lines = [
        "| Method | Mocks a case | Transfer at ℓ 2–9 | 10–29 | 30–128 | Error, zero | Error, nonlinear "
        "| CPU seconds a fit | `controls` |",
        "| --- " * 9 + "|",
    ]
    for name in filter(rows.__contains__, BUDGETS):
        row = rows[name]
        zero, graded = row["zero"], row.get("controls")
        cells = [f"`{name}`", str(row["mocks"])]
        cells += [f"{value:.2f} ± {margin:.2f}" for value, margin in zip(zero["transfer"], zero["margin"], strict=True)]
        cells += [f"{row[case]['error']:.3f}" for case in CASES]
        cells.append(f"{np.mean([row[case]['cpu_seconds'] for case in CASES]):.2g}")
        cells.append(f"{graded['verdict']} at {graded['mocks']} mocks" if graded else "not run")
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    survey = ds.load(None, Path(sys.argv[1]) / "catwise/templates.fits")
    for chosen in sys.argv[2:]:
        figures = grade(survey, chosen)
        write_text(RESULTS, json.dumps(stored() | {chosen: figures}, indent=2, ensure_ascii=False) + "\n")
    print(table(stored()))
