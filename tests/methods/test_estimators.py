import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import darksignal_cli as ds


@pytest.fixture(scope="module")
def inputs(small):
    coverage = np.random.default_rng(0).uniform(0.5, 1, len(small.counts))
    return ds.load(
        {"COUNTS": np.round(small.counts * coverage), "FRACAREA": coverage}, small.templates, ordering="ring"
    )


@pytest.mark.parametrize(
    "method",
    [
        "sklearn.linear_model:LinearRegression",
        "sklearn.linear_model.LinearRegression",
        ds.Method(LinearRegression, {"standardise": True, "fit_density": True}),
        make_pipeline(StandardScaler(), LinearRegression()),
    ],
)
def test_least_squares_by_any_name_is_the_built_in_one(inputs, method):
    np.testing.assert_allclose(ds.correct(inputs, method).weights, ds.correct(inputs, "linear").weights)


def test_parameters_and_the_seed_reach_the_regressor(inputs):
    method = ds.Method("sklearn.ensemble:ExtraTreesRegressor", {"n_estimators": "3", "max_depth": "2"})
    survey, model = inputs.survey, ExtraTreesRegressor(3, max_depth=2, random_state=9)
    expected = model.fit(survey.templates, survey.values, sample_weight=survey.weights).predict(survey.templates)
    np.testing.assert_array_equal(method.predict(survey, survey.footprint, 9), expected)


@pytest.mark.parametrize(
    ("name", "params", "cause"),
    [
        ("sklearn.linear_model:Ridge", {"alhpa": 1}, "no parameter 'alhpa'"),
        ("sklearn.linear_model:Ridge", {"alpha": "big"}, "alpha"),
        ("sklearn.linear_model:LogisticRegression", {}, "not a regressor"),
        ("sklearn.pipeline:Pipeline", {}, "needs arguments"),
    ],
)
def test_misuse_is_bad_input(inputs, name, params, cause):
    with pytest.raises(ds.InputError, match=cause):
        ds.correct(inputs, ds.Method(name, params))
