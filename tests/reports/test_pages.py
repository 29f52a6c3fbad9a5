import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import healpy as hp
import numpy as np
import pytest
from support import write_healpix

import darksignal_cli as ds
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.reports.plots import sky_maps

HOSTILE = "<script>document.title='run'<!--$x^$"
# Reports every image's decoded width once the page has loaded.
FRAME = """<iframe src="report.html" onload="document.body.textContent = 'widths ' +
[...this.contentDocument.images].map(image => image.naturalWidth) + ' scripts ' + this.contentDocument.scripts.length
+ ' text ' + this.contentDocument.body.innerText"></iframe>"""


pytestmark = pytest.mark.filterwarnings("ignore:It is strongly recommended that column names")


@pytest.fixture
def audited(cli, small, tmp_path):
    templates = write_healpix(
        tmp_path / "t.fits", dict(zip([HOSTILE, "B", "C"], small.templates.values(), strict=True))
    )
    ds.correct(ds.load(small.counts_path, templates), "linear").write("w.fits")
    options = "--data", small.counts_path, "--method", "linear", "--mocks", 8, "--jobs", 1
    ran = cli("audit", "w.fits", "--templates", templates, *options, "--report", "report.html")
    assert ran.status == 0, ran.out + ran.err
    return (tmp_path / "report.html").read_text()


def test_the_report_is_self_contained_and_renders_in_chromium(audited, tmp_path):
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', audited))
    assert "<script" not in audited.lower()
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    (tmp_path / "frame.html").write_text(FRAME)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync"
    command = [browser, *flags.split(), "--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    page = subprocess.run(
        [*command, "--dump-dom", (tmp_path / "frame.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    ).stdout
    assert re.search(r"widths (\d{3,},){5,}\d{3,} scripts 0 text PASS", page)
    for heading in ("Tested", "Not tested", "What to do next", "Inputs", "Provenance", "P(k)", "&lt;SCRIPT&gt;"):
        assert heading in page


@pytest.mark.parametrize(
    "arguments",
    [
        ["controls", "--method", "linear", "--mocks", 8],
        ["controls", "--method", "linear", "--mocks", 8, "--gates", "paper"],
        ["crossfit", "--method", "linear", "--mocks", 2],
        ["correct", "--out", "w.fits"],
        ["transfer", "--out", "t.fits", "--mocks", 8],
    ],
)
def test_other_commands_write_the_report(cli, tmp_path, arguments):
    assert cli(*arguments, "--size", 32, "--jobs", 1, "--report", "r.html").status in (0, 1, 3)
    assert "data:image/png" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["linear"], 0),
        (["none"], 1),
        (["linear", "--mocks", 2], 3),
        (["linear", "--mocks", 2, "--allow-inconclusive"], 0),
        (["none", "--allow-inconclusive"], 1),
    ],
)
def test_junit_fails_exactly_when_the_build_does(cli, arguments, status):
    assert cli("controls", "--size", 32, "--jobs", 1, "--junit", "j.xml", "--method", *arguments).status == status
    suite = ElementTree.parse("j.xml").find("testsuite")
    assert int(suite.get("tests")) == len(suite.findall("testcase")) > 10
    assert int(suite.get("failures")) == len(suite.findall("testcase/failure"))
    assert (suite.get("failures") != "0") == (status != 0)


@pytest.mark.parametrize("command", ["controls", "crossfit"])
def test_blind_runs_withhold_the_fitted_spectrum(cli, small, command):
    ran = cli(command, *small.arguments, "--method", "linear", "--mocks", 8, "--jobs", 1, "--blind", "--json", "-")
    assert ran.json["sky"]["signal_sd"] is None
    assert "∝" not in str(ran.json)


def test_vet_draws_the_sky_with_each_place_where_healpy_has_it(cli, small):
    assert cli("vet", *small.arguments, "--report", "v.html").status == 0
    assert Path("v.html").read_text().count("<img") == 2
    geometry = Sphere(16, np.arange(3072), "G")
    longitude, latitude = hp.pix2ang(16, geometry.pixels, lonlat=True)
    spot = np.flatnonzero((abs(longitude - 60) < 10) & (abs(latitude - 30) < 10))
    axes = sky_maps(geometry, {"": 1.0 * np.isin(geometry.pixels, spot)}, spot).axes[0]
    x, y = hp.projector.MollweideProj().ang2xy(60, 30, lonlat=True)
    picture = axes.images[0].get_array()
    drawn = np.argwhere(picture > 0).mean(axis=0)[::-1] / picture.shape[::-1]
    marked = (axes.transData + axes.transAxes.inverted()).transform(axes.lines[0].get_xydata()).mean(axis=0)
    np.testing.assert_allclose([drawn, marked], [[x / 4 + 0.5, y / 2 + 0.5]] * 2, atol=0.01)
