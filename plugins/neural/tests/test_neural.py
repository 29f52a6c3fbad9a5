import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import darksignal_cli as ds

torch = pytest.importorskip("torch")
pytest.importorskip("darksignal_neural")

BRIEF = {"cnn": {"steps": 5}, "autoencoder": {"steps": 5}, "sysnet": {"epochs": 2, "chains": 1}}


@pytest.fixture(scope="module")
def flat():
    return ds.FlatWorld(size=24).draw(0).survey


@pytest.fixture(scope="module")
def sphere():
    """Poisson counts under a known selection that linear regression cannot fit."""
    rng = np.random.default_rng(0)
    templates = rng.standard_normal((2, 12 * 16**2))
    selection = 0.8 + 0.25 * np.abs(templates[0])
    return ds.load(rng.poisson(100 * selection).astype(float), list(templates), ordering="ring").survey, selection


def predict(name, train, target=None, seed=0, **params):
    return ds.Method(name, params).predict(train, train.footprint if target is None else target, seed)


def test_listing_the_plugin_does_not_import_torch():
    code = (
        "import sys, darksignal_cli as ds; print('cnn' in [m.name for m in ds.list_methods()], 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["True", "False"]


@pytest.mark.parametrize("name", BRIEF)
def test_the_seed_alone_decides_the_fit(flat, name):
    state = torch.get_rng_state()
    first, again, other = (predict(name, flat, seed=seed, **BRIEF[name]) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("name", BRIEF)
def test_a_device_that_does_not_exist_is_bad_input(flat, name):
    with pytest.raises(ds.InputError, match="device 'abacus'"):
        predict(name, flat, device="abacus")


@pytest.mark.parametrize("name", ["cnn", "autoencoder"])
def test_planar_methods_refuse_a_sphere(sphere, name):
    with pytest.raises(ds.InputError, match="needs a flat grid"):
        predict(name, sphere[0])


def test_cnn_learns_a_shifted_template_across_the_edge_and_in_held_out_pixels(flat):
    white = ds.FlatWorld(size=24, covariates="white", covariate_count=1).draw(0).survey
    planted = np.roll(white.templates.reshape(24, 24), 1, axis=1).ravel()
    method = ds.Method("cnn", {"layers": 1, "channels": 4}, crossfit="pixels", folds=2)
    error = method.correct(replace(white, values=planted), 0).corrected.reshape(24, 24)
    assert error.var() < 0.02 and np.mean(error[:, 0] ** 2) < 0.02


def test_cnn_cannot_copy_the_observed_map(flat):
    blank = flat.footprint.with_templates(np.ones((len(flat), 1)), ("BLANK",))
    assert predict("cnn", replace(flat, footprint=blank), steps=30).std() < 1e-5


@pytest.mark.parametrize("periodic", [True, False])
def test_autoencoder_rebuilds_a_wave_without_the_templates(flat, periodic):
    wave = np.sin(flat.geometry.positions @ [2 * np.pi / 24, 4 * np.pi / 24])
    footprint = replace(
        flat.footprint, geometry=replace(flat.geometry, periodic=periodic), templates=0 * flat.templates
    )
    assert np.var(predict("autoencoder", replace(flat, footprint=footprint, values=wave)) - wave) < 0.01


def test_sysnet_recovers_a_planted_selection_on_the_sphere(sphere):
    survey, selection = sphere
    truth = selection / selection.mean() - 1
    assert np.mean((predict("sysnet", survey, epochs=30, chains=1, batch=256) - truth) ** 2) < 0.03 * truth.var()


def test_sysnet_predicts_each_pixel_out_of_fold(flat):
    changed = flat.values.copy()
    changed[100] = -5.0
    before, after = (
        predict("sysnet", replace(flat, values=values, multiplicative=True), epochs=5, chains=2)
        for values in (flat.values, changed)
    )
    assert flat.values.min() < -1
    assert before[100] == after[100] and np.mean(before != after) > 0.5


def test_sysnet_follows_an_additive_map_below_minus_one(flat):
    planted = 3 * flat.templates[:, 0]
    prediction = predict("sysnet", replace(flat, values=planted), epochs=40, chains=1, batch=128)
    assert np.mean((prediction - planted) ** 2) < 0.03 * planted.var()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", BRIEF)
def test_a_gpu_repeats_itself_and_follows_the_cpu(flat, name):
    first, again, on_cpu = (predict(name, flat, device=device, **BRIEF[name]) for device in ("cuda", "cuda", "cpu"))
    assert np.array_equal(first, again)
    assert np.std(first - on_cpu) < 0.01 * on_cpu.std()
