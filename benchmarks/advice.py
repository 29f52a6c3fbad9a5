"""Does following the printed advice reach a PASS, and is that PASS right?

python benchmarks/advice.py faults [--surveys 24]   plant faults, run correct and audit, and follow the advice
python benchmarks/advice.py clean [--surveys 200]   count what vet advises where nothing is wrong
python benchmarks/advice.py speed [--nside 512]     time vet on 1.4 million pixels
"""

import argparse
import contextlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import healpy as hp
import numpy as np

import darksignal_cli as ds
from darksignal_cli.cli.main import run
from darksignal_cli.geometry.bands import gate_bands
from darksignal_cli.grading.regions import split
from darksignal_cli.statistics.band_response import band_power

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from faulty import FAULTS, faulty_survey
from following import follow, printed

ROUNDS = 2
CASES = {
    "outliers": (["outliers"], {}),
    "step between caps": (["step"], {}),
    "step in declination": (["step"], {"step": ("C", 25, 0.1)}),
    "faint step": (["step"], {"step": ("G", 0, 0.05)}),
    "template with signal": (["signal"], {}),
    "the same, with a systematic": (["signal"], {"source_slope": 0.02}),
    "patchy tail": (["tail"], {}),
    "cliff in a tail": (["tail"], {"tail": ("offset", 0.04, 0.25)}),
    "outliers and step": (["outliers", "step"], {}),
    "signal and tail": (["signal", "tail"], {}),
    "outliers and tail": (["outliers", "tail"], {}),
    "all four": (FAULTS, {}),
}


def quietly(*words):
    """Run a command, with its report sent nowhere."""
    with open(os.devnull, "w") as nowhere, os.fdopen(os.dup(1)) as screen:
        os.dup2(nowhere.fileno(), 1)
        status = run(list(map(str, words)))
        os.dup2(screen.fileno(), 1)
    return SimpleNamespace(status=status, err="")


def true_errors(survey, audited):
    """The most signal lost and false power added beyond linear regression, in any gated band of any region."""
    options, files = audited["provenance"]["options"], {f["role"]: f["path"] for f in audited["provenance"]["files"]}
    regions = options.get("reading", {}).get("regions")
    inputs = ds.load("counts.fits", "templates.fits", weights=files["weights"], mask=files.get("mask"), regions=regions)
    lost, added = [], []
    for part in split(inputs).values():
        footprint, pixels = part.footprint, part.footprint.geometry.pixels
        clean = survey.counts[pixels] / survey.selection[pixels]
        clean, signal = clean / clean.mean() - 1, survey.signal[pixels]
        causes = footprint.with_templates(footprint.templates[:, :3], footprint.template_names[:3]).span
        error = (1 + part.survey.values) * part.weight_map.values - 1 - (clean - causes.project(clean))
        power = band_power(footprint, gate_bands(footprint.geometry, options["lmin"], options["lmax"]), [signal, error])
        share = -power[:, 0, 1] / power[:, 0, 0]
        lost.append(share.max())
        added.append(np.max(power[:, 1, 1] / power[:, 0, 0] - share**2))
    return max(lost), max(added)


def one_survey(seed, name, traced):
    faults, settings = CASES[name]
    survey = faulty_survey(seed, *faults, **settings)
    survey.write(Path())
    maps = "--templates templates.fits" + " --tracer kappa.fits" * traced
    script = "darksignal correct counts.fits --templates templates.fits --out w.fits"
    script += f" && darksignal audit w.fits --data counts.fits {maps}"
    verdicts = []
    while script and len(verdicts) <= ROUNDS and "PASS" not in verdicts:
        follow(quietly, f"{script} --json audit.json")
        audited = json.loads(Path("audit.json").read_text())
        verdicts.append(audited["verdict"])
        script = next(iter(printed(audited["next_steps"][:1])), "").replace(" NAME", " whitened")
    passed, options, limits = "PASS" in verdicts, audited["provenance"]["options"], ds.Gates()
    lost, added = true_errors(survey, audited)
    wrong = passed and (lost > limits.max_unproved_deficit or added > limits.max_unproved_added_power)
    cut = " ".join(f"{key}={options[key]}" for key in ("lmin", "lmax") if options[key])
    print(
        f"{seed:4} {name:28} {'tracer' * traced:6} {' > '.join(verdicts):42} {cut:16} lost {lost:5.2f}, "
        f"added {added:5.2f}{' WRONG' * int(wrong)}",
        flush=True,
    )
    return passed, passed and bool(cut), wrong, verdicts == ["PASS"], wrong and verdicts == ["PASS"]


def faults(arguments):
    outcomes = []
    for index in range(arguments.surveys or 2 * len(CASES)):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            repeat, case = divmod(index, len(CASES))
            outcomes.append(one_survey(arguments.seed + index, list(CASES)[case], repeat % 2 == 1))
    passed, with_cut, wrong, at_once, wrong_at_once = np.sum(outcomes, axis=0)
    print(f"{passed} of {len(outcomes)} passed in {ROUNDS} rounds: {at_once} at once, {with_cut} with a scale cut.")
    print(f"{wrong} of those passes were wrong, {wrong_at_once} of them before any advice.")


def clean(arguments):
    """Half the skies cluster strongly, so that their real peaks could pass for faults."""
    for signal_sd in (0.07, 0.3):
        found, erased = [], []
        for index in range((arguments.surveys or 200) // 2):
            survey = faulty_survey(arguments.seed + index, signal_sd=signal_sd)
            result = ds.vet(_from_files(survey))
            (part,), signal = result.parts, survey.signal[result.pixels]
            kinds = {cut.kind for cut in part.cuts}
            holding = any(each.holds_signal for each in result.templates)
            found.append(["outliers" in kinds, "tail" in kinds, part.diagnosis.step is not None, holding])
            erased.append(1 - signal[result.kept].std() / signal.std())
        counts = dict(zip(("outliers", "a tail", "a step", "signal"), np.sum(found, axis=0).tolist(), strict=True))
        print(f"Signal s.d. {signal_sd}, {len(found)} skies: advised on {counts}.")
        print(
            f"  The mask lowers the signal's s.d. by {np.mean(erased):.5f} on average, and {max(erased):.4f} at most."
        )


def _from_files(survey):
    with tempfile.TemporaryDirectory() as folder:
        return survey.load(Path(folder))


def speed(arguments):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        survey = faulty_survey(arguments.seed, "outliers", "step", nside=arguments.nside)
        survey.counts[np.abs(hp.pix2vec(arguments.nside, np.arange(len(survey.counts)))[2]) < 0.55] = np.nan
        words = survey.write(Path())
        start = time.process_time()
        quietly("vet", *words, "--out-mask", "mask.fits", "--json", "vet.json")
        print(f"{np.isfinite(survey.counts).sum():,} pixels: {time.process_time() - start:.1f} CPU seconds.")
        print(*json.loads(Path("vet.json").read_text())["findings"], sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["faults", "clean", "speed"])
    parser.add_argument("--surveys", type=int)
    parser.add_argument("--nside", type=int, default=512)
    parser.add_argument("--seed", type=int, default=1000)
    given = parser.parse_args()
    {"faults": faults, "clean": clean, "speed": speed}[given.job](given)
