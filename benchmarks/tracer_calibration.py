"""How often the tracer's intervals cover, true weights FAIL, and clean templates are flagged.

    python benchmarks/tracer_calibration.py DATA_FOLDER [--mocks 200] [--seed 0]

The skies are drawn with healpy alone, at four times the survey's Nside, and averaged into its pixels. Weights that
erase a share e of every band are planted as F = (1 − e)·F_true + e·(1 + δ).
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import healpy as hp
import numpy as np

import darksignal_cli as ds
from darksignal_cli.grading.tracer.erasure import chance_losses, erased_shares
from darksignal_cli.grading.tracer.measurement import TracerMeasurement
from darksignal_cli.grading.tracer.templates import template_signals
from darksignal_cli.io.tracer import load_tracer

NSIDE, FINE, LMAX = 32, 128, 127
ELL = np.arange(LMAX + 1)
SIGNAL = np.where(ELL > 0, 1.5e-3 * (ELL + 10.0) ** -1.3, 0)
LIMIT = ds.Gates().max_transfer_deficit


@dataclass(frozen=True)
class Sky:
    footprint: ds.Footprint
    selection: np.ndarray
    tracer_mask: np.ndarray
    """In the Galactic frame, as is the tracer."""
    tracer_noise: np.ndarray | float = 0.07
    density: float = 400
    high_pass: int = 0

    def draw(self, rng: np.random.Generator) -> tuple[ds.Inputs, np.ndarray]:
        geometry = self.footprint.geometry
        degree, order = hp.Alm.getlm(LMAX)
        alm = rng.standard_normal(2 * len(degree)).view(complex) * np.sqrt(SIGNAL[degree] / 2)
        alm[order == 0] = np.sqrt(2) * alm[order == 0].real
        gaussian = hp.alm2map(alm, FINE)
        signal = hp.ud_grade(np.exp(gaussian - gaussian.var() / 2), NSIDE)[geometry.pixels]
        counts = rng.poisson(self.density * self.footprint.coverage * self.selection * signal)
        if geometry.frame != "G":
            gaussian = hp.alm2map(hp.Rotator(coord=[geometry.frame, "G"]).rotate_alm(alm), FINE)
        kappa = hp.ud_grade(gaussian, NSIDE) + self.tracer_noise * rng.standard_normal(12 * NSIDE**2)
        if self.high_pass:
            kappa = (kappa + 0.1) * self.tracer_mask
            kappa -= hp.alm2map(hp.map2alm(kappa, self.high_pass - 1), NSIDE)
        return ds.Inputs(self.footprint, ds.Survey.from_counts(self.footprint, counts)), kappa


def skies(data: Path) -> dict[str, Sky]:
    catwise = ds.load(None, data / "catwise/templates.fits", nside=NSIDE).footprint
    t = np.clip((catwise.templates - catwise.templates.mean(axis=0)) / catwise.templates.std(axis=0), -5, 5).T
    planck = hp.ud_grade(hp.read_map(data / "planck/kappa.fits", 1), NSIDE) == 1
    linear, curved = 1 + 0.04 * (t[0] - t[1] + t[6]), 1 + 0.06 * (np.tanh(t[4]) - np.tanh(t[0]) * np.tanh(t[3]))
    x, y, z = hp.pix2vec(NSIDE, np.arange(12 * NSIDE**2))
    published = hp.read_map(data / "quaia/selection_function_NSIDE64_G20.5.fits")
    quaia = ds.load(
        None,
        data / "quaia/templates.fits",
        weights=published,
        mask=published > 0.5,
        kind="selection",
        nside=NSIDE,
        ordering="ring",
    )
    return {
        "Linear selection": Sky(catwise, linear, planck),
        "Nonlinear selection, tracer offset, masked and filtered": Sky(catwise, curved, planck, high_pass=8),
        "Selection of s.d. 0.3 on the largest scales": Sky(catwise, np.exp(0.2 * (t[6] + t[7])), planck),
        "Quaia's selection, tracer in another frame": Sky(
            quaia.footprint, 1 / quaia.weight_map.values, planck, density=100
        ),
        "Tracer three times noisier near the Galaxy": Sky(catwise, linear, planck, np.where(abs(z) < 0.65, 0.15, 0.05)),
        "Tracer on 8% of the sky": Sky(catwise, linear, z + 0.3 * x * y > 0.84),
    }


def measure(sky: Sky, mocks: int, seed: int) -> dict[str, list[bool]]:
    found, chance = defaultdict(list), None
    for index in range(mocks):
        inputs, kappa = sky.draw(np.random.default_rng([seed, index]))
        tracer = load_tracer(kappa, sky.tracer_mask * 1.0, ordering="ring", frame="galactic")
        found["clean templates flagged"] += [each.holds_signal for each in template_signals(inputs, tracer).templates]
        theory = replace(tracer, cross_spectrum=ds.Spectrum(ELL, SIGNAL))
        sources = {"counts": TracerMeasurement.of(inputs, tracer)}
        sources["spectrum"] = TracerMeasurement.of(ds.Inputs(sky.footprint), theory, seed=index)
        true = sky.selection / np.average(sky.selection, weights=sky.footprint.coverage)
        for source, measured in sources.items():
            chance = chance_losses(measured, sky.footprint, SIGNAL[sky.footprint.geometry.mode_scales.astype(int)])
            for planted in (0.0, 0.2, LIMIT + chance[-2]):
                weights = 1 / ((1 - planted) * true + planted * (1 + inputs.survey.values))
                *bands, overall = erased_shares(measured, weights, chance, LIMIT)
                if planted in (0.0, 0.2):
                    found[f"{source}: bands cover"] += [row.erased.low <= planted <= row.erased.high for row in bands]
                    found[f"{source}: overall covers"].append(overall.erased.low <= planted <= overall.erased.high)
                    fails = any(row.verdict == "FAIL" for row in (*bands, overall))
                    found[f"{source}: {'0.2 erased' if planted else 'true weights'} FAIL"].append(fails)
                else:
                    found[f"{source}: last band PASSes at the limit"].append(bands[-1].verdict == "PASS")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--mocks", type=int, default=200, help="of each sky")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    every = defaultdict(list)
    for number, (name, sky) in enumerate(skies(arguments.data).items()):
        found = measure(sky, arguments.mocks, 100 * arguments.seed + number)
        print(name, *(f"  {key}: {np.mean(values):.1%}" for key, values in found.items()), sep="\n", flush=True)
        for key, values in found.items():
            every[key] += values
    print("All", *(f"  {key}: {np.mean(values):.2%} of {len(values)}" for key, values in every.items()), sep="\n")


if __name__ == "__main__":
    main()
