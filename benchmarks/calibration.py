"""How often each tier of `audit`, and `controls`, is wrong about weights whose truth is known.

    python benchmarks/calibration.py DATA_FOLDER RESULTS.json [--seed N] [--worlds N] [--jobs N]
    python benchmarks/calibration_table.py RESULTS.json …

Every family is labelled first, on mocks of its own. The audits then see other skies.
"""

import argparse
import json
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from weight_families import HIDDEN, METHODS, PICKED_SUPPLIED, QUICK, SLOW, with_picked_templates

import darksignal_cli as ds
from darksignal_cli.core.seeds import child_seed, stream
from darksignal_cli.geometry.bands import gate_bands
from darksignal_cli.grading.audit import findings
from darksignal_cli.grading.audit.null_mocks import NullMocks
from darksignal_cli.grading.audit.verdict import Auditor
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.mocks.recipe import MockRecipe
from darksignal_cli.mocks.responses import RESPONSES
from darksignal_cli.statistics.band_response import BandResponse, band_power
from darksignal_cli.statistics.jackknife import leave_one_out

# Footprint, Nside, galaxies a pixel, and the form of the selection.
SETTINGS = [
    ("catwise", 64, 67, "nonlinear"),
    ("desi-lrg", 128, 70, "linear"),
    ("catwise", 64, 200, "linear"),
    ("desi-lrg", 128, 20, "nonlinear"),
    ("catwise", 64, 25, "linear"),
    ("desi-lrg", 128, 300, "linear"),
]
SELECTION_SD = {"catwise": 0.06, "desi-lrg": 0.15}
LABEL_MOCKS = {"quick": 24, "slow": 6}
SLOW_WORLDS, HIDDEN_WORLDS, PICKED_WORLDS = 3, 4, 1
# Failing a slow corrector takes 80 fits, so only these get the controls, in the first two settings.
SLOW_CONTROLS = ("boosting, 30 × 4 leaves", "boosting, 200 × 31 leaves", "boosting, 60 × 8, block folds")
NO_CONTROLS = ("true", HIDDEN, PICKED_SUPPLIED)


@dataclass(frozen=True, eq=False)
class Setting:
    name: str
    sky: MockRecipe
    response: np.ndarray
    seed: int

    def world(self, purpose: str, index: int) -> ds.World:
        rng = stream(self.seed, self.name, purpose, index)
        return self.sky.observe(self.sky.draw_signal(rng), self.response, rng)

    def power(self, world: ds.World, corrected: np.ndarray) -> np.ndarray:
        """Of the signal, the noise, a corrected map, and linear regression on the same sky with nothing to remove."""
        clean = replace(world.survey, values=world.signal + world.noise)
        maps = [world.signal, world.noise, corrected, ds.Method("linear").correct(clean, 0).corrected]
        return band_power(self.sky.footprint, gate_bands(self.sky.footprint.geometry), maps)


def make_setting(folder: Path, survey: str, nside: int, density: int, form: str, seed: int) -> Setting:
    inputs = ds.load(folder / survey / "counts.fits", folder / survey / "templates.fits", nside=nside)
    sky, name = (
        replace(SurveySetup.of(inputs, None, 0).recipe, noise=1 / density),
        f"{survey}, {density} a pixel, {form}",
    )
    return Setting(name, sky, SELECTION_SD[survey] * RESPONSES[form](sky.footprint, stream(seed, name)), seed)


def label(settings: list[Setting], item: tuple[int, str]) -> dict:
    setting, family = settings[item[0]], item[1]
    worlds = (setting.world("label", index) for index in range(LABEL_MOCKS["slow" if family in SLOW else "quick"]))
    power = leave_one_out([setting.power(w, METHODS[family].correct(w, i).corrected) for i, w in enumerate(worlds)])
    own, linear, gates = BandResponse.of(power, 2), BandResponse.of(power, 3), ds.Gates()
    lost, added = (linear.transfer - own.transfer).value.max(), (own.added_power - linear.added_power).value.max()
    bad = lost > gates.max_unproved_deficit or added > gates.max_unproved_added_power
    sound = lost <= gates.max_contaminated_deficit and added <= gates.max_added_power_excess
    found = "bad" if bad else "sound" if sound and own.transfer.value.max() <= gates.max_transfer else "borderline"
    return {
        "setting": setting.name,
        "family": family,
        "label": found,
        "lost": lost,
        "added": added,
        "transfer": own.transfer.value.tolist(),
    }


def run_controls(settings: list[Setting], item: tuple[int, str]) -> dict:
    setting = settings[item[0]]
    inputs = ds.Inputs(setting.sky.footprint, setting.world("controls", 0).survey)
    graded = ds.controls(inputs, METHODS[item[1]], mocks=128, seed=setting.seed, thorough=True)
    third = findings.from_method(findings.Finding(ds.Verdict.PASS, ""), [], item[1], graded)
    return {"setting": setting.name, "family": item[1], "verdict": graded.verdict, "if_data_pass": third.verdict}


def make_auditors(world: ds.World, seed: int, given: ds.Footprint) -> tuple[Auditor, Auditor]:
    """Without the data and with them, for an audit that is given these templates."""
    setup = SurveySetup.of(ds.Inputs(given, replace(world.survey, footprint=given)), None, seed)
    bands = gate_bands(given.geometry)
    alone = Auditor(SurveySetup.of(ds.Inputs(given), None, seed), bands, ds.Gates(), False, None)
    null = NullMocks.draw(setup, bands, 400, ds.Runner())
    # Every family meets the same ones, so they are worth keeping.
    null = replace(null, baselines=list(null.baselines), clean_skies=list(null.clean_skies))
    return alone, Auditor(setup, bands, ds.Gates(), False, null)


def audit_world(settings: list[Setting], item: tuple[int, int]) -> list[dict]:
    setting, index = settings[item[0]], item[1]
    world, footprint = setting.world("audit", index), setting.sky.footprint
    seed = child_seed(setting.seed, setting.name, index)
    auditors = partial(make_auditors, world, seed)
    usual = auditors(footprint)
    cases = {
        family: usual
        for family in (METHODS if index < SLOW_WORLDS else QUICK)
        if family not in (HIDDEN, PICKED_SUPPLIED)
    }
    if index < HIDDEN_WORLDS:
        strongest = np.argsort(-np.abs(np.corrcoef(setting.response, footprint.templates.T)[0, 1:]))[index % 2]
        names = footprint.template_names[:strongest] + footprint.template_names[strongest + 1 :]
        cases[HIDDEN] = auditors(footprint.with_templates(np.delete(footprint.templates, strongest, axis=1), names))
    if index < PICKED_WORLDS:
        cases[PICKED_SUPPLIED] = auditors(with_picked_templates(world.survey, seed))

    records = []
    for family, (alone, with_data) in cases.items():
        correction = METHODS[family].correct(world, seed)
        declared = family in ("linear", PICKED_SUPPLIED)
        evidence, first, risk, _ = alone.first_tier(correction.weights, declared)
        data, gates, second = with_data.second_tier(correction.weights, evidence)
        realised = BandResponse.of(leave_one_out([setting.power(world, correction.corrected)])).transfer.value
        passing = argparse.Namespace(verdict=ds.Verdict.PASS, gates=())
        records.append(
            {
                "setting": setting.name,
                "family": family,
                "world": index,
                "tier_1": first.verdict,
                "risk": risk,
                "remainder": evidence.remainder,
                "follows": evidence.remainder_follows_templates,
                "tier_2": second.verdict,
                "reason": second.reason,
                "if_controls_pass": findings.from_method(second, gates, family, passing).verdict,
                "estimated_transfer": [row.transfer.value for row in data.bands],
                "realised_transfer": realised.tolist(),
            }
        )
    return records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds catwise/ and desi-lrg/")
    parser.add_argument("results", type=Path)
    parser.add_argument("--seed", type=int, default=3002)
    parser.add_argument("--worlds", type=int, default=12)
    parser.add_argument("--settings", type=int, default=len(SETTINGS))
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    settings = [make_setting(options.data, *each, options.seed) for each in SETTINGS[: options.settings]]
    runner = ds.Runner(options.jobs, lambda stage, done, total: print(f"{stage}: {done}/{total}", flush=True))
    pool, numbers = runner.share(settings, "calibration"), range(len(settings))

    results = {"seed": options.seed, "labels": pool.map(label, [(n, f) for n in numbers for f in METHODS], "Labels")}
    worlds = pool.map(audit_world, [(n, index) for index in range(options.worlds) for n in numbers], "Audits")
    results["audits"] = [record for world in worlds for record in world]
    graded = [
        (n, f)
        for n in numbers
        for f in METHODS
        if f not in NO_CONTROLS and (f in QUICK or (f in SLOW_CONTROLS and n < 2))
    ]
    results["controls"] = pool.map(run_controls, graded, "Controls")
    options.results.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
