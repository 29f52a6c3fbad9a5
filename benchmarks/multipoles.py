"""The figures of docs/multipoles.md that need no other estimator.

python benchmarks/multipoles.py DATA_FOLDER SAMPLES_FOLDER convergence | fnl MOCKS METHOD[:KEY=VALUE]...

SAMPLES_FOLDER is from multipoles_samples.py. The methods of one run share their mocks.
"""

import sys
import time
from pathlib import Path

import numpy as np

import darksignal_cli as ds
from darksignal_cli.experiments.multipoles.controls import bias_size
from darksignal_cli.experiments.multipoles.impact import LinearModel
from darksignal_cli.experiments.multipoles.settings import MultipoleSettings
from darksignal_cli.experiments.multipoles.setup import MultipoleSetup
from darksignal_cli.experiments.multipoles.trials import run_trials


def compare_with_input(setup, clean):
    window = setup.measurement.window
    expected, shape = window(setup.clustering.multipoles(window.k)), (len(clean), *setup.sigma.shape)
    clean, weights = clean.reshape(shape), expected / setup.sigma**2
    ratios = np.sum(clean * weights, axis=2) / np.sum(expected * weights, axis=1)
    pulls = (clean.mean(axis=0) - expected) / clean.std(axis=0, ddof=1) * len(clean) ** 0.5
    print(f"  {len(clean)} mocks over their input:", ratios.mean(axis=0), "±", ratios.std(axis=0) / len(clean) ** 0.5)
    print(f"  χ² {np.sum(pulls**2):.0f} for {pulls.size} bins")
    print("  scatter over σ:", np.mean(clean.var(axis=0, ddof=1) / setup.sigma**2, axis=1) ** 0.5)


def convergence(data, samples):
    """The first is the reference. gbm is another corrector at each Nside, so it is compared only between grids."""
    reference = {}
    for nside, cell, mocks in ((256, None, 40), (256, 22.0, 20), (128, None, 40), (64, None, 40)):
        templates = [data / "boss-cmass-south/templates.fits", samples / "templates256.fits"]
        inputs = ds.load(samples / "cmass.fits", templates, mask=samples / "cmass_mask.fits", nside=nside)
        setup = MultipoleSetup.of(inputs, MultipoleSettings(bias=2.0, cell=cell), 0)
        methods = [ds.Method(name) for name in ("linear", "gbm")[: 1 + (nside == 256)]]
        trials = run_trials(setup, methods, None, mocks, None, shuffled=False)
        print(f"Nside {nside}, {setup.measurement.shapes} cells of {setup.summary().cell:.1f} Mpc/h")
        compare_with_input(setup, trials.paired().clean)
        for row, method in enumerate(methods, 1):
            paired = trials.paired(row)
            first, size = (
                reference.setdefault(row, paired.bias),
                bias_size(paired.corrected - paired.clean, setup.covariance),
            )
            change = paired.bias.value - first.value
            misfit = np.sum(change**2 / (paired.bias.error**2 + first.error**2))
            print(f"  {method.name}: size {size.value:.2f} ± {size.error:.2f}σ; χ² {misfit:.0f} for {len(change)} bins")
            print("  ", paired.bias.value / setup.sigma.ravel())


def fnl(data, samples, mocks, *names):
    inputs = ds.load(samples / "quasars.fits", data / "quaia/templates.fits", mask=samples / "quasars_mask.fits")
    setup = MultipoleSetup.of(inputs, MultipoleSettings(kmin=0.003, bias=2.3, multipoles=(0, 2)), 0)
    methods = [
        ds.Method(name, dict(each.split("=") for each in params)) for name, *params in (n.split(":") for n in names)
    ]
    trials, model = run_trials(setup, methods, None, int(mocks), None), LinearModel(setup, 1.6)
    print(setup.summary())
    compare_with_input(setup, trials.paired().clean)
    for row, name in enumerate([*names, "the randoms' redshifts"], 1):
        shifts = model.shifts(trials.paired(row).bias)
        figures = (
            f"{key} {p.bias.value:.3g} ± {p.monte_carlo_error:.2g} (σ {p.sigma:.3g})" for key, p in shifts.items()
        )
        print(f"{name}: {', '.join(figures)}")


if __name__ == "__main__":
    np.set_printoptions(precision=3, suppress=True, linewidth=200)
    data, samples, job, *rest = sys.argv[1:]
    {"convergence": convergence, "fnl": fnl}[job](Path(data), Path(samples), *rest)
    print(f"{time.process_time():.0f} CPU seconds")
