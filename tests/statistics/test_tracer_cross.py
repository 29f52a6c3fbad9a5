import healpy as hp
import numpy as np
import pytest
from lensed import HEIGHT, NSIDE, harmonics
from support import smooth_sky

from darksignal_cli.geometry.bands import gate_bands
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.statistics.tracer_cross import Ratio, TracerCross

ROWS = np.flatnonzero(abs(HEIGHT) > 0.4)
GEOMETRY = Sphere(NSIDE, ROWS)
BANDS = gate_bands(GEOMETRY)


def cross_with(kappa):
    return TracerCross.of(GEOMETRY, np.ones(len(ROWS)), BANDS, kappa[ROWS])


def test_sums_are_healpys_pseudo_spectrum():
    rng = np.random.default_rng(0)
    x, kappa = smooth_sky(rng), smooth_sky(rng)
    masked = [np.where(abs(HEIGHT) > 0.4, each - each[ROWS].mean(), 0) for each in (x, kappa)]
    by_ell = hp.anafast(*masked, lmax=64, iter=0) * (2 * np.arange(65) + 1) / GEOMETRY.sky_fraction
    cross = cross_with(kappa)
    assert cross.sums(cross.modes([x[ROWS]])[0]) == pytest.approx([by_ell[b.low : b.high].sum() for b in BANDS])


@pytest.mark.parametrize("noise", [0, np.where(HEIGHT > 0.7, 0.3, 0.05)], ids=["even", "noisy where the map varies"])
def test_errors_are_the_scatter_over_drawn_tracers(noise):
    rng = np.random.default_rng(1)
    x = (np.exp(smooth_sky(rng)) * np.where(HEIGHT > 0.7, 5, 1))[ROWS]
    drawn = [
        cross_with(hp.alm2map(harmonics(rng), NSIDE) + noise * rng.standard_normal(len(HEIGHT))) for _ in range(300)
    ]
    modes = drawn[0].modes([x])[0]
    predicted = np.sqrt(np.mean([np.sum(each.scatter(modes) ** 2, axis=1) for each in drawn[:20]], axis=0))
    ratios = predicted / np.std([each.sums(modes) for each in drawn], axis=0)
    # The first band has too few modes to show where the tracer is noisier.
    assert ratios[1:] == pytest.approx([1, 1], abs=0.15)
    assert ratios[0] == pytest.approx(1, abs=0.3 if np.any(noise) else 0.15)


def test_a_correlation_from_one_place_is_uneven():
    rng = np.random.default_rng(2)
    blob = np.zeros(len(HEIGHT))
    blob[hp.query_disc(NSIDE, hp.pix2vec(2, 0), 0.08)] = 1
    kappa = hp.alm2map(harmonics(rng), NSIDE)
    cross = cross_with(kappa - blob)
    for x, spread in ((blob, False), (kappa, True)):
        modes = cross.modes([x[ROWS]])[0]
        assert (abs(cross.sums(modes)[-1]) > 4 * np.linalg.norm(cross.unevenness(modes)[-1])) == spread


def test_fiellers_limits():
    assert Ratio(2, 10, np.diag([1.0, 0]), 1e9).limits(0.025) == pytest.approx((0.004, 0.396), abs=1e-4)
    assert Ratio(2, 10, np.diag([0, 1.0]), 1e9).limits(0.025) == pytest.approx((2 / 11.96, 2 / 8.04), rel=1e-4)
    assert Ratio(2, 1, np.eye(2), 1e9).limits(0.025) == (-np.inf, np.inf)
