import json
from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
from support import NSIDE, ROOT, write_healpix

import darksignal_cli as ds
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.methods.whitened.pyramid import Pyramid
from darksignal_cli.mocks.fields import smooth_maps
from darksignal_cli.mocks.matched_recipe import matched_recipe


@pytest.fixture(scope="module")
def sky(small):
    return matched_recipe(replace(small.load(), survey=None), ds.Assumptions())


def observe(sky, response=None, seed=0):
    rng = np.random.default_rng(seed)
    return sky.observe(sky.draw_signal(rng), response, rng)


def fit(survey, method="whitened"):
    return ds.correct(ds.Inputs(survey.footprint, survey), method, keep_failed=True)


def error(world, method="whitened"):
    return np.var(fit(world.survey, method).corrected - world.signal - world.noise) / np.var(world.signal)


def pyramid_on(geometry, precision):
    return Pyramid.of(geometry.quadtree, geometry.positions, precision, geometry.period)


GEOMETRIES = [Sphere(32, np.arange(5000)), Flat((50, 70), np.arange(3000)), Flat((64, 64), np.arange(4096), True)]


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_whitening_gives_smooth_maps_about_their_true_significance(geometry):
    rng = np.random.default_rng(0)
    pyramid, maps = pyramid_on(geometry, np.ones(len(geometry.pixels))), smooth_maps(geometry, 8, rng)
    power = ds.Spectrum.power_law(geometry, 1.7, 3).with_sd(geometry, 1).at(geometry.scales)
    whitened, naive = [], []
    for _ in range(100):
        field = geometry.draw(power, rng) + 0.5 * rng.normal(size=len(maps))
        whitener = pyramid.whitener(field - field.mean())
        white = whitener.apply(np.column_stack([field, maps]))
        whitened.append(white[:, 0] @ white[:, 1:] / np.linalg.norm(white[:, 1:], axis=0))
        naive.append(field @ maps / np.linalg.norm(maps, axis=0) / field.std())
    assert 0.5 < np.var(whitened) < 2
    assert np.var(naive) > 3 * np.var(whitened)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_the_adjoint_is_the_transpose(geometry):
    rng, size = np.random.default_rng(1), len(geometry.pixels)
    whitener = pyramid_on(geometry, rng.uniform(0.1, 1, size)).whitener(smooth_maps(geometry, 1, rng)[:, 0])
    maps = rng.normal(size=(size, 2))
    white = rng.normal(size=whitener.apply(maps).shape)
    np.testing.assert_allclose(whitener.apply(maps).T @ white, maps.T @ whitener.adjoint(white), rtol=1e-3)


def test_with_nothing_to_find_it_is_linear_regression():
    surveys = [ds.simulate(seed=seed).world.survey for seed in range(20)]
    same = [np.allclose(fit(each).corrected, fit(each, "linear").corrected) for each in surveys]
    assert sum(same) >= 18


def test_it_finds_a_planted_step_and_product_and_says_so(sky):
    dust, stars, depth = sky.footprint.templates.T
    world = observe(sky, 0.1 * (depth > 0.4) + 0.04 * dust * stars)
    terms = {term.kind: term for term in fit(world.survey).explanation.terms}
    assert terms["step"].templates == ("DEPTH",)
    assert terms["step"].thresholds == pytest.approx((0.4,), abs=0.02)
    assert terms["product"].templates == ("DUST", "STARS")
    assert error(world) < 0.05 * error(world, "linear")


@pytest.mark.parametrize("shape", [lambda a, b: (a > 0) & (b > -0.3), lambda a, b: a + b > 0.3])
def test_it_follows_steps_that_involve_two_templates(sky, shape):
    world = observe(sky, 0.16 * shape(*sky.footprint.templates.T[:2]))
    assert error(world) < 0.2 * error(world, "linear")


def test_the_bands_and_pixel_errors_cover_the_truth(sky):
    response = 0.06 * np.tanh(2 * sky.footprint.templates[:, 0])
    pulls, covered = [], []
    for seed in range(16):
        world = observe(sky, response, seed)
        result = fit(world.survey)
        maps = result.model.maps(dict(zip(sky.footprint.template_names, sky.footprint.templates.T, strict=True)))
        pulls.append((maps["WEIGHT"] - 1 / world.selection) / maps["WEIGHT_ERR"])
        curve = result.explanation.curves[0]
        truth = 0.06 * (np.tanh(2 * curve.values) - np.tanh(2 * np.median(sky.footprint.templates[:, 0])))
        covered.append((curve.low - 1e-9 <= truth) & (truth <= curve.high + 1e-9))
    assert 0.7 < np.sqrt(np.mean(np.square(pulls))) < 1.4
    assert np.mean(covered) > 0.75


def test_under_one_galaxy_a_pixel_it_is_unbiased(sky):
    sparse, dust = replace(sky, noise=1 / 0.3), sky.footprint.templates[:, 0]
    worlds = [observe(sparse, 0.5 * np.tanh(dust), seed) for seed in range(8)]
    slopes = [np.polyfit(world.selection, 1 / fit(world.survey).weights, 1)[0] for world in worlds]
    assert np.mean(slopes) == pytest.approx(1, abs=0.07)


def test_a_few_wild_pixels_move_no_weight(sky):
    survey = observe(sky, 0.05 * sky.footprint.templates[:, 0]).survey
    counts = survey.counts.copy()
    counts[np.argsort(sky.footprint.templates[:, 1])[-3:]] *= 100
    wild = ds.Survey.from_counts(sky.footprint, counts)

    def moved(name):
        return np.std(ds.Method(name).correct(wild, 0).weights - ds.Method(name).correct(survey, 0).weights)

    assert moved("whitened") < 0.002 and moved("linear") > 0.05


@pytest.mark.parametrize("side", [1, -1])
def test_a_few_extreme_template_values_do_not_set_the_slope_for_the_rest(sky, side):
    templates = sky.footprint.templates.copy()
    templates[np.argsort(templates[:, 0])[-4:], 0] = 20, 40, 80, 160
    spiked = replace(sky, footprint=sky.footprint.with_templates(side * templates, sky.footprint.template_names))
    world = observe(spiked, -0.05 * np.minimum(templates[:, 0], 8))
    tails = [term for term in fit(world.survey).explanation.terms if term.kind == "tail"]
    assert tails[0].templates == ("DUST",) and 3 < side * tails[0].thresholds[0] < 20
    assert error(world) < 0.02 * error(world, "linear")


def test_awkward_templates_and_a_hundred_of_them(sky):
    rng, dust = np.random.default_rng(2), sky.footprint.templates[:, 0]
    awkward = [np.exp(3 * dust), dust + 1e-4 * rng.normal(size=len(dust)), dust > 2, np.maximum(dust - 1.5, 0)]
    templates = np.column_stack([dust, *awkward, rng.normal(size=(len(dust), 95))])
    many = replace(sky, footprint=sky.footprint.with_templates(templates, tuple(map(str, range(100)))))
    world = observe(many, 0.08 * np.sin(2 * dust))
    assert error(world) < 0.2 * error(world, "linear")


@pytest.mark.parametrize("share", [0.03, 0.5])
def test_any_mask(sky, share):
    rows = np.flatnonzero(np.random.default_rng(3).random(len(sky.footprint)) < share)
    survey = observe(sky, 0.2 * (sky.footprint.templates[:, 0] > 0)).survey.subset(rows)
    assert np.var(fit(survey).corrected) < 0.9 * np.var(fit(survey, "linear").corrected)


def test_noise_in_a_template_costs_it_no_more_than_it_costs_linear_regression(sky):
    world = observe(sky, 0.08 * sky.footprint.templates[:, 0])
    noisy = sky.footprint.templates + 0.7 * np.random.default_rng(4).normal(size=sky.footprint.templates.shape)
    footprint = sky.footprint.with_templates(noisy, sky.footprint.template_names)
    world = replace(world, survey=replace(world.survey, footprint=footprint))
    assert error(world) < 1.05 * error(world, "linear")


@pytest.mark.parametrize("survey", ["flat", "small", "catwise", "lrg"])
def test_it_passes_the_default_gates(survey, request):
    source = None if survey == "flat" else request.getfixturevalue(survey)
    if survey == "small":
        source = source.load()
    elif survey == "catwise":
        # Its own selection is so near the gates that deciding takes minutes, so this has its templates alone.
        source = ds.Inputs(source.footprint)
    assert ds.controls(source, seed=11).verdict == "PASS"


def test_a_saved_model_gives_the_same_weights_and_serves_other_pixels(cli, small, tmp_path):
    counts = np.round(small.counts * (1 + 0.1 * (small.templates["DEPTH"] > 0)))
    write_healpix(tmp_path / "c.fits", {"COUNTS": counts})
    templates = "--templates", small.templates_path
    assert (
        cli("correct", "c.fits", *templates, "--clip", "0.9,1.1", "--out", "w.fits", "--save-model", "m.json").status
        == 0
    )
    assert cli("evaluate", "m.json", *templates, "--out", "all.fits").status == 0
    fitted, everywhere = hp.read_map("w.fits"), hp.read_map("all.fits")
    np.testing.assert_allclose(everywhere[small.observed], fitted[small.observed], rtol=1e-6)
    assert (everywhere.min(), everywhere.max()) == (0.9, 1.1)

    # At twice the Nside with the columns reordered, and then where a template happens to be constant.
    finer = {name: hp.ud_grade(small.templates[name], 2 * NSIDE) for name in ("STARS", "DEPTH", "DUST")}
    write_healpix(tmp_path / "fine.fits", finer)
    assert cli("evaluate", "m.json", "--templates", "fine.fits", "--out", "fine-w.fits").status == 0
    np.testing.assert_allclose(hp.read_map("fine-w.fits"), hp.ud_grade(everywhere, 2 * NSIDE))
    write_healpix(tmp_path / "flat.fits", small.templates | {"STARS": np.zeros(len(counts))})
    assert cli("evaluate", "m.json", "--templates", "flat.fits", "--out", "flat-w.fits").status == 0


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        (lambda t: {"DUST": t["DUST"]}, "needs the templates STARS, DEPTH"),
        (lambda t: t | {"DEPTH": t["DEPTH"] + 25}, "units"),
    ],
)
def test_a_model_refuses_the_wrong_templates(cli, small, tmp_path, columns, cause):
    ds.correct(small.load()).model.write("m.json")
    ran = cli(
        "evaluate",
        "m.json",
        "--templates",
        write_healpix(tmp_path / "t.fits", columns(small.templates)),
        "--out",
        "w.fits",
    )
    assert ran.status == 2
    assert cause in ran.err


@pytest.mark.parametrize(
    "damage", [lambda t: t[:200], lambda t: "[]", lambda t: t.replace('"version": 3', '"version": 9')]
)
def test_a_damaged_or_newer_model_is_refused(small, tmp_path, damage):
    ds.correct(small.load()).model.write(path := tmp_path / "m.json")
    path.write_text(damage(path.read_text()))
    with pytest.raises(ds.InputError, match=r"m\.json is not a model"):
        ds.SavedModel.read(path)


@pytest.mark.parametrize("version", [2])
def test_a_stored_model_still_gives_its_weights(version):
    stored = json.loads((ROOT / f"tests/stored/model-{version}-expected.json").read_text())
    maps = ds.SavedModel.read(ROOT / f"tests/stored/model-{version}.json").maps(stored["templates"])
    np.testing.assert_allclose(maps["WEIGHT"], stored["WEIGHT"], rtol=1e-6)
