from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
from astropy.table import Table
from support import NSIDE, smooth_sky, write_healpix

import darksignal_cli as ds
from darksignal_cli.geometry.bands import weighted_modes
from darksignal_cli.geometry.flat import Flat
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.mocks.fields import smooth_maps
from darksignal_cli.statistics.separation import Separations


@pytest.mark.parametrize("geometry", [Sphere(16, np.arange(1400)), Flat((36, 36), np.arange(1200))])
def test_the_correlation_function_matches_counting_pairs(geometry):
    rng = np.random.default_rng(0)
    field = smooth_maps(geometry, 1, rng)[:, 0]
    weights = 1 + 0.3 * np.tanh(smooth_maps(geometry, 1, rng)[:, 0])
    rings = Separations.of(ds.Footprint(geometry, field[:, None], ("X",), weights), 5)
    apart = np.linalg.norm(geometry.positions[:, None] - geometry.positions, axis=-1)
    apart = 2 * np.arcsin(np.minimum(apart / 2, 1)) if isinstance(geometry, Sphere) else apart
    centred = weights * (field - np.average(field, weights=weights))
    pairs = [(low <= apart) & (apart < high) for low, high in zip(rings.low, rings.high, strict=True)]
    expected = [centred @ each @ centred / (weights @ each @ weights) for each in pairs]
    np.testing.assert_allclose(rings.correlation(weighted_modes(geometry, weights, [field])[0]), expected, atol=0.015)


def test_one_full_sky_template_costs_one_mode_of_its_multipole():
    alm = np.zeros(hp.Alm.getsize(8), complex)
    alm[hp.Alm.getidx(8, 3, 1)] = 1
    result = ds.transfer(ds.load(None, hp.alm2map(alm, 8), ordering="ring"), "linear", mocks=400, edges=[2, 3, 4, 9])
    below, hit, above = result.bands
    assert hit.transfer == pytest.approx(6 / 7, abs=3 * hit.transfer_err)
    assert hit.bias / hit.signal == pytest.approx(-1 / 7, abs=0.025)
    assert hit.shift_if_doubled == pytest.approx(hit.bias, rel=0.35)
    assert abs(below.bias_sigmas) < 0.01 > abs(above.bias_sigmas)


def test_subtracting_the_bias_from_healpy_spectra_of_fresh_mocks_removes_it(cli, small):
    assert (
        cli(
            "transfer", *small.arguments, "--method", "linear", "--edges", "2,6,12,40", "--out", "t.fits", "--jobs", 1
        ).status
        == 0
    )
    table, inputs = Table.read("t.fits", hdu="BANDS"), small.load()
    assert len(Table.read("t.fits", hdu="WTHETA")) > 5
    assert list(Table.read("t.fits", hdu="ELL")["ELL"]) == list(range(2, 65))

    def band_powers(values):
        sky = np.zeros(len(small.counts))
        sky[small.observed] = values - values.mean()
        cl, modes = hp.anafast(sky, lmax=64, iter=0) / small.observed.mean(), 2 * np.arange(65) + 1
        return np.array([np.average(cl[a : b + 1], weights=modes[a : b + 1]) for a, b in table[["ELL_MIN", "ELL_MAX"]]])

    np.testing.assert_allclose(table["MEASURED"], band_powers(ds.correct(inputs, "linear").corrected), rtol=1e-6)
    changes = []
    for seed in range(100, 160):
        world = ds.simulate(inputs, assume=ds.Assumptions(contamination="none"), seed=seed).world
        corrected = ds.correct(replace(inputs, survey=world.survey), "linear").corrected
        changes.append((band_powers(corrected) - band_powers(world.survey.values)) / table["SIGMA"])
    assert np.mean(changes, axis=0)[0] < -0.2
    assert np.all(np.abs(np.mean(changes, axis=0) - table["BIAS_SIGMAS"]) < 0.12)


def test_the_users_own_mocks_are_the_ones_used(cli, small, tmp_path):
    (tmp_path / "mocks").mkdir()
    rng = np.random.default_rng(0)
    for index in range(8):
        # Half of these mocks' variance is a template, which linear regression must take.
        contrast = 0.1 * (small.templates["DEPTH"] + smooth_sky(rng, NSIDE, 3.0))
        write_healpix(tmp_path / f"mocks/{index}.fits", {"COUNTS": rng.poisson(2000 * np.exp(contrast)).astype(float)})
    ran = cli(
        "transfer",
        *small.arguments,
        "--method",
        "linear",
        "--own-mocks",
        "mocks",
        "--edges",
        "2,30",
        "--out",
        "t.fits",
        "--json",
        "-",
        "--jobs",
        1,
    )
    assert ran.status == 0, ran.err
    assert (ran.json["mocks"], len(ran.json["provenance"]["files"])) == (8, 10)
    assert ran.json["bands"][0]["transfer"] == pytest.approx(0.45, abs=0.12)


@pytest.mark.parametrize("arguments", [["--edges", "10,5"], ["--edges", "a,b"], ["--edges", "2,999"], ["--mocks", 3]])
def test_bad_settings_exit_2(cli, arguments):
    assert cli("transfer", "--out", "t.fits", *arguments).status == 2
