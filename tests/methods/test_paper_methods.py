from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import darksignal_cli as ds

LADDERED = ["quadratic", "ridge", "lasso", "pca", "ica", "kernel-ridge", "mlp", "forest", "gbm"]


def weighted_survey(seed=0, size=24):
    survey = ds.FlatWorld(size=size, contamination="nonlinear").draw(seed).survey
    weights = np.random.default_rng(seed).uniform(0.2, 1, len(survey))
    return replace(survey, footprint=replace(survey.footprint, coverage=weights))


def predict(name, survey, **params):
    return ds.Method(name, params).predict(survey, survey.footprint, 0)


def standard(values, weights):
    centred = values - np.average(values, axis=0, weights=weights)
    return centred / np.sqrt(np.average(centred**2, axis=0, weights=weights))


def in_standard_units(prediction, survey):
    mean = np.average(survey.values, weights=survey.weights)
    return (prediction - mean) / np.sqrt(np.average((survey.values - mean) ** 2, weights=survey.weights))


@given(seed=st.integers(0, 1000), components=st.integers(1, 8))
def test_pca_equals_ica(seed, components):
    survey = weighted_survey(seed)
    by_pca, by_ica = (predict(name, survey, components=components) for name in ("pca", "ica"))
    np.testing.assert_allclose(by_pca, by_ica, atol=1e-10)
    assert np.allclose(by_pca, predict("linear", survey)) == (components >= 6)


@given(seed=st.integers(0, 1000))
def test_projection_equals_linear_regression_even_with_a_repeated_template(seed):
    survey = weighted_survey(seed)
    repeated = np.column_stack([survey.templates, 2 * survey.templates[:, 0]])
    survey = replace(survey, footprint=survey.footprint.with_templates(repeated, (*survey.template_names, "AGAIN")))
    np.testing.assert_allclose(predict("projection", survey), predict("linear", survey), atol=1e-10)


def test_quadratic_recovers_a_planted_product():
    survey = weighted_survey()
    planted = 2 + survey.templates[:, 0] * survey.templates[:, 3] - survey.templates[:, 1] ** 2
    np.testing.assert_allclose(predict("quadratic", replace(survey, values=planted)), planted, atol=1e-9)
    with pytest.raises(ds.InputError, match="923 terms"):
        predict("quadratic", survey, degree=6)


def test_ridge_solves_its_normal_equations():
    survey = weighted_survey()
    x, y = (standard(each, survey.weights) for each in (survey.templates, survey.values))
    w = survey.weights / survey.weights.sum()
    slopes = np.linalg.solve((x.T * w) @ x + 0.3 * np.eye(6), (x.T * w) @ y)
    np.testing.assert_allclose(in_standard_units(predict("ridge", survey, penalty=0.3), survey), x @ slopes, atol=1e-10)


def test_lasso_leaves_no_correlation_above_its_penalty():
    survey = weighted_survey()
    x, y = (standard(each, survey.weights) for each in (survey.templates, survey.values))
    residual = y - in_standard_units(predict("lasso", survey, penalty=0.05), survey)
    assert np.abs(np.average(x.T * residual, axis=1, weights=survey.weights)).max() == pytest.approx(0.05, abs=1e-3)


def test_kernel_ridge_is_the_posterior_mean():
    survey = weighted_survey()
    x, y = (standard(each, survey.weights) for each in (survey.templates, survey.values))
    kernel = np.exp(-cdist(x, x, "sqeuclidean") / 12)
    mean = kernel @ np.linalg.solve(kernel + np.diag(survey.weights.mean() / survey.weights), y)
    np.testing.assert_allclose(in_standard_units(predict("kernel-ridge", survey), survey), mean, atol=1e-9)


def test_mlp_learns_a_planted_curve_and_ignores_pixels_without_weight():
    survey = weighted_survey(size=32)
    planted, spoiled = np.abs(survey.templates[:, 0]), np.arange(len(survey)) % 3 == 0
    footprint = replace(survey.footprint, coverage=np.where(spoiled, 1e-9, 1.0))
    prediction = predict("mlp", replace(survey, footprint=footprint, values=planted + 5 * spoiled))
    assert np.mean((prediction - planted) ** 2) < 0.05 * planted.var()


@pytest.mark.parametrize("name", ["quadratic", "ridge", "lasso", "pca", "ica", "projection", "kernel-ridge"])
def test_units_do_not_matter(name):
    survey = weighted_survey()
    footprint = survey.footprint.with_templates(survey.templates * 10.0 ** np.arange(-3, 3) + 5, survey.template_names)
    rescaled = replace(survey, footprint=footprint, values=survey.values / 100)
    np.testing.assert_allclose(100 * predict(name, rescaled), predict(name, survey), atol=1e-6)


@pytest.mark.parametrize("name", LADDERED)
def test_ladders_run_from_rigid_to_flexible(name):
    survey, ladder = weighted_survey(), ds.Method(name).traits.ladder
    errors = [np.average((survey.values - predict(name, survey, **r)) ** 2, weights=survey.weights) for r in ladder]
    assert np.all(np.diff(errors) < 1e-3) and errors[-1] < errors[0]


def test_oracles_read_the_truth_and_refuse_real_data():
    world = ds.FlatWorld(size=24, contamination="half-unmodelled").draw(0)
    left = {
        n: ds.Method(n).correct(world, 0).corrected - world.signal - world.noise for n in ("oracle", "oracle-linear")
    }
    assert left["oracle"].var() == pytest.approx(0, abs=1e-20)
    assert left["oracle-linear"].var() == pytest.approx(world.contamination.var() / 2)
    with pytest.raises(ds.InputError, match="oracle"):
        ds.Method("oracle").correct(world.survey, 0)
