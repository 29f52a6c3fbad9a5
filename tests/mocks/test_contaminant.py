import numpy as np
import pytest

import darksignal_cli as ds


def test_perfect_weights_leave_the_signal_diluted_by_stars(small, tmp_path):
    stars = 1 + 0.2 * np.tanh(small.templates["STARS"])
    inputs = ds.load(None, {"DUST": small.templates["DUST"], "STARDENS": stars}, ordering="ring")
    assume = ds.Assumptions(contamination="additive", amplitude=0.25, density=1e6)
    simulation = ds.simulate(inputs, assume=assume)
    world, share = simulation.world, 0.25 * stars / stars.mean()
    weighted = (1 + world.survey.values) / world.selection
    np.testing.assert_allclose(weighted / weighted.mean() - 1, world.signal / (1 + share), atol=0.008)
    assert np.std(world.noise) < 0.002

    simulation.write(tmp_path / "world.fits")
    for result in (ds.decompose(inputs, mocks=4, assume=assume), ds.decompose(ds.load(tmp_path / "world.fits"))):
        assert result.transfer.clean.value == pytest.approx(np.mean(1 / (1 + share)), abs=0.01)
