"""Whether debiased parameters are right on average, and their errors honest.

    python benchmarks/impact_closure.py CASE METHOD [SURVEYS [BATCH]]

CASE is fnl0, fnl50, dipole or bins. The surveys are drawn here, with healpy and pyccl's spectra, and share no code with
the product's mocks. `impact` runs in full on the first survey of each batch. The batch's other surveys are corrected,
and debiased with that run's mocks, although those were drawn at the first survey's best fit and not at their own.
"""

import sys
from collections.abc import Iterator

import healpy as hp
import numpy as np

import darksignal_cli as ds
from darksignal_cli.experiments.impact.result import Impact
from darksignal_cli.statistics.dipole import Dipole

NSIDE, DENSITY = 16, 3000.0
ELL = np.arange(3 * NSIDE)
DIRECTIONS = np.array(hp.pix2vec(NSIDE, np.arange(12 * NSIDE**2)))
SEEN = np.abs(DIRECTIONS[2]) > 0.35
DIPOLE = np.array([0.010, -0.008, 0.006])
Z = np.linspace(0, 2, 201)


def gaussian_maps(spectra: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """From spectra with axes (field, field, ℓ)."""
    ell, m = hp.Alm.getlm(ELL[-1])
    white = rng.standard_normal((len(spectra), len(ell), 2)) @ [1, 1j]
    white = np.where(m == 0, white.real, white / np.sqrt(2))
    roots = np.linalg.cholesky(np.moveaxis(spectra, -1, 0) + 1e-30 * np.eye(len(spectra)))
    return np.array([hp.alm2map(alm.copy(), NSIDE) for alm in np.einsum("lij,jl->il", roots[ell], white)])


def templates() -> dict[str, np.ndarray]:
    rng, steep = np.random.default_rng(1), (ELL > 0) * (ELL + 2.0) ** -3.5
    maps = [gaussian_maps(steep[None, None], rng)[0] for _ in range(5)]
    return {f"T{n}": (each - each[SEEN].mean()) / each[SEEN].std() for n, each in enumerate(maps)}


def surveys(spectra: np.ndarray, dipole: np.ndarray, count: int) -> Iterator[dict[str, ds.Inputs]]:
    """Poisson counts under a selection of s.d. 0.04, several times the signal's on large scales."""
    maps, rng = templates(), np.random.default_rng(2)
    footprint = ds.load(None, maps, mask=SEEN.astype(float), ordering="ring").footprint
    window = np.exp(-ELL * (ELL + 1) * hp.nside2pixarea(NSIDE) / (4 * np.pi))
    for _ in range(count):
        bins = {}
        for number, signal in enumerate(gaussian_maps(spectra * window, rng)):
            selection = 1 + 0.03 * maps["T0"] - 0.02 * maps["T1"] + 0.015 * maps[f"T{2 + number}"]
            counts = rng.poisson(DENSITY * selection * (1 + signal) * (1 + dipole @ DIRECTIONS))
            bins[f"z{number + 1}"] = ds.Inputs(footprint, ds.Survey.from_counts(footprint, counts[SEEN].astype(float)))
        yield bins


def debias(run: Impact, bins: dict[str, ds.Inputs], method: ds.Method) -> tuple[np.ndarray, ...]:
    """Another survey's measured values, debiased values and errors."""
    corrections = [method.correct(each.survey, 0) for each in bins.values()]
    if calibration := run.mocked.calibration:
        windows = calibration.fit.windows
        vector = windows.spectra.by_pair(windows.spectra([each.corrected for each in corrections]))
        for field, (inputs, each) in enumerate(zip(bins.values(), corrections, strict=True)):
            variance = each.weights * (1 + each.corrected) / inputs.survey.density
            vector[field] -= windows.spectra.white_power(field, variance) * windows.white[field]
        measured, (value, (error, _)) = calibration.fit.best(vector.ravel()), calibration.debias(vector.ravel())
        return measured, value, np.hypot(error, [each.systematic_error for each in run.parameters.values()])
    measured = Dipole(bins["z1"].footprint)([corrections[0].corrected])
    return measured, run.mocked.dipoles[0].debias(measured)[0], np.sqrt(np.diag(run.dipole.covariance))


def main(case: str, name: str, count: int = 1000, batch: int = 25) -> None:
    means = (0.7, 0.9) if case == "bins" else (0.8,)
    theory = ds.Theory([ds.Galaxies(Z, np.exp(-0.5 * ((Z - mean) / 0.15) ** 2), 2.0) for mean in means])
    terms, fnl = theory.spectra(ELL[-1]), 50.0 * (case == "fnl50")
    # The theory is tested elsewhere, and would be most of the time here.
    object.__setattr__(theory, "spectra", lambda *_, **__: terms)
    amplitudes = np.array([1.3, 0.8]) if case == "bins" else np.ones(1)
    spectra = np.sqrt(np.outer(amplitudes, amplitudes))[..., None] * (terms[0] + fnl * terms[1] + fnl**2 * terms[2])
    parameter, names, truth = {
        "dipole": ("dipole", ["dipole_x", "dipole_y", "dipole_z"], DIPOLE),
        "bins": ("amplitude", ["amplitude_z1", "amplitude_z2"], amplitudes),
    }.get(case, ("fnl", ["fnl"], np.array([fnl])))

    method, rows, run, full, withheld = ds.Method(name), [], None, 0, 0
    for index, bins in enumerate(surveys(spectra, DIPOLE * (case == "dipole"), count)):
        if run is None or run.withheld or index % batch == 0:
            run, full = ds.impact(bins, method, parameters=parameter, theory=theory, seed=index), full + 1
            withheld += bool(run.withheld)
            own = [] if run.withheld else [run.parameters[each] for each in names]
            rows += [np.transpose([(each.measured, each.debiased.value, each.error) for each in own])] * bool(own)
        else:
            rows.append(debias(run, bins, method))
    measured, value, error = np.moveaxis(np.array(rows), 1, 0)
    sigma = value.std(axis=0, ddof=1)
    print(f"{case}, {name}: {len(rows)} surveys, {full} full runs, {withheld} withheld")
    print("| Parameter | Truth | σ | Measured − truth, in σ | Debiased − truth, in σ | 68% intervals cover |")
    for k, each in enumerate(names):
        before, after = ((found[:, k].mean() - truth[k]) / sigma[k] for found in (measured, value))
        covered = np.mean(np.abs(value[:, k] - truth[k]) <= error[:, k])
        print(f"| {each} | {truth[k]:g} | {sigma[k]:.2g} | {before:.2f} | {after:.2f} | {covered:.1%} |")


if __name__ == "__main__":
    main(*sys.argv[1:3], *map(int, sys.argv[3:]))
