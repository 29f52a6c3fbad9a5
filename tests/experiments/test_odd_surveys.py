"""Valid but awkward surveys give finite results, without a warning."""

import json

import numpy as np
import pytest

import darksignal_cli as ds

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 3072))
SURVEYS = {
    "the smallest image": (RNG.poisson(30, (10, 10)), list(RNG.normal(size=(2, 10, 10)))),
    "a strip": (RNG.poisson(30, (1, 300)), list(RNG.normal(size=(2, 1, 300)))),
    "two-valued templates": (RNG.poisson(30, 3072), [1.0 * (A > 0), 1.0 * (B > 3)]),
    "an exact combination": (RNG.poisson(30 * np.exp(0.2 * (A + B))), [A, B, A + B]),
    "wild units": (RNG.poisson(1e7 * np.exp(0.2 * A)), [1e20 * A + 1e22, 1e-20 * B]),
    "one galaxy in 50 pixels": (RNG.poisson(0.02, 3072), [A, B]),
    "no noise": (0.1 * A + 0.05 * B**2 - 0.05, [A, B]),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", SURVEYS)
def test_odd_surveys(name):
    inputs = ds.load(*SURVEYS[name], ordering="ring" if np.ndim(SURVEYS[name][0]) == 1 else None)
    weights = ds.correct(inputs).weights
    assert np.all(np.isfinite(weights) & (weights > 0))
    graded = ds.controls(inputs, mocks=2)
    assert np.all(np.isfinite([gate.estimate.value for gate in graded.gates]))
    assert json.loads(json.dumps(graded.to_dict(), allow_nan=False))["verdict"] != "PASS"
