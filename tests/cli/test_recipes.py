"""Every block of docs/recipes.md, on small files in each survey's layout, with few mocks."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import fitsio
import healpy as hp
import healsparse
import numpy as np
import pyarrow as pa
import pyarrow.parquet
from support import NSIDE, ROOT

QUICK = {"controls": ["--mocks", 1, "--jobs", 1], "audit": ["--mocks", 2, "--jobs", 1]}


def commands(heading):
    section = (ROOT / "docs/recipes.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    blocks = "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
    return [shlex.split(line) for line in blocks.replace("\\\n", "").splitlines()]


def follow(cli, words):
    ran = cli(*words[1:], *QUICK.get(words[1], []), "--json", "-")
    assert ran.status in (0, 3), ran.err
    return ran.json


def install(source, target):
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)


def test_desi(cli, small):
    rng, area = np.random.default_rng(0), hp.nside2pixarea(NSIDE, degrees=True)
    columns = {"FRACAREA": small.observed, "FRACAREA_12290": small.observed, "LRG": np.nan_to_num(small.counts) / area}
    columns |= dict(zip(["EBV", "STARDENS", "GALDEPTH_R"], small.templates.values(), strict=True))
    table = {name: hp.reorder(values.astype("f4"), r2n=True) for name, values in columns.items()}
    fitsio.write("pixweight.fits", table, extname="PIXWEIGHTS", header={"HPXNSIDE": NSIDE, "HPXNEST": True})
    for name in ("LRG_0_clustering.ran", "LRG_1_clustering.ran", "LRG_clustering.dat"):
        ra, dec = rng.uniform(0, 360, 40_000), np.degrees(np.arcsin(rng.uniform(0.8, 1, 40_000)))
        selection = small.selection[hp.ang2pix(NSIDE, ra, dec, lonlat=True)]
        kept = rng.random(len(ra)) < (selection / 1.3 if name.endswith("dat") else 1)
        weight = 1 / selection if name.endswith("dat") else rng.permutation(1 / selection)
        table = {"RA": ra, "DEC": dec, "Z": rng.uniform(0.4, 1.1, len(ra)), "PHOTSYS": np.where(ra < 180, "N", "S")}
        fitsio.write(
            f"{name}.fits", {k: v[kept] for k, v in (table | {"WEIGHT": weight, "WEIGHT_SYS": weight}).items()}
        )
    graded, audited = (follow(cli, words) for words in commands("DESI"))
    assert (graded["inputs"]["templates"], [part["name"] for part in graded["parts"]]) == (
        ["EBV", "STARDENS"],
        ["N", "S"],
    )
    assert [part["name"] for part in audited["parts"]] == ["N z0.4-0.8", "S z0.4-0.8", "N z0.8-1.1", "S z0.8-1.1"]


def test_des_or_rubin(cli, tmp_path):
    rng, nested = np.random.default_rng(1), 4 * 4096**2 + np.arange(1024 * 64)
    ring, (ra, dec) = hp.nest2ring(4096, nested), hp.pix2ang(4096, nested, nest=True, lonlat=True)
    maps = {"sp_maps/airmass": np.sin(3 * dec), "sp_maps/fwhm": np.sin(ra), "fracgood": np.ones(len(ra))}
    for folder in ("sp_maps", "property_maps"):
        (tmp_path / folder).mkdir()
    for name, values in maps.items():
        fitsio.write(f"{name}.fits", {"PIXEL": ring, "SIGNAL": values})
        sky = healsparse.HealSparseMap.make_empty(32, 4096, float)
        sky.update_values_pix(nested, values)
        sky.write(f"{name.replace('sp_maps', 'property_maps').replace('fracgood', 'footprint')}.hsp")
    rows = np.flatnonzero(rng.random(len(ra)) < 0.5 + 0.2 * maps["sp_maps/airmass"])
    pyarrow.parquet.write_table(pa.table({"coord_ra": ra[rows], "coord_dec": dec[rows]}), "objects.parquet")
    coarse, counts = np.unique(nested[rows] // 64, return_counts=True)
    fitsio.write("counts.fits", {"PIXEL": coarse, "COUNTS": counts}, header={"NSIDE": 512, "ORDERING": "NESTED"})
    graded, corrected = (follow(cli, words) for words in commands("DES or Rubin"))
    assert graded["inputs"]["pixels"] == corrected["inputs"]["pixels"] == 1024
    weights = pyarrow.parquet.read_table("object_weights.parquet")["WEIGHT_SYS"].to_numpy()
    assert np.corrcoef(1 / weights, maps["sp_maps/airmass"][rows])[0, 1] > 0.98


def test_a_plugin_made_by_an_installed_wheel(cli, process, small, tmp_path, monkeypatch):
    shutil.copytree(small.counts_path.parent, tmp_path, dirs_exist_ok=True)
    new, pip, check, controls = commands("A plugin")
    install(ROOT, tmp_path / "wheel")
    assert (tmp_path / "wheel/darksignal_cli/templates/corrector/pyproject.toml").is_file()
    assert process(*new[1:], env=os.environ | {"PYTHONPATH": str(tmp_path / "wheel")}).status == 0
    install(tmp_path / pip[-1], tmp_path / "site")
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert cli(*check[1:]).status == 0
    assert cli(*controls[1:], "--jobs", 1).out.startswith("PASS: my-corrector")
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path / "my-corrector", check=True)


def test_a_ci_check(cli, small, tmp_path):
    shutil.copytree(small.counts_path.parent, tmp_path, dirs_exist_ok=True)
    *starters, check = commands("A CI check")
    assert [cli(*words[1:]).status for words in starters] == [0, 0]
    assert f"- run: {shlex.join(check)}" in (tmp_path / ".github/workflows/darksignal.yml").read_text()
    config = tmp_path / "audit.toml"
    config.write_text(config.read_text().replace('"whitened"', '"linear"'))
    assert cli(*check[1:], "--jobs", 1).status == 0
    assert json.loads((tmp_path / "darksignal.json").read_text())["verdict"] == "PASS"
    assert sorted(path.suffix for path in tmp_path.glob("darksignal.*")) == [".html", ".json", ".xml"]
