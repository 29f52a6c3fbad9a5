"""Two checks of the exported bias on the CatWISE footprint.

    python benchmarks/transfer_bias.py DATA_FOLDER

It needs NaMaster (pymaster, from conda-forge) and healpy.
"""

import sys
from itertools import pairwise
from pathlib import Path

import healpy as hp
import numpy as np
import pymaster

import darksignal_cli as ds
from darksignal_cli.core.seeds import stream
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.mocks.responses import RESPONSES, standardised_templates

SEED, MOCKS, FRESH_MOCKS, NSIDE = 31415, 2000, 200, 64
EDGES = [2, 4, 7, 10, 16, 30, 60, 129]


def full_sky(footprint: ds.Footprint, values: np.ndarray) -> np.ndarray:
    sky = np.zeros(12 * NSIDE**2)
    sky[footprint.geometry.pixels] = values
    return sky


def in_bands(footprint: ds.Footprint, pseudo_cl: np.ndarray) -> np.ndarray:
    modes = 2 * np.arange(len(pseudo_cl)) + 1
    means = [np.average(pseudo_cl[low:high], weights=modes[low:high]) for low, high in pairwise(EDGES)]
    return np.array(means) / footprint.geometry.sky_fraction


def against_namaster(inputs: ds.Inputs) -> None:
    footprint, sky = inputs.footprint, SurveySetup.of(inputs, None, SEED).recipe
    mask = full_sky(footprint, 1.0)
    signal = sky.spectrum.at(footprint.geometry.scales)
    noise = np.full_like(signal, sky.noise * footprint.geometry.pixel_area)

    def bias(templates: list[np.ndarray]) -> np.ndarray:
        field = pymaster.NmtField(mask, [mask], templates=[[each] for each in templates], n_iter=0)
        return pymaster.deprojection_bias(field, field, (signal + noise)[None])[0]

    # Our clean spectrum has its mean removed too, so the constant's own bias is taken off.
    templates = [mask, *(full_sky(footprint, each) for each in standardised_templates(footprint).T)]
    analytic = in_bands(footprint, bias(templates) - bias([mask]))
    print("| ℓ | Exported | NaMaster | Difference / Monte Carlo error |\n| --- | --- | --- | --- |")
    for band, expected in zip(
        ds.transfer(inputs, "linear", mocks=MOCKS, edges=EDGES, seed=SEED).bands, analytic, strict=True
    ):
        pull = (band.bias - expected) / band.bias_err
        print(f"| {band.ell_min}–{band.ell_max} | {band.bias:.2e} | {expected:.2e} | {pull:.1f} |")


def on_fresh_mocks(inputs: ds.Inputs, method: str, form: str) -> None:
    """One mock stands for the data. The export, made from it alone, then debiases other skies."""
    footprint, sky = inputs.footprint, SurveySetup.of(inputs, None, SEED).recipe
    response = 0.05 * RESPONSES[form](footprint, stream(SEED, form))

    def observe(index: int) -> ds.World:
        rng = stream(SEED, "fresh", index)
        return sky.observe(sky.draw_signal(rng), response, rng)

    def spectrum(values: np.ndarray) -> np.ndarray:
        return in_bands(footprint, hp.anafast(full_sky(footprint, values - values.mean()), lmax=2 * NSIDE, iter=0))

    exported = ds.transfer(ds.Inputs(footprint, observe(0).survey), method, edges=EDGES, seed=SEED)
    clean, corrected = np.zeros((2, FRESH_MOCKS, len(EDGES) - 1))
    for index in range(len(clean)):
        world = observe(index + 1)
        clean[index] = spectrum(world.signal + world.noise)
        corrected[index] = spectrum(ds.Method(method).correct(world, index).corrected)
    for name, powers in (("as measured", corrected), ("debiased", exported.debias(corrected))):
        sigmas = (powers - clean).mean(axis=0) / clean.std(axis=0, ddof=1)
        print(
            f"| `{method}`, {form} selection, {name} | " + " | ".join(f"{each:.2f}" for each in sigmas) + " |",
            flush=True,
        )


def main() -> None:
    inputs = ds.load(None, Path(sys.argv[1]) / "catwise/templates.fits")
    against_namaster(inputs)
    print("\n| Bias in σ at ℓ | " + " | ".join(f"{low}–{high - 1}" for low, high in pairwise(EDGES)) + " |")
    print("| --- " * len(EDGES) + "|")
    for method, form in (("linear", "linear"), ("whitened", "linear"), ("whitened", "nonlinear")):
        on_fresh_mocks(inputs, method, form)


if __name__ == "__main__":
    main()
