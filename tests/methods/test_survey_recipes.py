from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GroupKFold
from sklearn.neural_network import MLPRegressor
from support import NSIDE, smooth_sky

import darksignal_cli as ds
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.methods.regressis import patch_folds

QUICK = {
    "regressis-forest": {"trees": 4},
    "regressis-network": {"epochs": 3},
    "iterative": {"mocks": 40},
    "elastic-net": {},
}


def by_the_published_steps(counts, templates, fit_and_predict):
    """On NESTED arrays, as the paper describes it. Returns the predicted relative density in RING order."""
    counts, templates = hp.reorder(counts, r2n=True), np.array([hp.reorder(t, r2n=True) for t in templates]).T
    zone = np.flatnonzero(np.isfinite(counts))
    density = counts[zone] / counts[zone][counts[zone] > 0].mean()
    predicted = np.full(len(counts), np.nan)
    groups = np.arange(len(zone)) // (1000 * (NSIDE / 256) ** 2)
    for train, test in GroupKFold(6).split(zone, groups=groups):
        train = train[density[train] > 0]
        # A forest's bootstrap depends on the order of its rows.
        train = train[np.argsort(hp.nest2ring(NSIDE, zone[train]))]
        predicted[zone[test]] = fit_and_predict(templates[zone[train]], density[train], templates[zone[test]])
    return hp.reorder(predicted, n2r=True)


def forest(x, y, new):
    model = RandomForestRegressor(4, min_samples_leaf=20, random_state=5)
    return model.fit(x, y, sample_weight=1 / np.sqrt(y)).predict(new)


def network(x, y, new):
    model = MLPRegressor(
        hidden_layer_sizes=(10, 8), activation="logistic", batch_size=1000, max_iter=3, tol=1e-5, random_state=5
    )
    return model.fit((x - x.mean(0)) / x.std(0), y).predict((new - x.mean(0)) / x.std(0))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("name", "learner"), [("regressis-forest", forest), ("regressis-network", network)])
def test_regressis_recipes_follow_the_published_steps(small, name, learner):
    counts = np.where(small.observed, np.random.default_rng(0).poisson(3 * small.selection), np.nan)
    survey = ds.load(counts, small.templates, ordering="ring").survey
    ratio = 1 + ds.Method(name, QUICK[name]).predict(survey, survey.footprint, 5)
    ratio /= by_the_published_steps(counts, small.templates.values(), learner)[small.observed]
    # A tree breaks ties by rounding, so a few leaves may differ.
    assert np.mean(np.isclose(ratio, counts[counts > 0].mean() / np.nanmean(counts), rtol=1e-6)) > 0.99


def test_patches_are_runs_of_a_thousand_nested_pixels_at_nside_256():
    pixels = np.sort(hp.nest2ring(256, np.arange(24_000)))
    folds = patch_folds(Sphere(256, pixels), 6)[np.argsort(hp.ring2nest(256, pixels))].reshape(24, 1000)
    assert np.all(folds == folds[:, :1])
    assert np.bincount(folds[:, 0]).tolist() == [4] * 6


@pytest.mark.parametrize("name", ["iterative", "elastic-net"])
def test_des_recipes_recover_a_planted_selection(small, name):
    weights = ds.correct(small.load(), name).weights
    truth = small.selection[small.observed]
    assert np.std(weights * truth) < 0.25 * np.std(truth)


def test_iterative_finds_trends_in_clean_skies_at_the_rate_that_its_threshold_implies(small):
    rng, method, found = np.random.default_rng(1), ds.Method("iterative", {"mocks": 50, "bins": 4}), []
    survey = ds.load(small.counts, small.templates["DUST"], ordering="ring").survey
    for seed in range(40):
        sky = 0.08 * smooth_sky(rng, slope=1.0)[small.observed] + 0.07 * rng.standard_normal(len(survey))
        found.append(method.predict(replace(survey, values=sky), survey.footprint, seed).any())
    # P(χ²₁ > 2 × its 68th percentile) is 0.16. Treating pixels as independent gives over 0.7.
    assert 0.05 < np.mean(found) < 0.4


@pytest.mark.parametrize("sign", [1, -1])
def test_iterative_fits_a_template_that_is_constant_over_most_of_the_sky(small, sign):
    patch = sign * np.maximum(small.templates["DUST"] - 1.7, 0)
    counts = np.random.default_rng(2).poisson(500 * (1 + 0.3 * patch))
    weights = ds.correct(ds.load(counts, patch, ordering="ring"), "iterative").weights
    assert np.std(weights * (1 + 0.3 * patch)) < 0.1 * np.std(0.3 * patch)


@pytest.mark.parametrize("name", QUICK)
def test_recipes_run_on_flat_worlds_and_on_unseen_pixels(name):
    method = ds.Method(name, QUICK[name], crossfit="blocks", folds=2)
    result = ds.correct(ds.FlatWorld(size=32), method)
    assert np.isfinite(result.corrected).all()
    assert name == "regressis-network" or result.surviving_variance < 0.95
