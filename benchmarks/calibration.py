"""How often `audit` and `controls` are wrong, on skies whose truth is known.

    python benchmarks/calibration.py DATA_FOLDER RESULTS.jsonl [--seed N] [--audits N] [--controls N] [--jobs N]
    python benchmarks/calibration_table.py RESULTS.jsonl …

Every audit has a sky of its own, and goes through the public API. Each result is appended as it arrives.
"""

import argparse
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from hard_selections import HELD_OUT_SHAPES, SHAPES, Case, default_sky, quaia_case
from weight_families import CONTROLLED, HIDDEN, METHODS, PICKED_SUPPLIED, SHARES, true, with_picked_templates

import darksignal_cli as ds
from darksignal_cli.core.inputs import WeightMap
from darksignal_cli.core.seeds import child_seed, stream
from darksignal_cli.geometry.bands import band_means, gate_bands
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.mocks.fields import smooth_maps
from darksignal_cli.statistics.band_response import BandResponse, band_power
from darksignal_cli.statistics.jackknife import leave_one_out

SMOOTH = ("nonlinear", "nonlinear with tails", "product of exponentials")
STEPS = ("three steps", "staircase", "corner")
OUTSIDE = ("larger of two", "bump in two", "step in a sum", "wave in a sum", "three-way product", *HELD_OUT_SHAPES)
OUTLIERS = "Outliers"
HOT_PIXELS, HOT_FACTORS = 4, (2, 100)
LABEL_MOCKS = 24
# Tier 1 seldom decides, so only every fourth map is also audited without its data.
WITHOUT_DATA = 4


@dataclass(frozen=True, eq=False)
class Skies:
    families: dict[str, list[Case]]
    seed: int

    def case(self, index: int) -> tuple[str, Case]:
        family = list(self.families)[index % len(self.families)]
        return family, self.families[family][index // len(self.families) % len(self.families[family])]


def selection_families(data: Path) -> dict[str, list[Case]]:
    """All but the last two are on the CatWISE footprint, with 200 galaxies a pixel unless they say otherwise."""
    sky = default_sky(ds.load(None, data / "catwise/templates.fits").footprint)
    lrg = SurveySetup.of(ds.load(data / "desi-lrg/counts.fits", data / "desi-lrg/templates.fits", nside=128), None, 0)
    geometry, shapes, plain = sky.footprint.geometry, SHAPES | HELD_OUT_SHAPES, ("linear", "nonlinear")
    steep = sky.with_spectrum(ds.Spectrum.power_law(geometry, 2.2, 3).with_sd(geometry, sky.signal_sd))

    def on(recipe: object, names: tuple[str, ...], note: str = "", **more: float) -> list[Case]:
        return [Case(f"{name}{note}", recipe, shapes[name], **more) for name in names]

    noisy = (*plain, "completeness in a depth")
    return {
        "Linear": [c for n in (25, 67, 200) for c in on(replace(sky, noise=1 / n), plain[:1], f", {n} a pixel")],
        "Smoothly nonlinear": on(sky, SMOOTH),
        "Steps": on(sky, STEPS),
        "Joint or sharp shapes": on(sky, OUTSIDE),
        "Noisy templates": [c for sd in (0.3, 0.5) for c in on(sky, noisy, f", noise {sd}σ", template_noise=sd)],
        OUTLIERS: on(sky, plain, ", with hot pixels"),
        "Sparse samples": on(replace(sky, noise=1 / 10), plain, ", 10 a pixel"),
        "Steep spectra": on(steep, plain, ", steep"),
        "Quaia's selections": [quaia_case(data), quaia_case(data, "20.0")],
        "DESI LRG footprint": on(lrg.recipe, plain, ", LRG", amplitude=0.15),
    }


def observed(world: ds.World, family: str, rng: np.random.Generator) -> ds.Inputs:
    """What the survey team has. Hot pixels are no part of the truth, and no label counts them."""
    survey = world.survey
    if family == OUTLIERS:
        counts = survey.counts
        factor = np.exp(rng.uniform(*np.log(HOT_FACTORS)))
        counts[rng.choice(len(counts), HOT_PIXELS)] = round(factor * survey.density)
        survey = ds.Survey.from_counts(survey.footprint, counts)
    return ds.Inputs(survey.footprint, survey)


def powers(world: ds.World, weights: np.ndarray, lmin: int | None = None) -> np.ndarray:
    """Of the signal, the noise, the weighted map, and linear regression on the same sky with nothing to remove."""
    footprint, clean = world.survey.footprint, replace(world.survey, values=world.signal + world.noise)
    maps = [
        world.signal,
        world.noise,
        (1 + world.survey.values) * weights - 1,
        ds.Method("linear").correct(clean, 0).corrected,
    ]
    return band_power(footprint, gate_bands(footprint.geometry, lmin), maps)


def beyond_linear(power: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By band: the signal lost and the power added beyond linear regression, and the transfer."""
    own, linear = (BandResponse.of(leave_one_out(power), index) for index in (2, 3))
    return (linear.transfer - own.transfer).value, (own.added_power - linear.added_power).value, own.transfer.value


def map_label(lost: float, added: float, transfer: float) -> str:
    gates = ds.Gates()
    if lost > gates.max_unproved_deficit or added > gates.max_unproved_added_power:
        return "bad"
    within = lost <= gates.max_contaminated_deficit and added <= gates.max_added_power_excess
    return "sound" if within and transfer <= gates.max_transfer else "borderline"


def audit_one(skies: Skies, index: int) -> dict:
    (family, case), rng = skies.case(index), stream(skies.seed, "audit", index)
    world, seed = case.world(skies.seed, index), child_seed(skies.seed, index)
    inputs, name = (
        observed(world, family, rng),
        rng.choice(list(SHARES), p=np.array([*SHARES.values()]) / sum(SHARES.values())),
    )
    if METHODS[name].corrector is true:
        weights = 1 / world.selection
    else:
        weights = ds.correct(inputs, METHODS[name], seed=seed, keep_failed=True).weights
    footprint = given = inputs.footprint
    if name == HIDDEN:
        strongest = np.argmax(np.abs(np.corrcoef(world.selection, footprint.templates.T)[0, 1:]))
        names = tuple(np.delete(footprint.template_names, strongest).tolist())
        given = footprint.with_templates(np.delete(footprint.templates, strongest, axis=1), names)
    elif name == PICKED_SUPPLIED:
        given = with_picked_templates(inputs.survey, seed)
    weight_map = WeightMap(name, weights, least_squares=name in ("linear", PICKED_SUPPLIED))
    audited = ds.Inputs(given, replace(inputs.survey, footprint=given), weight_map=weight_map)
    result = ds.audit(audited, seed=seed, advise=False)
    alone = index // len(skies.families) % WITHOUT_DATA == 0

    power = powers(world, weights)
    lost, added, transfer = beyond_linear([power])
    geometry, first = footprint.geometry, power[0]
    signal = band_means(geometry, gate_bands(geometry), case.sky.spectrum.at(geometry.mode_scales))
    return {
        "kind": "audit",
        "index": index,
        "family": family,
        "case": case.name,
        "weights": name,
        "label": map_label(lost.max(), added.max(), transfer.max()),
        "lost": lost.tolist(),
        "added": added.tolist(),
        "verdict": result.verdict,
        "reason": result.reason,
        "unsettled": [
            (gate.id, gate.band and gate.band.low, gate.verdict) for gate in result.gates if gate.verdict != "PASS"
        ],
        "bands": [
            {"low": each.band.low, "verdict": each.verdict, "label": map_label(*truth)}
            for each, *truth in zip(result.bands, lost, added, transfer, strict=True)
        ],
        # What the audit bounds: the part of the weighted map that is no multiple of the true baseline.
        "false_power": (first[2, 2] - first[2, 3] ** 2 / first[3, 3]) / signal[0],
        "false_power_limit": result.data.bands[0].added_power.high,
        "without_data": ds.audit(replace(audited, survey=None), seed=seed, advise=False).verdict if alone else None,
    }


def method_label(case: Case, world: ds.World, method: ds.Method, seed: int) -> dict:
    """A method is held to what `controls` promises, on new skies that have this world's true selection.

    With nothing to remove, spurious templates or not, a sound method is within 0.05 of linear regression. That is
    stricter than the label of a map, which no other template can affect.
    """
    found, sky, footprint = {}, case.sky, world.survey.footprint
    for kind in ("selection", "nothing", "spurious"):
        power = []
        for index in range(LABEL_MOCKS):
            rng, given = stream(seed, "label", kind, index), footprint
            mock = sky.observe(sky.draw_signal(rng), world.selection - 1 if kind == "selection" else None, rng)
            if kind == "spurious":
                templates = np.hstack([footprint.templates, smooth_maps(footprint.geometry, 3, rng)])
                given = footprint.with_templates(templates, (*footprint.template_names, "A", "B", "C"))
            mock = replace(mock, survey=replace(mock.survey, footprint=given))
            power.append(powers(mock, method.correct(mock.survey, index).weights))
        found[kind] = [float(each.max()) for each in beyond_linear(power)]
    labels = [map_label(*each) for each in found.values()]
    strict = max(found["nothing"][0], found["spurious"][0]) <= ds.Gates().max_transfer_deficit
    label = "bad" if "bad" in labels else "sound" if set(labels) == {"sound"} and strict else "borderline"
    return {"label": label, "label_as_a_map": labels[0], "measured": found}


def control_one(skies: Skies, index: int) -> dict:
    (family, case), seed = skies.case(index), child_seed(skies.seed, "controls", index)
    name = CONTROLLED[(index + index // len(skies.families)) % len(CONTROLLED)]
    world = case.world(seed, index)
    result = ds.controls(observed(world, family, stream(seed, "hot")), METHODS[name], mocks=64, seed=seed)
    record = {"kind": "controls", "index": index, "family": family, "case": case.name, "weights": name}
    return (
        record | {"verdict": result.verdict, "reason": result.reason} | method_label(case, world, METHODS[name], seed)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    for name, default in {"seed": 0, "audits": 1000, "controls": 50, "jobs": None}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    skies = Skies(selection_families(options.data), options.seed)
    with ds.Runner.open(options.jobs) as runner, options.results.open("x") as results:
        pool = runner.share(skies, "the calibration")
        for task, count in ((audit_one, options.audits), (control_one, options.controls)):
            for record in pool.stream(task, range(count), "Calibrating"):
                print(json.dumps(record | {"seed": options.seed}), file=results, flush=True)


if __name__ == "__main__":
    main()
