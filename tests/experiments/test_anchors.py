"""The paper's exact results, on both geometries."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import darksignal_cli as ds
from darksignal_cli.statistics.decomposition import Decomposition, split_gram
from darksignal_cli.statistics.jackknife import leave_one_out


def share_in_span(footprint, field):
    root = np.sqrt(footprint.weights)
    design = np.column_stack([np.ones(len(field)), footprint.templates])
    centred = field - np.average(field, weights=footprint.weights)
    fitted = design @ np.linalg.lstsq(design * root[:, None], centred * root)[0]
    return np.sum(footprint.weights * fitted**2) / np.sum(footprint.weights * centred**2)


@given(st.floats(0, 1), st.integers(0, 1000))
def test_exactly_rho_squared_lies_in_the_span(rho, seed):
    world = ds.simulate(ds.FlatWorld(size=32, rho=rho), seed=seed).world
    assert share_in_span(world.survey.footprint, world.signal) == pytest.approx(rho**2, abs=1e-9)


@pytest.mark.parametrize("survey", ["catwise", "lrg"])
def test_the_construction_is_exact_on_real_templates_and_coverage(survey, request):
    world = ds.simulate(request.getfixturevalue(survey), assume=ds.Assumptions(rho=0.6)).world
    assert share_in_span(world.survey.footprint, world.signal) == pytest.approx(0.36, abs=1e-9)


@pytest.mark.parametrize("geometry", ["flat", "sphere"])
def test_no_correction_and_the_oracle(geometry, small):
    @ds.corrector(oracle=True)
    def oracle(world, target, *, seed):
        return world.ideal_prediction

    source = small.load() if geometry == "sphere" else None
    for method, leakage in (("none", 1), (oracle, 0)):
        result = ds.decompose(source, method, mocks=2)
        assert result.transfer.total.value == pytest.approx(1, abs=1e-9)
        assert result.leakage.value == pytest.approx(leakage, abs=1e-9)


@pytest.mark.parametrize("rho", [0.0, 0.3, 0.7])
def test_linear_regression_keeps_one_minus_rho_squared(rho):
    result = ds.decompose(ds.FlatWorld(rho=rho), "linear", mocks=32)
    assert result.transfer.total.value == pytest.approx(1 - rho**2, abs=0.005)
    assert result.transfer.clean.value == pytest.approx(1, abs=0.002)
    assert (result.transfer.degenerate is None) == (rho == 0)


@pytest.mark.parametrize("survey", [None, "catwise", "lrg"])
@pytest.mark.parametrize(("rho", "expected"), [(0.3, 0.91), (0.6, 0.64)])
def test_injection_gives_the_closed_form(survey, rho, expected, request):
    result = ds.inject(survey and request.getfixturevalue(survey), "linear", rho=rho, mocks=2)
    assert result.transfer.total.value == pytest.approx(expected, abs=1e-9)


@given(st.lists(st.floats(-2, 2), min_size=4, max_size=4))
def test_the_decomposition_recovers_planted_coefficients(planted):
    world = ds.simulate(ds.FlatWorld(size=32, rho=0.5)).world
    inside = world.survey.footprint.span.project(world.signal)
    corrected = planted @ np.array([world.signal - inside, inside, world.contamination, world.noise])
    parts = Decomposition.of(leave_one_out([split_gram(world, corrected)]))
    found = [term.value for term in (parts.clean, parts.degenerate, parts.leakage, parts.noise)]
    np.testing.assert_allclose(found, planted, atol=1e-9)
    assert parts.total.value == pytest.approx(0.75 * planted[0] + 0.25 * planted[1], abs=1e-9)
