from dataclasses import replace

import numpy as np
import pytest

import darksignal_cli as ds
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.mocks.matched_recipe import matched_recipe


@pytest.fixture(autouse=True)
def _one_thread():
    with one_thread():
        yield


@pytest.fixture(scope="session")
def sky(small):
    return matched_recipe(replace(small.load(), survey=None), ds.Assumptions())


@pytest.fixture(scope="session")
def observe(sky):
    """A mock whose selection follows the true templates, and whose survey holds them with `noise` added."""

    def mock(shape, seed=0, noise=0.0):
        rng, footprint = np.random.default_rng(seed), sky.footprint
        world = sky.observe(sky.draw_signal(rng), shape(*footprint.templates.T), rng)
        if np.any(noise):
            noisy = footprint.templates + noise * rng.normal(size=footprint.templates.shape)
            footprint = footprint.with_templates(noisy, footprint.template_names)
        return replace(world, survey=replace(world.survey, footprint=footprint))

    return mock
