"""`lmin=1`, and fitting modes alongside the templates."""

from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
from support import smooth_sky

import darksignal_cli as ds
from darksignal_cli.statistics.dipole import Dipole

NSIDE = 16
DIRECTIONS = np.array(hp.pix2vec(NSIDE, np.arange(12 * NSIDE**2)))
SEEN, DIPOLE = np.abs(DIRECTIONS[2]) > 0.3, np.array([0.03, 0.02, -0.01])
FINE = smooth_sky(np.random.default_rng(0), NSIDE, 0.0)
# Most of this template is a dipole along x.
GRADIENT = DIRECTIONS[0] + 0.4 * smooth_sky(np.random.default_rng(1), NSIDE, 0.0)


def load(template, **options):
    rng = np.random.default_rng(2)
    mean = 2000 * (1 + 0.03 * template) * (1 + DIPOLE @ DIRECTIONS) * (1 + 0.05 * smooth_sky(rng, NSIDE, 0.5))
    return ds.load(np.where(SEEN, rng.poisson(mean), np.nan), {"T": template}, ordering="ring", **options)


def regress_out_the_dipole(train, target, *, seed):
    def design(footprint):
        return np.column_stack([np.ones(len(footprint)), footprint.templates, footprint.geometry.positions])

    return design(target) @ np.linalg.lstsq(design(train.footprint), train.values)[0]


def dipole_gates(result):
    return {gate.measure: gate.verdict for gate in result.gates if gate.source == "dipole"}


def test_controls_fail_a_corrector_that_regresses_out_the_dipole():
    inputs = replace(load(FINE), survey=None)
    erasing = ds.controls(inputs, regress_out_the_dipole, lmin=1, mocks=16)
    assert (erasing.verdict, dipole_gates(erasing)["deficit"], erasing.bands[0].verdict) == ("FAIL",) * 3
    assert set(dipole_gates(ds.controls(inputs, "linear", lmin=1, mocks=16)).values()) == {"PASS"}
    assert not dipole_gates(ds.controls(inputs, regress_out_the_dipole, mocks=8))


def test_a_template_that_takes_the_dipole_withholds_a_pass_unless_the_mode_is_kept():
    inputs = replace(load(GRADIENT), survey=None)
    plain, keeping = (ds.controls(inputs, ds.Method("linear", keep_modes=k), lmin=1, mocks=16) for k in ((), "dipole"))
    assert dipole_gates(plain)["forced_loss"] != "PASS" and plain.verdict == "INCONCLUSIVE"
    assert set(dipole_gates(keeping).values()) == {"PASS"}


def test_an_audit_fails_weights_that_erased_the_dipole():
    def audit(method):
        weights = np.ones(len(SEEN))
        weights[SEEN] = ds.correct(load(FINE), method).weights
        return ds.audit(load(FINE, weights=weights, kind="weight"), lmin=1)

    erasing = audit(regress_out_the_dipole)
    assert (erasing.verdict, dipole_gates(erasing)["erased"]) == ("FAIL", "FAIL")
    assert set(dipole_gates(audit("linear")).values()) == {"PASS"}


@pytest.mark.parametrize("name", ["linear", "whitened", "ridge"])
def test_a_kept_dipole_is_that_of_the_joint_fit(name):
    inputs = load(GRADIENT)
    survey, dipole = inputs.survey, Dipole(inputs.footprint)
    design = np.column_stack([survey.geometry.positions, np.ones(len(survey)), survey.templates])
    joint = np.linalg.lstsq(design, survey.values)[0][:3]
    plain, kept = (dipole([ds.correct(inputs, ds.Method(name, keep_modes=k)).corrected]) for k in ((), 1))
    assert abs(plain[0] - joint[0]) > 0.015
    np.testing.assert_allclose(kept, joint, atol=0.0015)


def test_keeping_modes_converges_for_a_corrector_that_removes_only_half():
    def half(train, target, *, seed):
        return 0.5 * train.footprint.span.predict(train.values, target.templates)

    inputs = load(GRADIENT + DIRECTIONS[0])
    survey, span, dipole = replace(inputs.survey, multiplicative=False), inputs.footprint.span, Dipole(inputs.footprint)
    prediction = ds.Method(half, keep_modes="dipole").correct(survey, 0).prediction
    rest = survey.values - dipole.pattern(dipole([survey.values - prediction]))
    np.testing.assert_allclose(span.centre(prediction), 0.5 * span.project(rest), atol=1e-3)


def test_unknown_modes_are_refused():
    with pytest.raises(ds.InputError, match="keep_modes"):
        ds.Method("linear", keep_modes="monopole")
