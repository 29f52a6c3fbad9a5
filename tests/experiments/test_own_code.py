"""External programs and the detached mode give the figures of the same corrector run directly."""

import json
import os
import shutil
import sys

import fitsio
import numpy as np
import pytest
from support import ROOT, write_healpix

import darksignal_cli as ds
from darksignal_cli.io.tasks import read_result

# No NumPy, so that 80 of these start quickly.
ONE_TEMPLATE = """
import csv, json, sys
folder = sys.argv[1]
name = json.load(open(f"{folder}/task.json"))["templates"][0]
def column(file, key):
    return [float(row[key]) for row in csv.DictReader(open(f"{folder}/{file}.csv"))]
x, y = column("templates", name), column("data", "CONTRAST")
mx, my = sum(x) / len(x), sum(y) / len(y)
slope = sum((a - mx) * (b - my) for a, b in zip(x, y)) / sum((a - mx) ** 2 for a in x)
print("slope", slope)
with open(f"{folder}/result.csv", "w") as out:
    out.write("prediction\\n" + "".join(f"{my + slope * (a - mx)!r}\\n" for a in column("target", name)))
"""


def one_template(train, target, *, seed):
    return np.polyval(np.polyfit(train.templates[:, 0], train.values, 1), target.templates[:, 0])


def program(tmp_path, source, **params):
    (tmp_path / "my fit.py").write_text(source)
    command = f"{sys.executable} -S '{tmp_path}/my fit.py'"
    return {"command": command, "format": "csv", "logs": str(tmp_path / "logs")} | params


def gate_values(content):
    return [gate["estimate"]["value"] for gate in content["gates"]]


def test_an_external_program_is_graded_as_its_twin_in_python(cli, tmp_path):
    params = [f"--param={key}={value}" for key, value in program(tmp_path, ONE_TEMPLATE).items()]
    ran = cli("controls", "--size", 32, "--method", "external", *params, "--mocks", 3, "--jobs", 1, "--json", "-")
    direct = ds.controls(ds.FlatWorld(size=32), one_template, mocks=3)
    assert ran.json["verdict"] == direct.verdict
    np.testing.assert_allclose(gate_values(ran.json), gate_values(direct.to_dict()), atol=1e-9)
    logs = list((tmp_path / "logs").iterdir())
    assert len(logs) == 24
    assert all("slope" in log.read_text() for log in logs)


def test_an_external_program_predicts_unseen_pixels(small, tmp_path):
    outside = ds.Method("external", program(tmp_path, ONE_TEMPLATE), crossfit="blocks", folds=2)
    inside = ds.Method(one_template, crossfit="blocks", folds=2)
    np.testing.assert_allclose(*(ds.correct(small.load(), method).weights for method in (outside, inside)))


@pytest.mark.parametrize(
    ("source", "cause"),
    [("import sys; sys.exit('no licence')", "(?s)status 1.*no licence"), ("", "no usable result")],
)
def test_a_program_that_fails_is_a_broken_corrector(tmp_path, source, cause):
    with pytest.raises(ds.CorrectorError, match=cause):
        ds.correct(ds.FlatWorld(size=16), ds.Method("external", program(tmp_path, source)))


def test_the_time_limit_stops_a_program_and_what_it_started(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    source = f"import os, time\nos.write(os.open({str(pipe)!r}, os.O_WRONLY), b'up')\nos.fork()\ntime.sleep(600)"
    with pytest.raises(ds.CorrectorError, match="time limit of 1 s"):
        ds.correct(ds.FlatWorld(size=16), ds.Method("external", program(tmp_path, source, timeout=1)))
    # The pipe reaches its end only once neither process holds it.
    os.set_blocking(reader, True)
    with os.fdopen(reader, "rb") as file:
        assert file.read() in (b"up", b"")


def test_a_command_is_not_given_to_a_shell(cli, tmp_path):
    ran = cli(
        "correct", "--out", "w.fits", "--method", "external", "--param", "command=echo ; touch made $(touch made)"
    )
    assert (ran.status, (tmp_path / "made").exists()) == (4, False)
    assert cli("correct", "--out", "w.fits", "--method", "external", "--param", "command=A=1 echo").status == 2


def run_pipeline(folder, rng):
    """Least squares by hand, returning weights in any order."""
    for task in (folder / "tasks").iterdir():
        data, templates = (fitsio.read(task / name) for name in ("data.fits", "templates.fits"))
        names = json.loads((task / "task.json").read_text())["templates"]
        design = np.column_stack([np.ones(len(data)), *(templates[name] for name in names)])
        fitted = design @ np.linalg.lstsq(design, data["COUNTS"])[0]
        order = rng.permutation(len(data))
        fitsio.write(
            task / "result.fits", {"pixel": data["PIXEL"][order], "weight": 7 / fitted[order].clip(0.1 * fitted.mean())}
        )


@pytest.fixture(scope="module")
def exported(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("detached") / "job"
    spectrum = ds.Spectrum(np.arange(100), 1e-4 / (np.arange(100) + 10.0))
    ds.export_mocks(small.load(), folder, mocks=3, seed=4, assume=ds.Assumptions(spectrum))
    return folder, ds.Assumptions(spectrum)


def test_the_detached_mode_gives_the_figures_of_a_direct_run(cli, small, exported, tmp_path):
    shutil.copytree(exported[0], tmp_path / "moved")
    waiting = cli("grade", "moved")
    assert (waiting.status, "30 of 30 tasks have none" in waiting.err) == (2, True)
    run_pipeline(tmp_path / "moved", np.random.default_rng(0))
    ran, direct = (
        cli("grade", "moved", "--json", "-"),
        ds.controls(small.load(), "linear", mocks=3, seed=4, assume=exported[1]),
    )
    assert (ran.status, ran.json["verdict"]) == (3, direct.verdict)
    np.testing.assert_allclose(gate_values(ran.json), gate_values(direct.to_dict()), atol=1e-4)
    assert cli("grade", "moved", "--json", "moved/truth/manifest.json").status == 2
    assert cli("grade", "moved", "--mocks", 4).status == 2


def test_tasks_hold_no_truth(exported):
    for task in (exported[0] / "tasks").iterdir():
        assert sorted(path.name for path in task.iterdir()) == [
            "data.fits",
            "target.fits",
            "task.json",
            "templates.fits",
        ]
        assert fitsio.read(task / "data.fits").dtype.names == ("PIXEL", "CONTRAST", "FRACAREA", "PRECISION", "COUNTS")


def test_fixed_weights_returned_for_every_mock_do_not_pass(cli, tmp_path):
    assert cli("export", "--size", 32, "--out", "job", "--mocks", 8, "--format", "csv").status == 0
    for task in (tmp_path / "job/tasks").iterdir():
        (task / "result.csv").write_text("PREDICTION\n" + "0.01\n" * 32**2)
    assert cli("grade", "job").status == 1
    assert cli("export", "--out", "job").status == 2


@pytest.mark.parametrize("version", [2, 3])
def test_a_stored_export_draws_the_same_mocks_again(tmp_path, version):
    job = shutil.copytree(ROOT / f"tests/stored/export-{version}", tmp_path / "job")
    pixels = len(np.load(job / "truth/maps.npz")["pixels"])
    for number in range(len(json.loads((job / "truth/manifest.json").read_text())["tasks"])):
        (task := job / f"tasks/{number:05}").mkdir(parents=True)
        (task / "result.csv").write_text("PREDICTION\n" + "0\n" * pixels)
    assert "the fitted selection" in [control.name for control in ds.grade_export(job).controls]


def test_mocks_that_cannot_be_drawn_again_are_not_graded(exported, tmp_path):
    shutil.copytree(exported[0], tmp_path / "job")
    manifest = json.loads((path := tmp_path / "job/truth/manifest.json").read_text())
    manifest["recipe"]["noise"] *= 2
    path.write_text(json.dumps(manifest))
    with pytest.raises(ds.InputError, match="cannot be drawn again"):
        ds.grade_export(tmp_path / "job")


def test_a_result_may_be_a_nested_healpix_map_but_must_cover_the_target(small, tmp_path):
    footprint = small.load().footprint
    write_healpix(tmp_path / "result.fits", {"SELECTION": small.selection}, nest=True)
    np.testing.assert_allclose(read_result(tmp_path, footprint, True), small.selection[small.observed] - 1)
    write_healpix(tmp_path / "result.fits", {"WEIGHT": np.where(small.templates["DUST"] > 1, np.nan, 1.0)})
    with pytest.raises(ds.InputError, match="each pixel of the target"):
        read_result(tmp_path, footprint, True)
