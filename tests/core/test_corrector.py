import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.linear_model import LinearRegression

import darksignal_cli as ds
from darksignal_cli.core.corrector import weights_from
from darksignal_cli.core.span import Span


@given(arrays(float, 20, elements=st.floats(-1e6, 1e6)))
def test_any_prediction_gives_positive_finite_weights(prediction):
    weights = weights_from(prediction, np.ones(20))
    assert np.all(weights > 0)
    np.testing.assert_allclose(np.mean(1 / weights), 1)


@given(st.integers(0, 1000), st.integers(1, 6))
def test_the_span_predicts_as_scikit_learn_does(seed, count):
    rng = np.random.default_rng(seed)
    templates, others = rng.lognormal(size=(2, 80, count)) * rng.lognormal(0, 2, count)
    values, weights = rng.normal(size=80), rng.uniform(0.1, 1, 80)
    expected = LinearRegression().fit(templates, values, weights).predict(others)
    padded = [np.column_stack([each, each.sum(axis=1), np.full(80, 7.0)]) for each in (templates, others)]
    np.testing.assert_allclose(Span.of(padded[0], weights).predict(values, padded[1]), expected, atol=1e-8)


def test_a_survey_refuses_arrays_of_the_wrong_length():
    footprint = ds.FlatWorld(size=16).recipe(0).footprint
    with pytest.raises(ds.InputError, match=r"values have shape \(255,\).*\(256,\)"):
        ds.Survey(footprint, np.zeros(255), True)
    with pytest.raises(ds.InputError, match="templates have shape"):
        footprint.with_templates(footprint.templates.T, footprint.template_names)
