import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import skew

import darksignal_cli as ds
from darksignal_cli.mocks.flat_signals import SIGNALS
from darksignal_cli.mocks.flat_templates import CONTAMINATIONS
from darksignal_cli.mocks.responses import RESPONSES


def explained(values, columns):
    """The share of variance in the span of the columns, by plain least squares."""
    design = np.column_stack([np.ones(len(values)), columns])
    return np.var(design @ np.linalg.lstsq(design, values)[0]) / np.var(values)


@given(
    signal=st.sampled_from(list(SIGNALS)),
    contamination=st.sampled_from(CONTAMINATIONS[1:]),
    rho=st.floats(0, 1),
    masked=st.sampled_from([0.0, 0.4]),
    seed=st.integers(0, 1000),
)
def test_every_family_has_its_exact_rho_and_amplitudes(signal, contamination, rho, masked, seed):
    world = ds.FlatWorld(32, 0.5, contamination, 2.0, rho, signal, masked).draw(seed)
    assert explained(world.signal, world.survey.templates) == pytest.approx(rho**2, abs=1e-9)
    assert (world.signal.std(), world.contamination.std()) == pytest.approx((0.5, 2.0))
    assert len(world.survey) == 1024 - round(masked * 1024)
    np.testing.assert_allclose(world.survey.values, world.signal + world.contamination + world.noise)


def test_signal_families_have_their_character():
    signals = {name: ds.FlatWorld(signal=name, rho=0).draw(1).signal for name in SIGNALS}
    assert abs(skew(signals["power-law"])) < 0.4 and skew(signals["lognormal"]) > 1.5
    k = np.hypot(*np.meshgrid(*[np.fft.fftfreq(64) * 64] * 2))
    power = np.abs(np.fft.fft2(signals["feature"].reshape(64, 64))) ** 2
    assert power[abs(k - 8) < 0.5].mean() > 3 * power[abs(k - 5) < 1].mean()
    rows = ds.FlatWorld(signal="events").event_rows(1)
    assert len(rows) == 16 and signals["events"][rows].min() > 3


@pytest.mark.parametrize("signal", SIGNALS)
def test_the_stated_spectrum_has_the_variance_of_the_draws(signal):
    sky, rng = ds.FlatWorld(size=32, signal=signal, signal_sd=2).recipe(0), np.random.default_rng(0)
    assert sky.signal_sd == pytest.approx(2)
    assert np.mean([sky.draw_signal(rng).var() for _ in range(200)]) == pytest.approx(4, rel=0.1)


def test_contamination_families_have_their_character():
    worlds = {name: ds.FlatWorld(contamination=name).draw(2) for name in CONTAMINATIONS}
    maps, templates = {name: w.contamination for name, w in worlds.items()}, worlds["none"].survey.templates
    assert not maps["none"].any()
    assert explained(maps["linear"], templates) == pytest.approx(1)
    assert explained(maps["half-unmodelled"], templates) == pytest.approx(0.5)
    assert explained(maps["nonlinear"], templates) < 0.7
    assert explained(maps["stripes"], templates[:, 5]) > 0.8
    modulated = templates[:, 0] * (1 + 0.3 * worlds["none"].signal)
    assert explained(maps["depth-multiplicative"], modulated) == pytest.approx(1)
    assert np.mean(maps["artefacts"] > maps["artefacts"].min()) == pytest.approx(0.05, abs=0.001)


@pytest.mark.parametrize("family", ["artefacts", "half-unmodelled"])
def test_new_responses_serve_a_sphere_with_two_valued_templates(small, family):
    footprint = small.load().footprint
    footprint = footprint.with_templates((footprint.templates > 0) * 1.0, footprint.template_names)
    response = RESPONSES[family](footprint, np.random.default_rng(0))
    assert (response.mean(), response.std()) == pytest.approx((0, 1))


def test_noise_follows_depth():
    world = ds.FlatWorld(size=128, depth_noise=0.5).draw(0)
    slope = np.polyfit(world.survey.templates[:, 0], np.log(np.abs(world.noise)), 1)[0]
    assert slope == pytest.approx(-0.5, abs=0.04)
    assert world.noise.var() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ({"drop": ["depth", "STARS"]}, 4),
        ({"spurious": 3}, 9),
        ({"template_noise": 1.0}, 6),
        ({"covariates": "white", "covariate_count": 2}, 2),
        ({"covariates": "coordinates"}, 2),
        ({"covariates": "smooth", "covariate_count": 16}, 16),
    ],
)
def test_what_is_handed_over_leaves_the_map_alone(settings, count):
    plain, changed = ds.FlatWorld().draw(3).survey, ds.FlatWorld(**settings).draw(3).survey
    np.testing.assert_array_equal(changed.values, plain.values)
    assert changed.templates.shape[1] == len(changed.template_names) == count
    assert not np.array_equal(changed.templates, plain.templates)


def test_a_new_sky_shares_the_response_and_nothing_else():
    train, test = ds.FlatWorld(masked=0.2).draw_pair(0, 1, new_sky=True, trained_on=None)
    slopes = [
        np.linalg.lstsq(np.column_stack([w.survey.templates, w.survey.weights]), w.contamination)[0]
        for w in (train, test)
    ]
    np.testing.assert_allclose(*slopes, atol=1e-10)
    assert abs(np.corrcoef(train.noise, test.noise)[0, 1]) < 0.1
    assert not np.allclose(train.survey.templates, test.survey.templates)


def test_a_shift_on_the_same_sky_changes_only_the_contamination():
    train, test = ds.FlatWorld().draw_pair(0, 1, new_sky=False, trained_on="artefacts")
    np.testing.assert_allclose(test.survey.values, ds.FlatWorld().draw(0, 1).survey.values, atol=1e-12)
    np.testing.assert_array_equal(train.signal + train.noise, test.signal + test.noise)
    assert skew(train.contamination) > 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--signal", "pink"], "Unknown signal"),
        (["--masked", "nan"], "--masked must be between"),
        (["--drop", "MOON"], "--drop takes"),
        (["--covariate-count", "3"], "needs --covariates"),
        (["--size", "16", "--masked", "0.9"], "too few"),
    ],
)
def test_bad_settings_are_refused(cli, arguments, cause):
    ran = cli("simulate", "--out", "w.fits", *arguments)
    assert ran.status == 2 and cause in ran.err


def test_a_stored_world_keeps_its_mask_and_handed_templates(cli):
    settings = ["--signal", "events", "--masked", "0.25", "--drop", "seeing", "--spurious", "2", "--depth-noise", "0.3"]
    assert cli("simulate", "--out", "w.fits", *settings).status == 0
    inputs = cli("decompose", "w.fits", "--json", "-").json["inputs"]
    assert inputs["pixels"] == 3072
    assert "SEEING" not in inputs["templates"] and "SPURIOUS_2" in inputs["templates"]
