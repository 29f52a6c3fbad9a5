import numpy as np
import pytest

import darksignal_cli as ds
from darksignal_cli.geometry.bands import gate_bands
from darksignal_cli.geometry.sphere import Sphere, transform_threads
from darksignal_cli.grading.audit import forced_loss
from darksignal_cli.mocks.fields import smooth_maps
from darksignal_cli.mocks.matched_recipe import default_spectrum


@pytest.fixture(scope="module")
def footprint():
    rng, geometry = np.random.default_rng(0), Sphere(256, np.arange(150_000))
    templates = smooth_maps(geometry, 6, rng) + 0.3 * rng.standard_normal((150_000, 6))
    return ds.Footprint(geometry, templates, tuple("ABCDEF"), rng.uniform(0.5, 1, 150_000))


def test_coarse_cells_give_the_loss_that_every_pixel_does(footprint, monkeypatch):
    def losses():
        bands, spectrum = gate_bands(footprint.geometry, lmax=127), default_spectrum(footprint.geometry)
        return [row[0].value for row in forced_loss.forced_losses(footprint, [footprint.span], spectrum, bands, 0)]

    on_cells = losses()
    monkeypatch.setattr(forced_loss, "COARSEST_NSIDE", 256)
    assert on_cells[0] > 0.02
    assert on_cells == pytest.approx(losses(), abs=0.001)


def test_transforms_give_the_same_numbers_on_two_threads(footprint):
    alone = footprint.geometry.modes(footprint.templates.T[:3])
    with transform_threads(2):
        assert np.array_equal(footprint.geometry.modes(footprint.templates.T[:3]), alone)
