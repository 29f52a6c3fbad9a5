import os
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT

import darksignal_cli as ds

SIMPLEST = """
from sklearn.linear_model import Ridge

def fit(train, target, *, seed):
    print("chatter")
    model = Ridge().fit(train.templates, train.values, sample_weight=train.weights)
    return model.predict(target.templates)
"""


def test_the_simplest_corrector_works_from_the_working_directory(process, small, tmp_path):
    (tmp_path / "mine.py").write_text(SIMPLEST)
    ran = process("controls", *small.arguments, "--method", "mine:fit", "--mocks", 8, "--jobs", 2, "--json", "-")
    assert (ran.status, ran.json["verdict"]) == (0, "PASS")
    assert "chatter" in ran.err


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("raise KeyError('depth')", "raised KeyError"),
        ("raise SystemExit(1)", "raised SystemExit"),
        ("return train.values * float('nan')", "NaN"),
        ("return train.values[:-1]", "shape"),
        ("return train.values[:, None]", "shape"),
        ("return None", "returned None"),
        ("return train.values * 0 + 1e308", "as large as 1e+308"),
        ("return train.values * 0 - 1e30", "as large as 1e+30"),
        ("return 'weights'", "not an array"),
        ("train.values[0] = 0", "read-only"),
        ("return target.values", "AttributeError"),
    ],
)
def test_a_broken_corrector_exits_4_and_is_named(cli, tmp_path, body, cause):
    (tmp_path / f"{tmp_path.name}.py").write_text(f"def fit(train, target, *, seed):\n    {body}\n")
    ran = cli("controls", "--method", f"{tmp_path.name}:fit", "--jobs", 1)
    assert ran.status == 4
    assert f"{tmp_path.name}:fit" in ran.err
    assert cause in ran.err


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_corrector_that_kills_its_process_is_no_verdict(process, tmp_path, jobs):
    (tmp_path / "dies.py").write_text("import os\ndef fit(train, target, *, seed):\n    os._exit(1)\n")
    ran = process("controls", "--method", "dies:fit", "--jobs", jobs)
    assert ran.status == 4
    assert "dies:fit" in ran.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--method", "lineer"], "Did you mean 'linear'"),
        (["--method", "absent:fit"], "no module 'absent'"),
        (["--method", "json:fit"], "no function 'fit'"),
        (["--method", "gbm", "--param", "tres=5"], "no parameter 'tres'"),
        (["--method", "gbm", "--param", "trees=many"], "valid integer"),
        (["--method", "gbm", "--param", "trees=-1"], "greater than"),
        (["--param", "trees"], "KEY=VALUE"),
        (["--clip", "2,1"], "LOW ≤ 1 ≤ HIGH"),
        (["--folds", "3"], "without --crossfit"),
        (["--method", "gbm", "--param", "trees=5", "--param", "trees=6"], "twice"),
        (["--rho", "1.5"], "between 0 and 1"),
        (["--density", "5"], "applies to your maps"),
    ],
)
def test_bad_settings_exit_2(cli, arguments, cause):
    ran = cli("inject", *arguments)
    assert ran.status == 2
    assert cause in ran.err


@pytest.mark.parametrize("scheme", ["blocks", "pixels"])
def test_cross_fitting_predicts_each_pixel_once_and_unseen(small, scheme):
    predicted = []

    def spy(train, target, *, seed):
        assert not set(train.geometry.pixels) & set(target.geometry.pixels)
        predicted.extend(target.geometry.pixels)
        return 1e-6 * target.geometry.pixels

    result = ds.correct(small.load(), ds.Method(spy, crossfit=scheme))
    assert sorted(predicted) == list(result.pixels)
    np.testing.assert_array_equal(result.correction.prediction, 1e-6 * result.pixels)


def test_clipping_applies_to_the_weights_and_in_the_mocks(small):
    clipped = ds.Method("linear", clip=(0.98, 1.02))
    assert ds.correct(small.load(), clipped).weight_range == (0.98, 1.02)
    assert ds.controls(small.load(), clipped).verdict == "FAIL"


def test_installing_the_example_adds_a_method_and_a_broken_plugin_hides_none(process, cli, tmp_path):
    assert "example-ridge" not in cli("methods").out
    site = tmp_path / "site"
    install = ["pip", "install", "-q", "--no-deps", "--no-build-isolation", "--target", site, ROOT / "plugins/example"]
    subprocess.run([sys.executable, "-m", *install], check=True)
    (broken := site / "broken-1.dist-info").mkdir()
    (broken / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (broken / "entry_points.txt").write_text("[darksignal.correctors]\nbroken = missing:fit\n")
    env = os.environ | {"PYTHONPATH": str(site)}
    found = {each["name"]: each for each in process("methods", "--json", "-", env=env).json["methods"]}
    assert found["example-ridge"]["parameters"] == {"alpha": 1.0}
    assert "missing" in found["broken"]["error"]
    assert process("controls", "--method", "example-ridge", "--mocks", 8, "--jobs", 1, env=env).status == 0


MOVING = """
import os

os.chdir("sub")

def fit(train, target, *, seed):
    assert open("w.fits").read() == "precious"
    os.chdir("deeper")
    return 0 * target.weights
"""


def test_a_corrector_that_changes_folder_moves_no_output(cli, tmp_path):
    (tmp_path / "sub/deeper").mkdir(parents=True)
    (tmp_path / "sub/w.fits").write_text("precious")
    (tmp_path / "moving.py").write_text(MOVING)
    assert cli("correct", "--size", 16, "--method", "moving:fit", "--out", "w.fits").status == 0
    ds.correct(ds.FlatWorld(size=16), "moving:fit").write("api.fits")
    on_workers = cli("inject", "--size", 16, "--mocks", 4, "--method", "moving:fit", "--jobs", 2, "--json", "out.json")
    assert on_workers.status == 0, on_workers.err
    written = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.suffix in (".fits", ".json")}
    assert written == {"w.fits", "api.fits", "out.json", "sub/w.fits"}
    assert (tmp_path / "sub/w.fits").read_text() == "precious"


def test_a_corrector_gets_read_only_views_and_the_callers_arrays_stay_writeable():
    drawn = ds.FlatWorld(size=16).draw(0).survey
    arrays = [array.copy() for array in (drawn.templates, drawn.coverage, drawn.values)]
    footprint = ds.Footprint(drawn.geometry, arrays[0], drawn.template_names, arrays[1])
    survey = ds.Survey(footprint, arrays[2], False)

    def spy(train, target, *, seed):
        assert target is train.footprint is footprint
        assert not any(each.flags.writeable for each in (train.values, train.templates, train.weights))
        return 0 * train.values

    ds.Method(spy).correct(survey, 0)
    assert all(each.flags.writeable for each in arrays)
