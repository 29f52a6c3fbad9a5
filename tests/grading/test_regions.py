from dataclasses import replace
from types import SimpleNamespace

import fitsio
import healpy as hp
import numpy as np
import pyarrow.parquet
import pytest
from astropy.coordinates import SkyCoord
from hypothesis import given
from hypothesis import strategies as st
from support import NSIDE, write_healpix

import darksignal_cli as ds
from darksignal_cli.grading.gates import Gate
from darksignal_cli.grading.parts import Part, overall_verdict
from darksignal_cli.grading.region_means import normalisation_cost
from darksignal_cli.grading.regions import split

NORTH = hp.pix2vec(NSIDE, np.arange(12 * NSIDE**2))[2] > 0


@pytest.fixture(scope="module")
def two_caps(small, tmp_path_factory):
    """The caps differ in density, and respond to dust with opposite signs."""
    selection = 1 + np.where(NORTH, 0.08, -0.08) * small.templates["DUST"]
    counts = np.random.default_rng(0).poisson(np.where(NORTH, 300, 150) * selection) * np.where(
        small.observed, 1, np.nan
    )
    path = write_healpix(tmp_path_factory.mktemp("caps") / "c.fits", {"COUNTS": counts}, coord="G")
    return SimpleNamespace(path=path, selection=selection, counts=counts)


def test_each_region_is_fitted_and_normalised_as_if_it_were_alone(cli, small, two_caps):
    arguments = two_caps.path, "--templates", small.templates_path
    ran = cli("correct", *arguments, "--regions", "caps", "--method", "linear", "--out", "w.fits")
    assert "Signal left after normalising each region" in ran.out
    weights = hp.read_map("w.fits")
    for cap in (NORTH & small.observed, ~NORTH & small.observed):
        alone = ds.correct(ds.load(two_caps.path, small.templates_path, mask=cap, ordering="ring"), "linear")
        np.testing.assert_allclose(weights[cap], alone.weights)
        assert np.mean(1 / weights[cap]) == pytest.approx(1)
        assert np.std(weights[cap] * two_caps.selection[cap]) < 0.005
    audit = "audit", "w.fits", "--data", *arguments, "--mocks", 8, "--jobs", 1
    assert "--regions REGION" in cli(*audit).err
    found = cli(*audit, "--regions", "REGION", "--method", "linear", "--json", "-").json
    assert [(part["name"], part["result"]["tier"]) for part in found["parts"]] == [("NGC", 3), ("SGC", 3)]


def test_one_bad_region_fails_the_whole(cli, small, two_caps, tmp_path):
    (tmp_path / "southern_slip.py").write_text(
        "def fit(train, target, *, seed):\n"
        "    south = target.geometry.positions[0, 2] < 0\n"
        "    return train.footprint.span.predict(train.values, target.templates) + south * 0.5 * train.values\n"
    )
    options = "--regions", "caps", "--method", "southern_slip:fit", "--mocks", 8, "--jobs", 1
    outputs = "--json", "-", "--junit", "j.xml"
    ran = cli("controls", two_caps.path, "--templates", small.templates_path, *options, *outputs)
    verdicts = {part["name"]: part["result"]["verdict"] for part in ran.json["parts"]}
    assert (ran.status, verdicts["SGC"], verdicts["NGC"] == "FAIL") == (1, "FAIL", False)
    densities = [part["result"]["sky"]["density"] for part in ran.json["parts"]]
    assert densities == pytest.approx([np.nanmean(two_caps.counts[cap]) for cap in (NORTH, ~NORTH)])
    assert "zero contamination in SGC" in (tmp_path / "j.xml").read_text()


def test_the_parts_share_the_chance_of_a_false_fail(small, monkeypatch):
    errors, decide = [], Gate.decide
    monkeypatch.setattr(Gate, "decide", lambda gate, *both: errors.append(both) or decide(gate, *both))
    inputs = small.load(regions="caps")
    ds.controls(split(inputs)["NGC"], "linear", mocks=2)
    alone, errors[:] = errors[0], []
    ds.grade_parts(ds.controls, {"a": inputs, "b": inputs}, "linear", mocks=2)
    assert errors[0] == pytest.approx((alone[0], alone[1] / 4))
    with pytest.raises(ds.InputError, match="grade_parts"):
        ds.controls(inputs)


@given(st.lists(st.sampled_from(ds.Verdict), min_size=1))
def test_the_overall_verdict_is_the_worst(verdicts):
    parts = [Part("", "", "", SimpleNamespace(verdict=verdict, reason="")) for verdict in verdicts]
    assert overall_verdict(parts)[0] == max(verdicts, key=["PASS", "INCONCLUSIVE", "FAIL"].index)


def test_the_cost_of_two_hemispheres_is_the_overlap_of_a_step_with_each_multipole(small):
    inputs = ds.load(None, small.templates_path, regions="caps")
    ell = np.arange(100)
    octupole = ds.Spectrum(ell, np.where(ell == 3, 1e-4, 1e-14), pixelised=True)
    costs = normalisation_cost(inputs, ds.Assumptions(octupole), 0)
    cost = next(each for each in costs if each.band.low <= 3 < each.band.high)
    # sign(z) has 7/64 of its power in ℓ = 3, all in one of the seven modes.
    assert cost.transfer.low < 1 - 1 / 64 < cost.transfer.high < 1
    assert normalisation_cost(replace(inputs, regions={}), None, 0) == ()


def test_regions_from_a_file_a_column_and_the_sky(small, tmp_path):
    pixels = np.flatnonzero(small.observed)
    labels = np.repeat(hp.reorder(np.where(NORTH, 7.0, 3.0), r2n=True), 4)
    hp.write_map(tmp_path / "labels.fits", labels, nest=True, dtype=float)
    table = {"PIXEL": pixels, "COUNTS": small.counts[pixels], "FIELD": np.where(NORTH[pixels], "up", "down")}
    fitsio.write(tmp_path / "c.fits", table, header={"NSIDE": NSIDE, "ORDERING": "RING"})
    north = np.flatnonzero(NORTH[pixels])
    np.testing.assert_array_equal(small.load(regions=tmp_path / "labels.fits").regions["7"], north)
    np.testing.assert_array_equal(
        ds.load(tmp_path / "c.fits", small.templates_path, regions="field").regions["up"], north
    )
    sky = SkyCoord(*hp.pix2ang(NSIDE, pixels, lonlat=True), unit="deg", frame="galactic")
    expected = np.flatnonzero((sky.icrs.dec.deg > 32.375) & (sky.b.deg > 0))
    np.testing.assert_array_equal(small.load(regions="desi").regions["N"], expected)
    with pytest.raises(ds.InputError, match="none of them"):
        small.load(regions="photsys")


def test_a_region_too_small_to_fit_is_refused(small):
    inputs = ds.load(
        {"COUNTS": small.counts, "ZONE": np.arange(len(NORTH)) < 50}, small.templates, ordering="ring", regions="zone"
    )
    with pytest.raises(ds.InputError, match="region 1 has 50 pixels"):
        ds.correct(inputs, "linear")


def test_bins_in_columns_are_no_templates_of_each_other(cli, small, two_caps, tmp_path):
    path = write_healpix(tmp_path / "all.fits", {"NEAR": small.counts, "FAR": two_caps.counts, **small.templates})
    ran = cli(
        "correct", path, "--templates", path, "--bin-columns", "near,far", "--method", "linear", "--out", "w.fits"
    )
    assert ran.status == 0, ran.err
    np.testing.assert_allclose(hp.read_map("w.NEAR.fits")[small.observed], ds.correct(small.load(), "linear").weights)
    assert (tmp_path / "w.FAR.fits").exists()


def test_each_object_gets_the_weight_of_its_pixel_and_bin(cli, small, tmp_path):
    rng = np.random.default_rng(1)
    ra, dec, z = rng.uniform(0, 360, 60_000), np.degrees(np.arcsin(rng.uniform(-1, 1, 60_000))), rng.random(60_000)
    fitsio.write("g.fits", {"ra": ra, "dec": dec, "z": z, "TARGETID": 2**60 + np.arange(len(z))})
    write_healpix(tmp_path / "t.fits", small.templates | {"FRACAREA": 1.0 * small.observed}, coord="C")
    arguments = "g.fits", "--templates", "t.fits", "--zbins", "0.1,0.5,1", "--regions", "desi", "--method", "linear"
    assert cli("correct", *arguments, "--out", "w.fits", "--object-weights", "g.fits").status == 2
    ran = cli("correct", *arguments, "--out", "w.fits", "--object-weights", "o.parquet", "--json", "-")
    near, far = (
        hp.read_map(f"w.z{name}.fits")[hp.ang2pix(NSIDE, ra, dec, lonlat=True)] for name in ("0.1-0.5", "0.5-1")
    )
    expected = np.where((z < 0.1) | (near < 0), np.nan, np.where(z < 0.5, near, far))
    table = pyarrow.parquet.read_table("o.parquet")
    np.testing.assert_array_equal(table["WEIGHT_SYS"], expected)
    np.testing.assert_array_equal(table["TARGETID"], 2**60 + np.arange(len(z)))
    assert ran.json["objects_without_weight"] == np.isnan(expected).sum()
    back = split(ds.load("g.fits", "t.fits", weights="o.parquet", zbins=[0.5, 1], regions="desi"))["S"]
    occupied = back.survey.counts > 0
    written = hp.read_map("w.z0.5-1.fits")[back.footprint.geometry.pixels]
    assert np.ptp((back.weight_map.values / written)[occupied]) < 1e-12


def test_bins_share_their_footprint_and_not_their_mocks(small, tmp_path):
    counts = write_healpix(tmp_path / "bins.fits", {"A": small.counts, "B": small.counts}, coord="G")
    bins = ds.load_bins(counts, small.templates_path, bin_columns=["A", "B"])
    assert bins["A"].footprint is bins["B"].footprint is bins["B"].survey.footprint
    graded = ds.grade_parts(ds.controls, bins, "linear", mocks=2, seed=5)
    first, second = (part.result.controls[0].bands[0].transfer.value for part in graded.parts)
    assert first != second and graded.provenance.seed == 5
