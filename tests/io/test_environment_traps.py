"""Faults that come from a compute node or a library, and not from a file."""

import subprocess
import sys

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import darksignal_cli as ds


def test_a_run_with_a_theory_spectrum_imports_no_learner_and_nothing_that_downloads(small):
    # PyTorch beside LightGBM crashes on macOS, and healpy fetches its pixel windows from the network.
    script = (
        "import sys, numpy, darksignal_cli as ds\n"
        "spectrum = ds.Spectrum(numpy.arange(99), numpy.full(99, 1e-6))\n"
        "ds.controls(ds.load(*sys.argv[1:]), 'linear', mocks=1, assume=ds.Assumptions(spectrum))\n"
        "print(*{'torch', 'lightgbm', 'healpy', 'astropy', 'healsparse', 'pyarrow'} & sys.modules.keys())"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, small.counts_path, small.templates_path], capture_output=True, check=True
    )
    assert done.stdout.strip() == b""


def test_each_fit_has_one_thread(small):
    seen = set()

    def fit(train, target, *, seed):
        seen.update(pool["num_threads"] for pool in threadpool_info())
        return np.zeros(len(target))

    with threadpool_limits(2):
        ds.controls(small.load(), fit, mocks=1)
    assert seen == {1}


def test_a_template_that_holds_real_signal_erases_that_share_of_it(small):
    rng = np.random.default_rng(0)
    signal, other = 0.1 * rng.standard_normal((2, len(small.counts)))
    lensing = 0.6 * signal + 0.8 * other
    corrected = ds.correct(ds.load(signal, {"KAPPA": lensing}, ordering="ring"), "linear").corrected
    assert abs(corrected @ signal / (signal @ signal) - (1 - 0.6**2)) < 0.02
