"""The network, the polynomial and the choice of a blend, each against a plain calculation."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from darksignal_cli.methods.whitened import polynomial as polynomial_module
from darksignal_cli.methods.whitened.blending import Bar, choose_blends
from darksignal_cli.methods.whitened.evidence import marginalised
from darksignal_cli.methods.whitened.network import Network, network_inputs
from darksignal_cli.methods.whitened.polynomial import Polynomial, fit_polynomial
from darksignal_cli.methods.whitened.terms import Axis

POINTS = 300


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.fixture
def features(rng):
    return {number: Axis.of(values).feature(values) for number, values in enumerate(rng.normal(size=(3, POINTS)))}


def test_the_derivatives_of_the_network_are_its_finite_differences(features, rng):
    network = Network((0, 2), rng.normal(size=(4, 3)), np.ones((4, 3)))
    steps = [
        (network.moved(step).values(features) - network.moved(-step).values(features)) for step in np.eye(12) / 100
    ]
    jacobian, inputs, pulls = 50 * np.array(steps).T, network_inputs(features, (0, 2)), rng.normal(size=POINTS)
    np.testing.assert_allclose(network.columns(features), jacobian, atol=2e-3)
    np.testing.assert_allclose(network.gradient(inputs, network.hidden(inputs), pulls), pulls @ jacobian, atol=0.02)


def test_the_polynomial_is_orthonormal_in_one_template_and_sums_its_columns(features, rng):
    whole = Polynomial.on(features, (0, 1, 2), 1.0)
    own = whole.columns(features)[:, (whole.degrees[:, 1:] == 0).all(axis=1)]
    np.testing.assert_allclose(own.T @ own / POINTS, np.eye(6), atol=0.02)
    whole = replace(whole, parameters=rng.normal(size=len(whole.degrees)))
    for each in (whole, whole.only(np.arange(2)), whole.only(np.arange(4, 20, 3))):
        np.testing.assert_allclose(each.values(features), each.columns(features) @ each.parameters, atol=1e-4)


def test_the_evidence_of_the_polynomial_is_that_of_its_gaussian_process(features, rng):
    offered = Polynomial.on(features, (0, 1, 2), 1.0)
    columns = offered.columns(features).astype(float)
    data = 0.5 * features[0].place * features[1].place + rng.normal(size=POINTS)
    both = np.column_stack([data, columns])
    fitted, evidence, _ = fit_polynomial(offered, both.T @ both, 1.0)
    kernel = columns / fitted.precisions @ columns.T
    ratio = multivariate_normal.logpdf(data, cov=kernel + np.eye(POINTS)) - multivariate_normal.logpdf(
        data, cov=np.eye(POINTS)
    )
    logs = np.linalg.lstsq(polynomial_module._prior_design(offered.degrees), -np.log(fitted.precisions))[0]
    centre, precision = polynomial_module._hyperprior(3)
    assert evidence == pytest.approx(ratio - precision @ (logs - centre) ** 2 / 2)
    expected = kernel @ np.linalg.solve(kernel + np.eye(POINTS), data)
    np.testing.assert_allclose(fitted.values(features), expected, atol=1e-4)


def test_marginalising_columns_is_adding_them_to_the_covariance(rng):
    columns, precisions = rng.normal(size=(30, 6)), np.array([0.5, 3.0])
    nuisance, rest = columns[:, 1:3], columns[:, [0, 3, 4, 5]]
    expected = rest.T @ np.linalg.solve(np.eye(30) + nuisance / precisions @ nuisance.T, rest)
    np.testing.assert_allclose(marginalised(columns.T @ columns, precisions), expected)


def test_a_planted_blend_is_found_from_any_start(rng):
    columns, planted = rng.normal(size=(2000, 6)), np.array([0.5, 0.2, 0.1, 0, 0, 0])
    data, bars = columns @ planted + rng.normal(size=2000), dict.fromkeys((4, 7), Bar(5, 2, np.inf))
    for start in (np.zeros(6), np.full(6, 0.3)):
        scores = columns.T @ (data - columns @ start)
        blends, _ = choose_blends(columns.T @ columns, scores, bars, {4: start[:3], 7: start[3:]})
        assert list(blends) == [4]
        np.testing.assert_allclose(blends[4], planted[:3], atol=0.07)
