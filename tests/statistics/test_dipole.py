import healpy as hp
import numpy as np
import pytest

import darksignal_cli as ds
from darksignal_cli.statistics.dipole import Dipole, DipoleChange


def test_the_dipole_of_a_cut_sky_is_healpys(small):
    inputs = small.load()
    sky = np.full(len(small.counts), hp.UNSEEN)
    sky[small.observed] = inputs.survey.values
    np.testing.assert_allclose(Dipole(inputs.footprint)([inputs.survey.values]), hp.fit_dipole(sky)[1], atol=1e-12)


def test_inverting_the_response_of_linear_regression_gives_the_joint_fit(small):
    survey = small.load().survey
    dipole = Dipole(survey.footprint)
    design = np.column_stack([survey.geometry.positions, np.ones(len(survey)), survey.templates])
    residual = survey.values - design[:, 3:] @ np.linalg.lstsq(design[:, 3:], survey.values)[0]
    debiased = np.linalg.solve(dipole.linear_response(), dipole([residual]))
    np.testing.assert_allclose(debiased, np.linalg.lstsq(design, survey.values)[0][:3], atol=1e-10)


def test_the_raw_catwise_dipole(catwise):
    found = Dipole(catwise.footprint).vector(catwise.survey.values)
    assert found.amplitude == pytest.approx(0.0161, abs=1e-4)
    assert (found.longitude, found.latitude) == pytest.approx((244, 26), abs=0.6)
    assert np.diag(Dipole(catwise.footprint).linear_response()) == pytest.approx([0.39, 0.94, 0.97], abs=0.006)


def test_a_flat_map_has_no_dipole():
    survey = ds.simulate().world.survey
    assert DipoleChange.of(survey.footprint, survey.values, survey.values) is None
