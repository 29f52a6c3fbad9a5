import healpy as hp
import numpy as np
import pytest
from scipy.ndimage import uniform_filter
from support import smooth_sky

from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.methods.whitened.smoothing import OWN_WEIGHTS, PASSES, Neighbourhood, template_noise


def test_details_on_a_periodic_grid_are_those_of_a_box_filter():
    image = np.zeros((20, 30))
    image[0, 29] = 1
    details = Neighbourhood.of(Flat(image.shape, np.arange(600), True)).details(image.reshape(-1, 1))[0]
    for passes, detail, own in zip(PASSES, details, OWN_WEIGHTS, strict=True):
        blurred = image
        for _ in range(passes):
            blurred = uniform_filter(blurred, 3, mode="wrap")
        np.testing.assert_allclose(detail, (image - blurred).ravel(), atol=1e-6)
        assert detail[29] == pytest.approx(own)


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
