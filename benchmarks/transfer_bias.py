"""Checks of the exported bias on the CatWISE footprint.

    python benchmarks/transfer_bias.py DATA_FOLDER [namaster]

It needs NaMaster (pymaster, from conda-forge) and the `theory` extra. With `namaster`, it stops after that check.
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
from darksignal_cli.statistics.windows import Windows

SEED, MOCKS, FRESH_MOCKS, NSIDE = 31415, 1000, 200, 64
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
    """Two overlapping bins, both deprojected, and CMB lensing, which is not."""
    footprint, z = inputs.footprint, np.linspace(0, 2, 201)
    theory = ds.Theory([ds.Galaxies(z, np.exp(-0.5 * ((z - mean) / 0.15) ** 2), 2.0) for mean in (0.7, 0.9)])
    ell = np.arange(3 * NSIDE)
    white = np.random.default_rng(SEED).standard_normal(2 * hp.Alm.getsize(ell[-1])).view(complex)
    kappa = hp.alm2map(hp.almxfl(white, np.sqrt(1e-7 * (ell > 0))), NSIDE)
    tracer = ds.load_tracer(kappa, ordering="ring")
    result = ds.transfer(inputs, "linear", mocks=MOCKS, edges=EDGES, theory=theory, tracer=tracer, seed=SEED)
    collection = result.measurements.collection
    mask, noise = full_sky(footprint, 1.0), collection.bins[0].whole.recipe.noise * footprint.geometry.pixel_area
    templates = [mask, *(full_sky(footprint, each) for each in standardised_templates(footprint).T)]
    # Our clean spectra have their means removed too, so the constant's own bias is taken off.
    deprojected, centred = (
        pymaster.NmtField(mask, [mask], templates=[[each] for each in maps], n_iter=0) for maps in (templates, [mask])
    )
    count = len(EDGES) - 1
    print("| Spectrum | " + " | ".join(f"{low}–{high - 1}" for low, high in pairwise(EDGES)) + " |")
    for name, (i, j), rows in (
        ("bin 1", (0, 0), result.bands[:count]),
        ("bin 1 × bin 2", (0, 1), result.cross[:count]),
        ("bin 1 × lensing", (0, 2), result.cross[count : 2 * count]),
    ):
        power = (collection.terms[0, i, j] + noise * (i == j))[None]
        whole = pymaster.deprojection_bias(deprojected, centred if j == 2 else deprojected, power)
        analytic = in_bands(footprint, (whole - pymaster.deprojection_bias(centred, centred, power))[0])
        print(
            f"| {name}, bias / NaMaster's | "
            + " | ".join(f"{r.bias / a:.2f}" for r, a in zip(rows, analytic, strict=True))
            + " |"
        )
        pulls = ((row.bias - expected) / row.bias_err for row, expected in zip(rows, analytic, strict=True))
        print(f"| {name}, difference / Monte Carlo error | " + " | ".join(f"{each:.1f}" for each in pulls) + " |")

    plain = pymaster.NmtField(mask, [mask], n_iter=0)
    coupling = pymaster.NmtWorkspace.from_fields(plain, plain, pymaster.NmtBin.from_nside_linear(NSIDE, 8))
    power = collection.terms[0, 0, 0]
    expected = coupling.couple_cell(power[None]) + pymaster.deprojection_bias(centred, centred, power[None])
    ratio = Windows(result.measurements.spectra).matrix[0] @ power / in_bands(footprint, expected[0])
    print("| windows × C_ℓ / NaMaster's | " + " | ".join(f"{each:.3f}" for each in ratio) + " |")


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
    if "namaster" in sys.argv[2:]:
        return
    print("\n| Bias in σ at ℓ | " + " | ".join(f"{low}–{high - 1}" for low, high in pairwise(EDGES)) + " |")
    print("| --- " * len(EDGES) + "|")
    for method, form in (("linear", "linear"), ("whitened", "linear"), ("whitened", "nonlinear")):
        on_fresh_mocks(inputs, method, form)


if __name__ == "__main__":
    main()
