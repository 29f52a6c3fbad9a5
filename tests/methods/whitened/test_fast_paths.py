"""Each fast path of the whitened fit, against the plain calculation."""

from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pytest

from darksignal_cli.core import span as span_module
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.methods.whitened import screening
from darksignal_cli.methods.whitened import templates as templates_module
from darksignal_cli.methods.whitened.fit import fit_model
from darksignal_cli.methods.whitened.prepared import templates_of
from darksignal_cli.methods.whitened.projection import Projection
from darksignal_cli.methods.whitened.sample import sample_of

PIXELS = 900


@pytest.fixture
def rng():
    return np.random.default_rng(3)


@pytest.fixture
def footprint(rng):
    geometry = Sphere(16, np.sort(rng.choice(1100, PIXELS, replace=False)))
    return Footprint(geometry, rng.standard_normal((PIXELS, 2)), ("A", "B"), rng.uniform(0.3, 1, PIXELS))


@pytest.fixture
def whitener(footprint, rng):
    return (
        sample_of(footprint)
        .points.pyramids[0]
        .whitener(footprint.geometry.positions[:, 0] + rng.standard_normal(PIXELS))
    )


def test_each_level_is_its_cells_less_their_prediction(footprint, rng):
    pyramid = sample_of(footprint).points.pyramids[0]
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
        np.testing.assert_allclose(explained, trusts[-1] * slope, atol=1e-5)
        cells = parents
    assert 0.5 < trusts[0] <= 1 + 1e-5


def test_the_projection_is_dense_least_squares_in_each_range(footprint, whitener, rng):
    scale, span = rng.uniform(0.5, 2, PIXELS), footprint.span
    dense = whitener.apply(np.diag(scale))
    centred = dense @ (np.eye(PIXELS) - span.coverage)
    projection = Projection([whitener.after_scaling(scale)], span.coverage, span.basis)
    columns = 3 + rng.standard_normal((PIXELS, 5), np.float32)
    expected, linear = centred @ columns, dense @ span.basis
    assert len(projection.ranges) > 1
    for rows in projection.ranges:
        expected[rows] -= linear[rows] @ np.linalg.lstsq(linear[rows], expected[rows])[0]
    white, slopes = projection.whiten_with_slopes(columns)
    np.testing.assert_allclose(white, expected, atol=1e-4)
    np.testing.assert_allclose(projection.adjoint(white), centred.T @ expected, atol=1e-4)
    shared = np.linalg.lstsq(linear, centred @ columns)[0]
    np.testing.assert_allclose(projection.shared_slopes(slopes)[0], shared, atol=1e-5)
    left = centred @ columns - linear @ shared
    np.testing.assert_allclose(white.T @ white + projection.gram_of_sharing(slopes), left.T @ left, atol=0.01)


def test_the_covariance_is_that_of_maps_built_from_white_rows(footprint, whitener, rng):
    dense, levels = whitener.apply(np.eye(PIXELS)), sample_of(footprint).points.pyramids[0].levels
    # Siblings' rows are tied: their weighted mean is their parent, which the level above holds.
    tied = np.eye(len(dense))
    for level, (start, stop) in zip(levels, pairwise(whitener.level_starts), strict=True):
        root = np.sqrt(level.average.toarray())
        tied[start:stop, start:stop] -= root.T @ root
    colouring = np.linalg.pinv(dense.astype(float), 1e-5) @ tied
    sums = rng.standard_normal((PIXELS, 2))
    sums -= sums.mean(axis=0)
    np.testing.assert_allclose(whitener.covariance(sums), sums.T @ colouring @ colouring.T @ sums, rtol=1e-3)


def test_a_model_evaluated_in_small_pieces_is_the_fit(footprint, rng, monkeypatch):
    first, second = footprint.templates.T
    values = np.tanh(3 * first) + first * second + 0.2 * rng.standard_normal(PIXELS)
    model = fit_model(Survey(footprint, values, False))
    assert len(model.covariance) > 10

    def evaluated():
        smoothed = model.smoothed(footprint.templates, footprint.geometry)
        return model.prediction(smoothed), model.uncertainty(smoothed, model.mean_row(smoothed, footprint.coverage))

    whole = evaluated()
    monkeypatch.setattr(templates_module, "LARGE", 0)
    monkeypatch.setattr(templates_module, "PIECE", 101)
    np.testing.assert_allclose(evaluated(), whole, atol=1e-4)
    np.testing.assert_allclose(whole[0], model.predict_on(footprint), atol=1e-5)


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


def test_products_in_batches_are_the_whole_products(rng):
    lines, scores = rng.standard_normal((7, 500), np.float32), rng.standard_normal((500, 5), np.float32)
    products = [*combinations(lines, 2), *combinations(lines, 3)]
    assert len(products) > screening.PRODUCTS_AT_ONCE
    np.testing.assert_allclose(
        screening.product_scores(products, scores), [np.prod(each, axis=0) @ scores for each in products], atol=1e-3
    )


def test_only_unchanged_templates_keep_their_bins(footprint, rng):
    first = templates_of(footprint)[0]
    templates = np.column_stack([footprint.templates[:, 0], rng.standard_normal((PIXELS, 2))])
    other = footprint.with_templates(templates, ("A", "B", "C"))
    shared, alone = templates_of(other), templates_of(replace(other, geometry=replace(other.geometry)))
    assert shared[0] is first and alone[0] is not first
    assert sample_of(other).points is sample_of(footprint).points
    for number in range(3):
        np.testing.assert_array_equal(shared[number].bins, alone[number].bins)
        np.testing.assert_array_equal(shared[number].line, alone[number].line)
