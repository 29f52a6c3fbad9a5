from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import eval_legendre

from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.volume.clustering import Clustering
from darksignal_cli.volume.estimator import MultipoleEstimator, real_harmonics
from darksignal_cli.volume.fields import VolumeEstimator
from darksignal_cli.volume.grid import Grid
from darksignal_cli.volume.lognormal import LogNormalMocks
from darksignal_cli.volume.selection import Objects, Volume
from darksignal_cli.volume.window import Window

ELLS, EDGES = (0, 2, 4), np.array([0.011, 0.021, 0.031, 0.041])
K = np.geomspace(1e-5, 30, 500)
CLUSTERING = Clustering(K, 2.4e4 * (K / 0.02) / (1 + (K / 0.02) ** 2) ** 1.3, 1.5, 0.9)


def cone(degrees=45, near=500.0, far=1300.0, density=4e-5, nside=16):
    pixels = hp.query_disc(nside, hp.ang2vec(1.1, 0.4), np.radians(degrees))
    r, side = np.linspace(near, far, 200), hp.pix2vec(nside, pixels)[2] > 0.4
    radial = density * (1.5 - (r - near) / (far - near))
    return Volume(Sphere(nside, pixels, "C"), 0.7 + 0.5 * side, np.zeros(len(pixels), int), r, radial, 1e4)


def unclustered(volume, count, rng, distances=None):
    rows = rng.choice(len(volume.angular), count, p=volume.angular / volume.angular.sum())
    children = 4096 * hp.ring2nest(volume.geometry.nside, volume.geometry.pixels[rows]) + rng.integers(4096, size=count)
    if distances is None:
        cumulative = np.cumsum(volume.density * volume.distances**2)
        distances = np.interp(rng.uniform(cumulative[0], cumulative[-1], count), cumulative, volume.distances)
    unit = np.transpose(hp.pix2vec(64 * volume.geometry.nside, children, nest=True))
    return Objects((unit * distances[:, None]).astype("f4"), rows, np.ones(count))


@given(st.integers(0, 2**31), st.sampled_from(ELLS))
def test_harmonics_obey_the_addition_theorem(seed, ell):
    a, b = (each / np.linalg.norm(each, axis=0) for each in np.random.default_rng(seed).normal(size=(2, 3, 5)))
    total = sum(x * y for x, y in zip(real_harmonics(ell, tuple(a)), real_harmonics(ell, tuple(b)), strict=True))
    np.testing.assert_allclose(total, eval_legendre(ell, np.sum(a * b, axis=0)), atol=1e-12)


def test_the_estimator_equals_the_direct_sum_even_near_the_nyquist_frequency():
    volume, rng = cone(25), np.random.default_rng(0)
    points, grid = unclustered(volume, 300, rng).positions, Grid.around(volume.outline, 62.0, 200, 0)
    weights = rng.normal(size=len(points))
    estimator = MultipoleEstimator(grid, EDGES, ELLS)
    found = estimator(grid.paint(points, weights)) - estimator.shot_noise(points, weights)

    axes = [2 * np.pi * np.fft.fftfreq(n, grid.cell) for n in grid.shape]
    modes = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3) @ grid.axes
    for number in range(len(EDGES) - 1):
        k = modes[np.digitize(np.linalg.norm(modes, axis=1), EDGES) == number + 1]
        waves = weights * np.exp(-1j * k @ points.T)
        mu = k @ points.T / np.outer(np.linalg.norm(k, axis=1), np.linalg.norm(points, axis=1))
        for row, ell in enumerate(ELLS):
            legendre = (2 * ell + 1) * eval_legendre(ell, mu)
            pairs = (waves.sum(axis=1).conj() * (waves * legendre).sum(axis=1)).real - legendre @ weights**2
            assert found[row, number] == pytest.approx(pairs.mean(), abs=2e-3 * (2 * ell + 1) * weights @ weights)


def test_the_estimator_matches_triumvirate():
    twopt = pytest.importorskip("triumvirate.twopt")
    from triumvirate.catalogue import ParticleCatalogue
    from triumvirate.dataobjs import Binning

    volume, rng = cone(25), np.random.default_rng(0)
    grid = Grid(np.eye(3), volume.outline.min(axis=0) - 300, (48,) * 3, 1600 / 48)
    galaxies = LogNormalMocks(volume, grid, CLUSTERING, [500, 1300]).draw(np.ones((1, len(volume.angular))), rng)
    randoms = unclustered(volume, 2 * len(galaxies.rows), rng)
    points, weights = (
        np.concatenate([galaxies.positions, randoms.positions]),
        np.append(galaxies.weights, -randoms.weights / 2),
    )
    estimator = MultipoleEstimator(grid, EDGES, ELLS)
    found = (estimator(grid.paint(points, weights)) - estimator.shot_noise(points, weights)) / len(galaxies.rows)
    box = {"boxsize": [1600.0] * 3, "ngrid": [48] * 3, "assignment": "tsc", "interlace": True}
    for row, ell in enumerate(ELLS):
        pair = [ParticleCatalogue(*each.positions.T.astype(float), nz=1.0) for each in (galaxies, randoms)]
        bins = Binning("fourier", "lin", bin_min=EDGES[0], bin_max=EDGES[-1], num_bins=3)
        theirs = twopt.compute_powspec(*pair, degree=ell, binning=bins, sampling_params=box)
        np.testing.assert_allclose(
            found[row], (theirs["pk_raw"] - theirs["pk_shot"]).real, rtol=5e-3, atol=2e-3 * found[0].max()
        )


def test_expected_and_shuffled_randoms_stand_for_drawn_ones():
    volume, rng = cone(30), np.random.default_rng(1)
    grid = Grid.around(volume.outline, 55.0, 200, 1300)
    count = round(volume.integral(1, 0))
    galaxies = unclustered(volume, count, rng)
    ripple = 1 + 0.6 * np.sin(0.026 * galaxies.distances) + 0.5 * np.sin(0.015 * galaxies.positions[:, 1])
    galaxies = unclustered(
        volume, count, rng, rng.choice(galaxies.distances, count, p=ripple.clip(0) / ripple.clip(0).sum())
    )
    found = VolumeEstimator(volume, grid, EDGES, ELLS)(galaxies, shuffled=True)

    estimator, own = MultipoleEstimator(grid, EDGES, ELLS), volume.fkp_weights(galaxies.distances)
    for row, distances in enumerate([None, np.tile(galaxies.distances, 40)]):
        randoms = unclustered(volume, 40 * count, rng, distances)
        theirs = volume.fkp_weights(randoms.distances)
        theirs *= own.sum() / theirs.sum()
        points, weights = np.concatenate([galaxies.positions, randoms.positions]), np.append(own, -theirs)
        drawn = estimator(grid.paint(points, weights)) - estimator.shot_noise(points, weights)
        drawn /= (
            theirs @ volume.weighted_density(randoms.distances) * np.average(volume.angular, weights=volume.angular)
        )
        np.testing.assert_allclose(found[row], drawn, rtol=0.04, atol=0.01 * np.abs(found[0]).max())
    assert np.abs(found[1]).max() < 0.05 * np.abs(found[0]).max()


def test_mocks_have_their_input_multipoles_and_the_gaussian_errors():
    volume, count = cone(), 120
    grid = Grid.around(volume.outline, 62.0, 200, 1900)
    mocks = LogNormalMocks(volume, Grid.around(volume.outline, 62.0, 200, 0), CLUSTERING, [500, 1300])
    measure = VolumeEstimator(volume, grid, EDGES, ELLS)
    selection = 0.9 + 0.3 * volume.geometry.positions[None, :, 1]
    rows = np.array([measure(mocks.draw(selection, np.random.default_rng(seed)))[0] for seed in range(count)])
    window = Window([volume], EDGES, ELLS)
    sigma = np.diag(window.covariance(CLUSTERING.power)).reshape(3, -1) ** 0.5

    def misfit(clustering):
        return np.mean((rows.mean(axis=0) - window(clustering.multipoles(window.k))) ** 2 / sigma**2) * count

    assert misfit(CLUSTERING) < 2.5
    assert misfit(replace(CLUSTERING, growth_rate=0.75)) > 6
    assert misfit(replace(CLUSTERING, bias=1.42)) > 6
    np.testing.assert_allclose(rows.std(axis=0), sigma, rtol=0.2)


def test_mocks_follow_the_selection_of_each_bin_down_to_the_observer():
    volume = cone(near=5.0, far=600.0, density=2e-3)
    grid, north = Grid.around(volume.outline, 40.0, 200, 0), volume.geometry.positions[:, 0] > 0.8
    mocks = LogNormalMocks(volume, grid, replace(CLUSTERING, bias=1e-3, growth_rate=0.0), [5, 150, 600])
    selection = np.array([1 + 2.0 * north, 1 - 0.5 * north])
    drawn = mocks.draw(selection, np.random.default_rng(0))
    shells = volume.density * volume.distances**2 * (volume.distances[1] - volume.distances[0])
    for number, (inside, seen) in enumerate(
        [(volume.distances < 150, drawn.distances < 150), (volume.distances > 150, drawn.distances > 150)]
    ):
        expected = (
            np.bincount(north, volume.angular * selection[number]) * shells[inside].sum() * volume.geometry.pixel_area
        )
        assert np.all(np.abs(np.bincount(north[drawn.rows[seen]]) - expected) < 4 * expected**0.5 + 0.02 * expected)


def test_clustering_below_the_cell_reaches_the_maps():
    """The variance of counts in pixels far smaller than a cell must not depend on the grid."""
    volume, variances = cone(10, 900.0, 1200.0, 1e-3, nside=128), []
    volume = replace(volume, angular=np.ones(len(volume.angular)))
    for cell in (60.0, 8.0):
        mocks = LogNormalMocks(volume, Grid.around(volume.outline, cell, 200, 0), CLUSTERING, [900, 1200])
        drawn = [mocks.draw(volume.angular[None], np.random.default_rng(seed)) for seed in range(4)]
        counts = np.array([np.bincount(each.rows, minlength=len(volume.angular)) for each in drawn])
        variances.append(np.mean((counts.var(axis=1) - counts.mean(axis=1)) / counts.mean(axis=1) ** 2))
    assert variances[0] == pytest.approx(variances[1], rel=0.25)


def test_a_large_survey_has_no_window_and_the_textbook_errors():
    r, pixels = np.linspace(1, 6000, 200), np.arange(12 * 8**2)
    volume = Volume(Sphere(8, pixels, "C"), np.ones(len(pixels)), 0 * pixels, r, np.full(200, 1e-4), 1e4)
    edges = np.array([0.03, 0.04, 0.05])
    window, flat = Window([volume], edges, ELLS), Clustering(K, np.full(len(K), 1e4), 2.0, 0.0)
    k = np.linspace(edges[:-1], edges[1:], 200)
    expected = np.average(CLUSTERING.multipoles(k.ravel()).reshape(3, 200, 2), axis=1, weights=np.tile(k**2, (3, 1, 1)))
    np.testing.assert_allclose(window(CLUSTERING.multipoles(window.k))[:2], expected[:2], rtol=0.02)
    modes = 4 / 3 * np.pi * 6000**3 * np.diff(edges**3) / (6 * np.pi**2)
    textbook = np.outer([1, 5, 9], 2 * (4e4 + 1e4) ** 2 / modes).ravel()
    np.testing.assert_allclose(np.diag(window.covariance(flat.power)), textbook, rtol=0.1)
