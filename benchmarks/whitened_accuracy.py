"""The error of `whitened` on hard skies, and whether its posterior covers it: the table in docs/whitened.md.

python benchmarks/whitened_accuracy.py DATA_FOLDER [--mocks N] [CASE ...]
"""

import argparse
from pathlib import Path

import numpy as np
from hard_selections import Case, cases

import darksignal_cli as ds
from darksignal_cli.core.corrector import apply_prediction
from darksignal_cli.core.seeds import stream
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.methods.whitened.reference import WhitenedReference

# The corrector was developed on other seeds.
SEED = 271828
DRAWS = 40
BOOSTED_MOCKS = 2
# Skies with nothing to remove are cheap, and get this many times the mocks. Only the first have draws.
NULL_FACTOR = 10


def row(case: Case, mocks: int) -> str:
    scores, held, others, bent = [], [], {"linear": [], "gbm": []}, []
    for index in range(mocks * (NULL_FACTOR if case.selection is None else 1)):
        world = case.world(SEED, index)
        fit, footprint = WhitenedReference(world.survey), world.survey.footprint
        corrected, linear = (
            apply_prediction(world.survey, fit.response).corrected,
            ds.Method("linear").correct(world, 0),
        )
        scores.append(case.score(world, corrected))
        others["linear"].append(case.score(world, linear.corrected)[0])
        bent.append(np.std(fit.response - linear.prediction) > 0.2 * np.std(linear.prediction))
        if index < BOOSTED_MOCKS:
            others["gbm"].append(case.score(world, ds.Method("gbm").correct(world, index).corrected)[0])
        if index < mocks:
            # Every draw shares linear regression's chance overlap with the signal, so the truth is given it too.
            clean = world.signal + world.noise
            left = corrected - (clean - footprint.span.project(clean))
            draws = [(draw - fit.response) / (1 + fit.response) for draw in fit.draws(DRAWS, stream(SEED, index))]
            true, *drawn = case.large_scale_power([left, *draws])
            held.append(true <= np.quantile(drawn, 0.95))
    (error, false_power), worst = np.mean(scores, axis=0), np.max(scores, axis=0)[0]
    name = case.name + (f" (not linear regression's weights in {np.mean(bent):.0%})" if case.selection is None else "")
    cells = [name, len(scores), f"{error:.4f}", f"{worst:.3f}", f"{false_power:.2f}", f"{sum(held)} of {len(held)}"]
    return f"| {' | '.join(map(str, cells))} | {np.mean(others['linear']):.4f} | {np.mean(others['gbm']):.3f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds catwise/ and quaia/")
    parser.add_argument("names", nargs="*", metavar="CASE", help="names from hard_selections.py; all by default")
    parser.add_argument("--mocks", type=int, default=8)
    options = parser.parse_intermixed_args()
    every = cases(options.data)
    print("| Selection | Mocks | Error | Worst | False power | Limit holds | `linear` | `gbm` |\n" + "| --- " * 8 + "|")
    for name in options.names or every:
        print(row(every[name], options.mocks), flush=True)


if __name__ == "__main__":
    with one_thread():
        main()
