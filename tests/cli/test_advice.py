"""Every command that the product prints is run as printed, through a shell's own splitting."""

import json
import os
import pickle
import re
import shutil
import sys
from pathlib import Path

import fitsio
import numpy as np
import pytest
from following import follow, printed
from support import ROOT, smooth_sky, write_healpix

import darksignal_cli as ds
from darksignal_cli.core.advice import Advice, Command, Needed, NewFile, correct_then_audit

NSIDE = 16
# Quoting must survive all of these.
FOLDER = "it's $5; a `b`"
READING = ("--templates", f"{FOLDER}/t.fits", "--mask", "mask.fits", "--file-frame", "mask.fits=galactic")
OWN = {"COUNTS": "one.fits", "TEMPLATES": f"{FOLDER}/t.fits", "NAME": "linear"}
SMALL_STUDY = 'seeds = 1\nmethods = ["linear"]\n[world]\nsize = 16\n[slices.only]\n'
QUICK = ("--mocks", 8)


@pytest.fixture(autouse=True)
def survey(tmp_path, monkeypatch):
    """Counts that are wrong without their mask, in two bins, and weights that leave the contamination in."""
    # Printed commands carry no --jobs.
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    rng = np.random.default_rng(3)
    (tmp_path / FOLDER).mkdir()
    templates = {name: smooth_sky(rng, NSIDE) for name in ("DUST", "STARS")}
    mask = 1.0 * (smooth_sky(rng, NSIDE) < 1.2)
    mean = 800 * mask * (1 + 0.1 * templates["DUST"])
    counts = {name: 1.0 * rng.poisson(mean * np.exp(0.05 * smooth_sky(rng, NSIDE, 1.3, 47))) for name in "AB"}
    write_healpix(tmp_path / FOLDER / "t.fits", templates, coord="G")
    write_healpix(tmp_path / "mask.fits", {"MASK": mask})
    write_healpix(tmp_path / "counts.fits", counts, coord="G")
    write_healpix(tmp_path / "one.fits", {"COUNTS": np.where(mask, counts["A"], np.nan)}, coord="G")
    write_healpix(tmp_path / "weights.fits", dict.fromkeys("AB", 1 + 0.001 * templates["STARS"]))
    return int(mask.sum())


BAD_WEIGHTS = ("audit", "weights.fits", "--kind", "weight", "--file-frame", "weights.fits=galactic", *READING, *QUICK)


def test_new_weights_keep_the_reading_options_and_overwrite_nothing(cli, survey):
    before = Path("weights.fits").read_bytes()
    Path("weights-2.fits").write_text("an earlier result")
    ran = cli(*BAD_WEIGHTS, "--column", "A", "--data", "counts.fits", "--data-column", "B", "--json", "a.json")
    assert ran.status == 1
    steps = json.loads(result := Path("a.json").read_text())["next_steps"]
    assert printed(steps) == printed(ran.out)
    _, audited = follow(cli, printed(steps)[0])
    assert audited.status == 0, audited.out
    wanted = ds.correct(ds.load("counts.fits", f"{FOLDER}/t.fits", mask="mask.fits", column="B"))
    made = ds.load(None, f"{FOLDER}/t.fits", weights="weights-3.fits")
    assert len(made.footprint) == survey
    np.testing.assert_allclose(made.weight_map.values, wanted.weights, rtol=1e-6)
    assert (Path("weights.fits").read_bytes(), Path("a.json").read_text()) == (before, result)
    assert Path("weights-2.fits").read_text() == "an earlier result"

    (export,) = printed(audited.out)
    assert "--method whitened" in export
    follow(cli, f"{export} --mocks 8")
    assert Path("transfer.fits").exists()


def test_each_bin_is_audited_from_its_own_new_file(cli):
    ran = cli(*BAD_WEIGHTS, "--data", "counts.fits", "--bin-columns", "A,B", "--regions", "caps")
    script = printed(ran.out)[0]
    assert script.count("--regions caps") == 3
    assert all(f"audit weights-2.{name}.fits --data counts.fits --data-column {name}" in script for name in "AB")
    assert [each.status != 1 for each in follow(cli, script)] == [True] * 3


def test_advice_from_a_config_runs_from_where_the_user_is(cli, tmp_path):
    home = tmp_path / "my survey"
    home.mkdir()
    for name in (FOLDER, "mask.fits", "counts.fits", "weights.fits"):
        shutil.move(name, home)
    (home / "audit.toml").write_text(
        f'[inputs]\nweights = "weights.fits"\nkind = "weight"\ncolumn = "A"\ndata = "counts.fits"\ndata_column = "A"\n'
        f'templates = ["{FOLDER}/t.fits"]\nmask = "mask.fits"\n[mocks]\nmax = 8\n[gates]\nmax_forced_loss = 0.4\n'
    )
    ran = cli("run", home / "audit.toml")
    assert ran.status == 1, ran.err
    script = printed(ran.out)[0]
    _, audited = follow(cli, script.removesuffix(")") + " --json -)")
    assert (home / "weights-2.fits").exists()
    assert audited.json["limits"]["max_forced_loss"] == 0.4


ON_DATA = ("counts.fits", "--column", "A", *READING)


@pytest.mark.parametrize(
    "arguments",
    [
        (*BAD_WEIGHTS, "--column", "A"),
        ("controls", "--size", 32, "--method", "linear", "--gates", "paper", *QUICK),
        ("controls", *ON_DATA, "--method", "linear", "--lmin", 10, *QUICK),
        ("correct", *ON_DATA, "--method", "linear", "--out=-new.fits"),
        ("correct", "counts.fits", "--bin-columns", "A,B", *READING, "--method", "linear", "--out", "w.fits"),
        ("inject", *ON_DATA, "--mocks", 2),
        ("decompose", "--size", 32, "--method", "linear", "--mocks", 2),
        ("crossfit", "--size", 32, "--method", "linear", "--mocks", 2),
        ("transfer", *ON_DATA, "--method", "linear", "--out", "t.fits", *QUICK),
        ("impact", *ON_DATA, "--method", "linear", "--parameter", "dipole", "--max-bias", 0.01, *QUICK),
        ("impact", *READING, "--method", "linear", "--parameter", "amplitude", *QUICK),
        ("check", "--method", "linear"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_every_printed_command_runs(cli, arguments):
    ran = cli(*arguments, *["--verbose"] * (arguments[0] != "check"))
    assert printed(ran.out), ran.out + ran.err
    for script in printed(ran.out):
        # Fewer mocks change no word of the advice, and keep this quick.
        quick = re.sub(r"darksignal (controls|audit|transfer|impact) ", r"darksignal \1 --mocks 8 ", script)
        follow(cli, quick, **OWN)


def test_an_export_is_graded_as_printed(cli):
    (script,) = printed(cli("export", *ON_DATA, "--mocks", 2, "--out", f"{FOLDER}/mocks").out)
    for task in Path(FOLDER, "mocks/tasks").iterdir():
        pixels = fitsio.read(task / "data.fits")["PIXEL"]
        fitsio.write(task / "result.fits", {"PIXEL": pixels, "WEIGHT": np.ones(len(pixels))})
    assert "mocks" in follow(cli, script)[0].out


def test_a_study_advises_commands_that_run(cli, monkeypatch):
    Path("small.toml").write_text(SMALL_STUDY)
    scripts = printed(cli("study", "small.toml", "--out", "a study", "--verbose").out)
    assert len(scripts) == 2
    # The standard study takes an hour, so a small one stands in for its file.
    Path("standard.toml").write_text(SMALL_STUDY.replace("16", "24"))
    monkeypatch.setattr("darksignal_cli.paper.study.config.PRESETS", Path.cwd())
    for script in scripts:
        follow(cli, script + " --mocks 8" * ("controls" in script), **OWN)


def test_a_new_config_runs_as_printed_once_it_is_edited(cli):
    script = cli("new", "config", f"{FOLDER}/audit.toml").out.partition("run: ")[2]
    Path(FOLDER, "audit.toml").write_text(
        '[inputs]\ntemplates = ["t.fits"]\n[method]\nname = "linear"\n[mocks]\nmax = 8\n'
    )
    follow(cli, script)


def test_a_new_corrector_is_graded_as_printed_once_it_is_installed(cli, monkeypatch):
    *_, script = cli("new", "corrector", "sky-fit").out.splitlines()
    # What pip would write, without the network that building a package needs.
    (record := Path("sky-fit/sky_fit-0.dist-info")).mkdir()
    (record / "METADATA").write_text("Name: sky-fit\nVersion: 0\n")
    (record / "entry_points.txt").write_text("[darksignal.correctors]\nsky-fit = sky_fit:fit\n")
    monkeypatch.syspath_prepend("sky-fit")
    assert "sky-fit" in follow(cli, f"{script} --size 32 --mocks 2")[0].out


@pytest.mark.parametrize("package", ["regressis", "sysnet"])
def test_a_new_adapter_is_started_as_printed(cli, package, monkeypatch):
    *_, script = cli("new", package, f"{FOLDER}/fit.py").out.splitlines()
    Path(FOLDER, "fit.py").write_text("raise SystemExit('the adapter ran')")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    with pytest.raises(AssertionError, match="the adapter ran"):
        follow(cli, script, **OWN)


def test_no_command_is_written_by_hand():
    sources = [path for path in (ROOT / "darksignal_cli").rglob("*.py") if path.parent.name != "cli"]
    assert [path.name for path in sources if re.search(r"[Rr]un:? darksignal", path.read_text())] == []


def test_advice_is_a_string_in_python_and_keeps_its_commands():
    advice = Advice("Drop it.", *correct_then_audit(exclude_templates=["DUST"]))
    assert advice.startswith("Drop it. Run: correct(…, data=COUNTS, exclude_templates=['DUST'], out='weights.fits')")
    copy = pickle.loads(pickle.dumps(advice))
    assert copy.commands[1] == Command(
        "audit", {"weights": "weights.fits", "data": "COUNTS", "exclude_templates": ["DUST"]}
    )
    assert [type(value) for value in copy.commands[1].changes.values()][:2] == [NewFile, Needed]
