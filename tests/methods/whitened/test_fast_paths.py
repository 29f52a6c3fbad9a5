"""Each fast path of the whitened fit, against the plain calculation."""

from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pytest

from darksignal_cli.core import span as span_module
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.methods.whitened import pyramid as pyramid_module
from darksignal_cli.methods.whitened import screening
from darksignal_cli.methods.whitened.fit import Fit
from darksignal_cli.methods.whitened.prepared import prepare
from darksignal_cli.methods.whitened.projection import Projection
from darksignal_cli.methods.whitened.terms import Term

PIXELS = 900


@pytest.fixture(autouse=True)
def _one_thread():
    with one_thread():
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(3)


@pytest.fixture
def footprint(rng):
    geometry = Sphere(16, np.sort(rng.choice(1100, PIXELS, replace=False)))
    return Footprint(geometry, rng.standard_normal((PIXELS, 2)), ("A", "B"), rng.uniform(0.3, 1, PIXELS))


@pytest.fixture
def whitener(footprint, rng):
    return prepare(footprint).pyramid.whitener(footprint.geometry.positions[:, 0] + rng.standard_normal(PIXELS))


def test_each_level_is_its_cells_less_their_prediction(footprint, rng):
    pyramid = prepare(footprint).pyramid
    # With no noise, the residual's own gradient earns some trust.
    whitener = pyramid.whitener(footprint.geometry.positions[:, 0])
    cells = rng.standard_normal(PIXELS)
    white = np.split(whitener.apply(cells[:, None])[:, 0], whitener.level_starts[1:-1])
    trusts = []
    for level, variance, rows in zip(pyramid.levels, whitener.variances, white, strict=True):
        parents = np.bincount(level.parent, level.weights * cells) / np.bincount(level.parent, level.weights)
        detail, slope = cells - parents[level.parent], level.gradient @ parents
        explained = detail - rows / np.sqrt(level.weights / variance)
        trusts.append(explained @ slope / (slope @ slope + 1e-300))
        np.testing.assert_allclose(explained, trusts[-1] * slope, atol=1e-10)
        cells = parents
    assert 0.5 < trusts[0] <= 1 + 1e-9


def test_the_projection_is_dense_least_squares_in_each_range(footprint, whitener, rng):
    scale, span = rng.uniform(0.5, 2, PIXELS), footprint.span
    dense = whitener.apply(np.diag(scale))
    centred = dense @ (np.eye(PIXELS) - span.coverage)
    projection, columns = Projection(whitener, scale, span), 3 + rng.standard_normal((PIXELS, 5))
    expected, linear = centred @ columns, dense @ span.basis
    assert len(projection.ranges) > 1
    for rows in projection.ranges:
        expected[rows] -= linear[rows] @ np.linalg.lstsq(linear[rows], expected[rows])[0]
    np.testing.assert_allclose(projection.whiten([columns[:, :1], columns[:, 1:]], 5), expected, atol=1e-10)
    np.testing.assert_allclose(projection.adjoint(expected), centred.T @ expected, atol=1e-10)
    slopes = np.linalg.lstsq(linear, centred @ columns[:, 0])[0]
    np.testing.assert_allclose(projection.slopes(columns[:, 0])[0], slopes, atol=1e-10)


def test_the_covariance_is_that_of_maps_built_from_white_rows(footprint, whitener, rng):
    dense, levels = whitener.apply(np.eye(PIXELS)), prepare(footprint).pyramid.levels
    # Siblings' rows are tied: their weighted mean is their parent, which the level above holds.
    tied = np.eye(len(dense))
    for level, (start, stop) in zip(levels, pairwise(whitener.level_starts), strict=True):
        root = np.sqrt(level.average.toarray())
        tied[start:stop, start:stop] -= root.T @ root
    colouring = np.linalg.pinv(dense, 1e-10) @ tied
    sums = rng.standard_normal((PIXELS, 2))
    sums -= sums.mean(axis=0)
    np.testing.assert_allclose(whitener.covariance(sums), sums.T @ colouring @ colouring.T @ sums, rtol=1e-7)


def test_a_fit_in_small_pieces_is_the_fit_in_one(footprint, rng, monkeypatch):
    first, second = footprint.templates.T
    values = np.tanh(3 * first) + first * second + 0.2 * rng.standard_normal(PIXELS)
    whole = Fit(Survey(footprint, values, False)).model()
    monkeypatch.setattr(span_module, "VALUES_AT_ONCE", 200)
    monkeypatch.setattr(pyramid_module, "BATCH_VALUES", 1)
    monkeypatch.setattr(pyramid_module, "NARROWEST_BATCH", 5)
    pieces = Fit(Survey(replace(footprint), values, False)).model()
    assert pieces.terms == whole.terms and len(whole.coefficients) > 10
    np.testing.assert_allclose(pieces.predict(footprint.templates), whole.predict(footprint.templates), atol=1e-10)
    np.testing.assert_allclose(np.diag(pieces.covariance), np.diag(whole.covariance), rtol=1e-8)


def test_a_span_built_in_pieces_is_weighted_least_squares(footprint, rng, monkeypatch):
    monkeypatch.setattr(span_module, "VALUES_AT_ONCE", 200)
    columns, values = np.column_stack([footprint.templates, footprint.templates @ [1, 2]]), rng.standard_normal(PIXELS)
    span, root = span_module.Span.of(columns, footprint.weights), np.sqrt(footprint.weights)
    design = np.column_stack([np.ones(PIXELS), footprint.templates])
    expected = design @ np.linalg.lstsq(design * root[:, None], values * root)[0]
    assert span.rank == 2
    np.testing.assert_allclose(span.predict(values, columns), expected, atol=1e-12)
    np.testing.assert_allclose(span.project(values), span.centre(expected), atol=1e-12)


def test_rounding_does_not_turn_the_basis_of_a_span(footprint):
    orthonormal, weights = footprint.span.basis, footprint.weights
    for columns in (footprint.templates, orthonormal):
        nudged = span_module.Span.of(columns * (1 + 1e-15 * np.cos(columns)), weights)
        np.testing.assert_allclose(nudged.basis, span_module.Span.of(columns, weights).basis, atol=1e-10)


def test_products_in_pieces_are_the_whole_products(rng):
    pixels = 2 * screening.PIXELS_AT_ONCE + 17
    lines = dict(enumerate(rng.standard_normal((3, pixels)).astype(np.float32)))
    scores, pairs = rng.standard_normal((pixels, 5)), list(combinations(lines, 2))
    found = screening._products("product", lines, pairs, scores)
    for first, second in pairs:
        total = (lines[first] * lines[second]) @ scores
        assert found[Term("product", first, second)] == pytest.approx(total[0] ** 2 / np.mean(total[1:] ** 2), rel=1e-3)


def test_only_unchanged_templates_keep_their_bins(footprint, rng):
    first = prepare(footprint)
    templates = np.column_stack([footprint.templates[:, 0], rng.standard_normal((PIXELS, 2))])
    other = footprint.with_templates(templates, ("A", "B", "C"))
    shared, alone = prepare(other), prepare(replace(other, geometry=replace(other.geometry)))
    assert shared.features[0] is first.features[0] and alone.pyramid is not first.pyramid
    for number in range(3):
        np.testing.assert_array_equal(shared.features[number].bins, alone.features[number].bins)
        np.testing.assert_array_equal(shared.features[number].line, alone.features[number].line)
