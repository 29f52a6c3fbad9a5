from pathlib import Path

import healpy as hp
import numpy as np
import pytest
from astropy.io import fits

import darksignal_cli as ds
from darksignal_cli.paper.case_study.compare import case_study
from darksignal_cli.paper.case_study.desi import load_desi
from darksignal_cli.reports.figures import add_legend, method_styles, panels, save_figure

IMAGING = ["STARDENS", "EBV", "PSFDEPTH_W1"]
IMAGING += [f"{name}_{band}" for name in ("PSFDEPTH", "GALDEPTH", "PSFSIZE") for band in "GRZ"]


@pytest.fixture(scope="module")
def pixweight(tmp_path_factory):
    """A patch across the declination cut, laid out as desitarget writes it, and its columns."""
    rng = np.random.default_rng(0)
    coarse = hp.query_disc(128, hp.ang2vec(150, 30, lonlat=True), np.radians(14), nest=True)
    pixels = (4 * coarse[:, None] + np.arange(4)).ravel()
    columns = {name: rng.uniform(1, 2, len(pixels)) for name in [*IMAGING, "PSFDEPTH_W2"]}
    columns["EBV"] = rng.uniform(0, 0.22, len(pixels))
    columns["FRACAREA"] = rng.choice([0, 0.7, 0.97, 1], len(pixels), p=[0.02, 0.08, 0.3, 0.6])
    counts = rng.poisson(32 * columns["FRACAREA"] * (1.1 - columns["EBV"]))
    per_degree = 1 / hp.nside2pixarea(256, degrees=True)
    columns |= {"LRG": counts * per_degree, "ELG": rng.poisson(100 * columns["FRACAREA"]) * per_degree}
    table = np.zeros(len(pixels), [("HPXPIXEL", ">i4"), *((name, ">f4") for name in columns)])
    table["HPXPIXEL"] = pixels
    for name, values in columns.items():
        table[name] = np.where((columns["FRACAREA"] == 0) & (name in IMAGING), -1, values)
    path = tmp_path_factory.mktemp("desi") / "pixweight.fits"
    fits.BinTableHDU(table, fits.Header({"HPXNSIDE": 256, "HPXNEST": True}), "PIXWEIGHTS").writeto(path)
    return path, coarse, table, counts


def test_the_desi_preset_degrades_then_cuts(pixweight):
    path, coarse, table, counts = pixweight
    area = table["FRACAREA"].reshape(-1, 4).astype(float)
    ebv = (table["EBV"].reshape(-1, 4) * area).sum(axis=1) / area.sum(axis=1)
    kept = (area.mean(axis=1) >= 0.9) & (ebv < 0.15) & (hp.pix2ang(128, coarse, nest=True, lonlat=True)[1] < 32.375)
    order = np.argsort(hp.nest2ring(128, coarse[kept]))
    density = (counts.reshape(-1, 4).sum(axis=1) / area.mean(axis=1))[kept][order]
    survey = load_desi(path).survey
    assert sorted(survey.template_names) == sorted(IMAGING) and 0.3 < kept.mean() < 0.6
    np.testing.assert_array_equal(survey.geometry.pixels, hp.nest2ring(128, coarse[kept])[order])
    np.testing.assert_allclose(survey.templates[:, survey.template_names.index("EBV")], ebv[kept][order], rtol=1e-6)
    np.testing.assert_allclose(survey.values, density / np.average(density, weights=survey.weights) - 1, atol=1e-6)
    np.testing.assert_array_equal(survey.counts, counts.reshape(-1, 4).sum(axis=1)[kept][order])


def test_the_command_runs_the_preset_and_writes_its_files(cli, pixweight):
    options = [
        "--method",
        "linear",
        "--method",
        "none",
        "--mocks",
        2,
        "--jobs",
        1,
        "--out",
        "m.fits",
        "--figure",
        "f.png",
    ]
    result = cli("case-study", pixweight[0], "--preset", "desi", *options, "--json", "-").json
    injected = [each["transfer"]["total"]["value"] for each in result["methods"][0]["injections"]]
    assert injected[:2] == pytest.approx([0.91, 0.64], abs=1e-9)
    assert fits.getdata("m.fits").names == ["PIXEL", "DISAGREEMENT", "CORRECTED_1", "CORRECTED_2", "FRACAREA"]
    assert len(fits.getdata("m.fits")) == result["inputs"]["pixels"]
    assert Path("f.png").read_bytes().startswith(b"\x89PNG")


def test_the_preset_refuses_what_it_cannot_follow(cli, pixweight, small):
    path = pixweight[0]
    columns = [column for column in fits.getdata(path).columns if column.name != "PSFDEPTH_W1"]
    fits.BinTableHDU.from_columns(columns, fits.getheader(path, 1)).writeto("short.fits")
    refusals = {
        "PSFDEPTH_W1": ["short.fits"],
        "leave out --templates": [path, "--templates", small.templates_path],
        "needs DATA": [],
        "must end in": [path, "--figure", "f.docx"],
        "also an input": [path, "--out", path],
    }
    for cause, arguments in refusals.items():
        ran = cli("case-study", "--preset", "desi", *arguments)
        assert ran.status == 2 and cause in ran.err


def test_variance_and_band_powers_match_healpy(small):
    inputs = small.load()
    result = case_study(inputs, ["linear", "none"], rhos=[0.3], mocks=1)
    linear, none = result.methods
    maps = np.zeros((2, len(small.counts)))
    maps[:, small.observed] = [
        each - each.mean() for each in (ds.correct(inputs, "linear").corrected, inputs.survey.values)
    ]
    assert linear.surviving_variance.value == pytest.approx(maps[0].var() / maps[1].var())
    after, before = (hp.anafast(each, lmax=64, iter=0) * (2 * np.arange(65) + 1) for each in maps)
    ratios = np.array([after[b.low : b.high].sum() / before[b.low : b.high].sum() for b in result.bands])
    np.testing.assert_allclose(linear.power_ratios, ratios)
    np.testing.assert_allclose(result.power_disagreement, np.maximum(ratios, 1 / ratios))
    assert none.block_r_squared.value == pytest.approx(0, abs=1e-12)
    explained = np.var(small.selection[small.observed]) / inputs.survey.values.var()
    assert linear.block_r_squared.low < explained < linear.block_r_squared.high


def test_a_label_in_a_figure_stays_text(tmp_path):
    figure, _ = panels(["title"])
    add_legend(figure, method_styles([r"_mine(x=$\broken$)"]))
    save_figure(figure, tmp_path / "figure.svg")
    assert "broken" in (tmp_path / "figure.svg").read_text()


def test_extrapolation_into_a_held_out_tail_is_reported(cli, shared_data):
    maps = [shared_data / "catwise/counts.fits", "--templates", shared_data / "catwise/templates.fits"]
    ran = cli("case-study", *maps, "--method", "linear", "--mocks", 1, "--rho", 0.3, "--jobs", 1)
    assert ran.status == 0 and "linear predicted a selection below 0.1 in 0 pixels in-sample" in ran.out
