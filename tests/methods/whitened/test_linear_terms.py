import numpy as np
import pytest

from darksignal_cli.core.span import Span
from darksignal_cli.methods.whitened.linear import LinearTerms


@pytest.mark.parametrize("size", [0, 1e-43])
def test_a_column_that_has_underflowed_changes_no_fit(size):
    rng, coverage = np.random.default_rng(0), np.ones(500)
    span, values = Span.of(rng.normal(size=(500, 2)), coverage), rng.normal(size=500)
    linear = LinearTerms.of(span, (size * rng.normal(size=(1, 500))).astype(np.float32), coverage)
    np.testing.assert_allclose(linear.values(linear.fit(values)), values.mean() + span.project(values), atol=1e-9)
