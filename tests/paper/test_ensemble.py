from pathlib import Path

import healpy as hp
import numpy as np
import pytest

import darksignal_cli as ds
from darksignal_cli.paper.ensemble import ensemble


def test_disagreement_is_the_scatter_of_the_corrected_maps(cli, small):
    methods = ["--method", "none", "--method", "linear"]
    result = cli("ensemble", *small.arguments, *methods, "--out", "maps.fits", "--jobs", 1, "--json", "-").json
    disagreement, spread = (hp.read_map("maps.fits", field=column, partial=True)[small.observed] for column in (0, 1))
    inputs = small.load()
    difference = ds.correct(inputs, "linear").corrected - inputs.survey.values
    np.testing.assert_allclose(disagreement, np.abs(difference - difference.mean()) / np.sqrt(2), atol=1e-12)
    assert result["differences"][0]["rms"] == pytest.approx(difference.std())
    assert spread.max() < 1e-12 < result["spreads"][1]["rms"]


def test_spread_of_least_squares_on_white_noise_follows_the_closed_form():
    # Fitting p slopes to a share f of N pixels scatters the fit by p(1/f − 1)/N of the noise variance.
    world = ds.FlatWorld(signal_sd=1e-6, contamination="none", covariates="white", covariate_count=60)
    (spread,) = ensemble(world, ["linear"], members=40).spreads
    assert spread.rms == pytest.approx(np.sqrt(60 * (1 / 0.75 - 1) / 4096), rel=0.08)


def test_parameters_go_to_the_method_named(cli):
    methods = ["--method", "ridge", "--method", "pca", "--param", "ridge.penalty=0.5"]
    result = cli("ensemble", "--size", 16, *methods, "--jobs", 1, "--json", "-").json
    assert [each["method"] for each in result["spreads"]] == ["ridge(penalty=0.5)", "pca"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--members", "1"], "--members must be"),
        (["--method", "oracle"], "needs the truth"),
        (["--param", "trees=3"], "needs --method"),
        (["--method", "ridge", "--param", "gbm.trees=3"], "not a --method"),
    ],
)
def test_bad_usage_is_refused(cli, arguments, cause):
    ran = cli("ensemble", "--size", 16, "--jobs", 1, "--out", "maps.fits", *arguments)
    assert ran.status == 2 and cause in ran.err and not Path("maps.fits").exists()
