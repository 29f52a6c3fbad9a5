import healpy as hp
import numpy as np
import pytest
from scipy.ndimage import uniform_filter
from support import smooth_sky

from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.methods.whitened.smoothing import BLUR_VARIANCES, OWN_WEIGHTS, Neighbourhood, template_noise


def test_details_on_a_periodic_grid_are_those_of_a_box_filter():
    image = np.zeros((48, 64))
    image[0, 32] = 1
    details = Neighbourhood.of(Flat(image.shape, np.arange(image.size), True)).details(image.reshape(-1, 1), [0])[0]
    blurs = image - details.reshape(-1, *image.shape)
    for passes in range(1, 6):
        image = uniform_filter(image, 3, mode="wrap")
        if passes in (1, 5):
            np.testing.assert_allclose(blurs[passes // 5], image, atol=1e-6)
    np.testing.assert_allclose(details[:, 32], OWN_WEIGHTS, atol=1e-3)
    np.testing.assert_allclose(blurs.sum(axis=1) @ (np.arange(64) - 32) ** 2, BLUR_VARIANCES, rtol=0.03)


@pytest.mark.parametrize("pixels", [100, 2000])
def test_the_mean_on_a_masked_sphere_is_over_the_neighbours_of_healpy(pixels):
    rng = np.random.default_rng(0)
    kept, sky = np.sort(rng.choice(pixels + 50, pixels, replace=False)), np.full(12 * 16**2 + 1, np.nan)
    sky[kept] = rng.normal(size=pixels)
    near = sky[hp.get_all_neighbours(16, kept)]
    expected = (sky[kept] + np.where(np.isnan(near), sky[kept], near).sum(axis=0)) / 9
    np.testing.assert_allclose(Neighbourhood.of(Sphere(16, kept)).mean @ sky[kept], expected, atol=1e-6)


def test_planted_noise_is_measured_from_the_template_alone():
    rng, planted = np.random.default_rng(1), np.array([0, 0.2, 1.0])
    sky = smooth_sky(rng, lmax=20)
    templates = 25 + sky[:, None] + planted * rng.normal(size=(len(sky), 3))
    footprint = Footprint(Sphere(32, np.arange(len(sky))), templates, ("A", "B", "C"), np.ones(len(sky)))
    np.testing.assert_allclose(template_noise(footprint), planted / np.hypot(1, planted), atol=0.015)
