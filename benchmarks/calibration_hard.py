"""Tier 2 where its own model is weakest: selections of many shapes, some outside its basis, and noisy templates.

    python benchmarks/calibration_hard.py DATA_FOLDER [--seed N]

True weights are always sound. `whitened` weights are judged by the false power that they leave in the first band of
the very sky that is audited.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from calibration import SELECTION_SD, SETTINGS, Setting, make_auditors, make_setting
from whitened_accuracy import SHAPES, unit

import darksignal_cli as ds
from darksignal_cli.core.seeds import stream
from darksignal_cli.mocks.responses import standardised_templates
from darksignal_cli.statistics.band_response import band_power

NOISY, TEMPLATE_NOISE = "Linear, with template noise of 0.3σ", 0.3
SKIES = 4


def audit_shape(settings: list[Setting], item: tuple[int, str, int]) -> list[tuple]:
    setting, name, index = settings[item[0]], item[1], item[2]
    given, rng = setting.sky.footprint, stream(setting.seed, setting.name, name, index)
    standard = np.clip(standardised_templates(given), -5, 5)
    chosen = standard[:, rng.choice(standard.shape[1], 4, replace=False)].T
    shape = chosen[0] + chosen[1] if name == NOISY else SHAPES[name](*chosen)
    world = replace(setting, response=SELECTION_SD[setting.name.split(",")[0]] * unit(shape)).world(name, index)
    if name == NOISY:
        given = given.with_templates(standard + TEMPLATE_NOISE * rng.normal(size=standard.shape), given.template_names)
    alone, with_data = make_auditors(world, index, given)
    fitted = with_data.null.reference
    (_, _, of_true), (evidence, _, of_fitted) = (
        with_data.second_tier(each, alone.first_tier(each, False)[0]) for each in (1 / world.selection, fitted.weights)
    )
    clean, worst = world.signal + world.noise, evidence.bands[0]
    left = fitted.corrected - (clean - given.span.project(clean))
    added = band_power(given, [worst.band], [left])[0, 0, 0] / with_data.null.signal_power[0]
    kind = "bad" if added > ds.Gates().max_unproved_added_power else "other"
    return [("true", of_true.verdict), (kind, of_fitted.verdict), ("covered", bool(added <= worst.added_power.high))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds catwise/ and desi-lrg/")
    parser.add_argument("--seed", type=int, default=3002)
    options = parser.parse_args()
    settings = [make_setting(options.data, *each, options.seed) for each in SETTINGS[1:3]]
    items = [(n, name, index) for n in range(len(settings)) for name in (*SHAPES, NOISY) for index in range(SKIES)]
    tallies: dict[str, Counter] = {"Within the basis": Counter(), "Outside the basis": Counter(), NOISY: Counter()}
    results = ds.Runner(None).share(settings, "calibration").map(audit_shape, items, "Audits")
    for (_, name, _), found in zip(items, results, strict=True):
        tallies.get(name.partition(":")[0], tallies["Within the basis"]).update(found)
    print("| Selection | True weights | `whitened`, adding over 0.25 | `whitened`, the rest | Within the bound |")
    print("| --- " * 5 + "|")
    order = ds.Verdict.PASS, ds.Verdict.INCONCLUSIVE, ds.Verdict.FAIL
    for name, tally in tallies.items():
        cells = (" / ".join(str(tally[kind, verdict]) for verdict in order) for kind in ("true", "bad", "other"))
        covered = f"{tally['covered', True]} of {tally['covered', True] + tally['covered', False]}"
        print(f"| {name} | {' | '.join(cells)} | {covered} |")


if __name__ == "__main__":
    main()
