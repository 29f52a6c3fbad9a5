"""The transfer that mocks predict beside the one that Planck lensing measures, and what it says of published weights.

    python benchmarks/planck.py DATA_FOLDER methods [NAME ...] [--mocks 4]
    python benchmarks/planck.py DATA_FOLDER published

The second needs the theory extra.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import fitsio
import healpy as hp
import numpy as np

import darksignal_cli as ds
from darksignal_cli.core.seeds import stream
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.grading.tracer.erasure import erased_shares
from darksignal_cli.grading.tracer.measurement import TracerMeasurement
from darksignal_cli.grading.tracer.templates import without_signal
from darksignal_cli.theory.angular import Galaxies, Theory

METHODS = "linear projection ridge lasso pca ica elastic-net iterative quadratic whitened kernel-ridge mlp forest gbm"
METHODS += " gbm/blocks regressis-network regressis-forest linear/all whitened/all"


def compare_methods(data: Path, names: list[str], mocks: int) -> None:
    """NAME/blocks is cross-fitted, and NAME/all keeps the template that holds signal."""
    planck = ds.load_tracer(data / "planck/kappa.fits")
    every = ds.load(data / "catwise/counts.fits", data / "catwise/templates.fits")
    setups = {True: SurveySetup.of(every, None, 0), False: SurveySetup.of(without_signal(every, planck)[0], None, 0)}
    measured = TracerMeasurement.of(every, planck)
    print("| Method |", " | ".join(f"{band.label}: mocks | Planck" for band in measured.bands), "|")
    for label in names:
        name, _, variant = label.partition("/")
        method, setup = ds.Method(name, crossfit="blocks" if variant == "blocks" else None), setups[variant == "all"]
        start = time.process_time()
        rows = erased_shares(measured, method.correct(setup.survey, 0).weights, np.zeros(4), 0.05)[:-1]
        # On a mock the true signal is a tracer with no noise, and the true selection's chance part can be taken out.
        sums = np.zeros((2, len(rows)))
        for index in range(mocks):
            rng = stream(0, "planck", index)
            world = setup.recipe.observe(setup.recipe.draw_signal(rng), setup.fitted_response, rng)
            error = 1 / method.correct(world, index).weights - world.selection
            absorbed, signal = measured.cross.modes([error[measured.rows], world.signal[measured.rows]])
            sums += [measured.band_sums(absorbed * signal), measured.band_sums(signal**2)]
        predicted = [f"{1 - lost:.3f}" if mocks else "–" for lost in sums[0] / (sums[1] + 1e-300)]
        found = [f"{1 - row.erased.value:.3f} ± {(row.erased.high - row.erased.low) / 2:.3f}" for row in rows]
        stored = ", ".join(f"{row.as_stored:.3f}" for row in rows)
        cells = " | ".join(f"{a} | {b}" for a, b in zip(predicted, found, strict=True))
        print(f"| `{label}` | {cells} |  e as stored: {stored}; {time.process_time() - start:.0f} CPU s", flush=True)


def cross_spectrum(z: np.ndarray, nz: np.ndarray, bias: float) -> ds.Spectrum:
    power = Theory([Galaxies(z, nz, bias)]).spectra(3 * 64, lensing=True, fnl=False)[0, 0, 1]
    return ds.Spectrum(np.arange(len(power)), np.maximum(power, 0), "linear theory")


def show(title: str, inputs: ds.Inputs, tracer: ds.Tracer) -> None:
    result = ds.audit(inputs, tracer=tracer, lmin=8, advise=False)
    print(f"{title}: {result.verdict}; {result.reason}")
    for row in (*result.tracer.bands, result.tracer.overall):
        e = row.erased
        print(
            f"  {row.band.label}: {e.value:.3f} ± {(e.high - e.low) / 2:.3f}, as stored {row.as_stored or np.nan:.3f}"
        )
    print("  ", {t.name: (round(t.significance, 1), round(t.implied_erasure, 3)) for t in result.tracer.templates})


def rotations(inputs: ds.Inputs, tracer: ds.Tracer) -> None:
    """Turned about the Galactic poles, the tracer keeps its Galactic structure and loses its signal."""
    sigmas, (theta, phi) = [], hp.pix2ang(64, np.arange(12 * 64**2))
    for turn in np.radians(np.arange(20, 341, 20)):
        rows = hp.ang2pix(64, theta, phi + turn)
        turned = replace(
            tracer, values=tracer.values[rows], mask=tracer.mask[rows], own_mask=tracer.own_mask[rows], _coarser={}
        )
        measured = TracerMeasurement.of(inputs, turned, 8)
        modes = measured.cross.modes([1 / inputs.weight_map.values[measured.rows]])[0]
        sigmas.append(measured.cross.sums(modes) / np.linalg.norm(measured.cross.scatter(modes), axis=1))
    mean, rms = np.mean(sigmas, axis=0), np.sqrt(np.mean(np.square(sigmas), axis=0))
    print(f"  {len(sigmas)} rotations, in σ by band: mean {mean.round(1)}, rms {rms.round(1)}")


def published(data: Path) -> None:
    planck = ds.load_tracer(data / "planck/kappa.fits")
    # No Quaia catalogue is at hand, so its n(z) and bias are round figures.
    z = np.linspace(0.05, 4.5, 200)
    quasars = replace(planck, cross_spectrum=cross_spectrum(z, z**2 * np.exp(-((z / 1.2) ** 1.7)), 2.5))
    for magnitude, cut in (("20.5", 0.5), ("20.5", 0.65), ("20.0", 0.5)):
        selection = hp.read_map(data / f"quaia/selection_function_NSIDE64_G{magnitude}.fits")
        options = {"mask": selection > cut, "kind": "selection", "ordering": "ring"}
        inputs = ds.load(None, data / "quaia/templates.fits", weights=selection, **options)
        show(f"Quaia G < {magnitude}, selection above {cut}", inputs, quasars)
        if (magnitude, cut) == ("20.5", 0.5):
            rotations(inputs, quasars)
            show("  with dust and stars as foregrounds", inputs, replace(quasars, foregrounds=("DUST", "STARS")))

    folder = data / "boss-cmass-south"
    counts, edges = np.histogram(fitsio.read(folder / "galaxies_z.fits")["Z"], np.linspace(0.4, 0.65, 51))
    galaxies = replace(planck, cross_spectrum=cross_spectrum((edges[1:] + edges[:-1]) / 2, counts, 2.0))
    inputs = ds.load(None, folder / "templates.fits", weights=folder / "galaxies.fits", nside=64)
    show("BOSS CMASS South", inputs, galaxies)
    rotations(inputs, galaxies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=["methods", "published"])
    parser.add_argument("names", nargs="*", default=METHODS.split())
    parser.add_argument("--mocks", type=int, default=4)
    arguments = parser.parse_args()
    if arguments.part == "methods":
        compare_methods(arguments.data, arguments.names, arguments.mocks)
    else:
        published(arguments.data)


if __name__ == "__main__":
    main()
