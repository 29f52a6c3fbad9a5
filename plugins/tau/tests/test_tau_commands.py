"""The commands, on cubes with a planted τ and on a tiny simulation."""

import csv
import json
import pickle
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock
from xml.etree import ElementTree

import fitsio
import numpy as np
import pytest

pytest.importorskip("torch")
pytest.importorskip("darksignal_tau", reason="the tau plugin is not installed")

import torch
from darksignal_tau import reproduce
from darksignal_tau.fitting import Learner
from darksignal_tau.model import load_model, save_model
from darksignal_tau.reading import Reader, read
from darksignal_tau.samples import Sample, k_folds, split_suite
from darksignal_tau.settings import Mode, Simulation, Training
from darksignal_tau.suite import open_suite
from darksignal_tau.training import Trainer
from darksignal_tau.workspace import workspace

from darksignal_cli import InputError, Runner
from darksignal_cli.cli.main import run

STORED = Path(__file__).parent / "stored"
AXES = "--redshifts 6:8:3 --box-size 64"
BRIEF = "--trials 1 --search-folds 2 --search-epochs 1 --folds 2 --jobs 1 --checkpoints none"
# The planted cubes are small and briefly trained on, so their slope is known less well than a real suite's.
GATES = "--max-slope-error 0.15 --min-coverage 0.7"


def planted(tau, seed):
    """Three slices of white noise. The first grows with τ and the last fades."""
    place = (np.asarray(tau) - 0.06) / 0.01
    amplitude = np.exp(np.outer(place, [0.8, 0, -0.8]))[..., None, None]
    return (amplitude * np.random.default_rng(seed).standard_normal((len(place), 3, 16, 16))).astype(np.float32)


def estimates(model, sample, device="cpu"):
    return model.by_fold(read(model.convolutions, sample, device)).mean(axis=0)


def tau_command(line):
    return run(["tau", *line.split()])


def write_labels(path, tau, **columns):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([["tau", *columns], *zip(tau, *columns.values(), strict=True)])


def make_suite(folder, cubes, tau, **columns):
    np.save(f"{folder}.npy", cubes)
    write_labels(f"{folder}.csv", tau, **columns)
    assert tau_command(f"import {folder}.npy --labels {folder}.csv {AXES} --mode full --out {folder}") == 0
    return open_suite(folder)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder, tau = tmp_path_factory.mktemp("tau"), np.random.default_rng(0).uniform(0.05, 0.07, 400)
    make_suite(folder / "suite", planted(tau, 1), tau)
    outputs = f"--out {folder}/model --json {folder}/train.json"
    assert tau_command(f"train {folder}/suite {BRIEF} {GATES} --epochs 15 --test-share 0.2 {outputs}") == 0
    return folder


@pytest.fixture
def command(home, tmp_path, monkeypatch, capfd):
    """Runs in an empty folder, with HOME for the trained model's. Returns the status, and the JSON or the error."""
    monkeypatch.chdir(tmp_path)

    def call(line):
        capfd.readouterr()
        status = tau_command(f"{line.replace('HOME', str(home))} --json -")
        printed = capfd.readouterr()
        return status, json.loads(printed.out) if printed.out else printed.err

    return call


def test_training_recovers_the_planted_tau(home):
    test = json.loads((home / "train.json").read_text())["test"]
    assert test["boxes"] == 80
    assert test["error_ratio"]["high"] < 0.25
    assert test["baseline"]["scatter_ratio"]["low"] < 1
    assert test["cnn"]["scatter_ratio"]["low"] < 1
    assert test["cnn"]["error_ratio"]["high"] < 0.25
    assert test["baseline"]["error_ratio"]["high"] < 0.25
    assert [fold["slope"] for fold in test["folds"]] == pytest.approx([1, 1], abs=0.1)
    strongest = np.sort(np.abs(load_model(home / "model").networks[0]["output.weight"][0]))[:-6:-1]
    assert [abs(each["weight"]) for each in test["activations"]] == pytest.approx(strongest)
    assert all(each["end"] > each["start"] for each in test["activations"])


def test_no_test_cube_or_worker_count_changes_the_model(home, tmp_path):
    suite, design = open_suite(home / "suite"), load_model(home / "model").card.design
    split = split_suite(suite, 0, 0.2)
    shutil.copytree(suite.folder, tmp_path / "spoiled")
    np.load(tmp_path / "spoiled/full.npy", "r+")[split.test] = np.nan
    spoiled = open_suite(tmp_path / "spoiled")
    spoiled.tau[split.test] = np.nan
    for name, source, jobs in (("one", suite, 1), ("two", spoiled, 2)):
        trainer = Trainer(Training(folds=2, epochs=1), Reader(Runner(jobs)))
        save_model(Learner(source, Mode.FULL, split, trainer, 0).learn(design, "")[0], tmp_path / name)
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_repeats_itself_and_its_model_predicts_alike_on_the_cpu(home, tmp_path):
    suite, design = open_suite(home / "suite"), load_model(home / "model").card.design
    split, trainer = split_suite(suite, 0, 0.2), Trainer(Training(folds=2, epochs=15), Reader(Runner(), "cuda"))
    for name in ("one", "two"):
        save_model(Learner(suite, Mode.FULL, split, trainer, 0).learn(design, "")[0], tmp_path / name)
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()
    model, test = load_model(tmp_path / "one"), Sample(suite, Mode.FULL, split.test)
    np.testing.assert_allclose(estimates(model, test, "cuda"), estimates(model, test), rtol=1e-5)
    assert np.std(estimates(model, test) - test.tau) < 0.25 * test.tau.std()


def test_a_network_trained_on_shuffled_labels_recovers_nothing(home):
    suite = open_suite(home / "suite")
    split = split_suite(suite, 0, 0.2)
    learner = Learner(suite, Mode.FULL, split, Trainer(Training(folds=2, epochs=8), Reader(Runner())), 0).shuffled()
    model, test = (
        learner.learn(load_model(home / "model").card.design, "", count=1)[0],
        Sample(suite, Mode.FULL, split.test),
    )
    assert np.std(estimates(model, test) - test.tau) > 0.8 * test.tau.std()


@pytest.mark.parametrize("named", [True, False])
def test_cubes_of_one_box_stay_together(tmp_path, named):
    box = np.repeat(np.arange(100), 3)
    tau = 0.05 + 1e-4 * (box % 10 if named else box)
    suite = make_suite(tmp_path / "suite", planted(tau, 2), tau, **({"box": box} if named else {}))
    split = split_suite(suite, 3, 0.2)
    assert [len(part) for part in vars(split).values()] == [180, 20, 20]
    assert sorted(each for part in vars(split).values() for each in set(box[part])) == list(range(100))
    folds = k_folds(Sample(suite, Mode.FULL, split.training), 4, 0)
    assert all(set(box[fitted.rows]).isdisjoint(box[held.rows]) for fitted, held in folds)
    assert sorted(row for _, held in folds for row in held.rows) == list(split.training)


def test_noise_has_the_variance_asked_for(home):
    clean = Sample(open_suite(home / "suite"), Mode.FULL, np.arange(50))
    added = next(iter(replace(clean, noise=0.3))) - next(iter(clean))
    assert added.std() == pytest.approx(0.3, rel=0.02)
    assert abs(np.corrcoef(added[0].ravel(), added[1].ravel())[0, 1]) < 0.15


def test_an_audit_leaves_out_what_the_model_has_seen(command, home, tmp_path):
    suite = open_suite(home / "suite")
    make_suite(tmp_path / "copy", suite.cubes(Mode.FULL)[::-1, :, ::-1].astype(float), suite.tau[::-1])
    assert command("audit HOME/model copy --noise 0")[1]["conditions"][0]["boxes"] == 80
    status, result = command(f"audit HOME/model HOME/suite --noise 0 {GATES}")
    assert status == 0
    assert result["conditions"][0]["bias"] == json.loads((home / "train.json").read_text())["test"]["bias"]


def test_an_audit_fails_a_shift_and_withholds_a_pass_from_few_boxes(command, tmp_path):
    tau = np.linspace(0.05, 0.07, 100)
    make_suite(tmp_path / "shifted", planted(tau + 0.003, 5), tau)
    status, result = command(f"audit HOME/model shifted --noise 0 {GATES} --junit out.xml")
    assert (status, result["verdict"]) == (1, "FAIL")
    assert result["conditions"][0]["bias"]["value"] == pytest.approx(0.003, abs=0.001)
    assert int(ElementTree.parse("out.xml").find("testsuite").get("failures")) > 1
    make_suite(tmp_path / "few", planted(tau[::5], 6), tau[::5])
    assert command("audit HOME/model few --noise 0 --max-slope-error 1 --min-coverage 0.85")[0] == 3


def test_predict_reads_each_layout_alike(command):
    tau = [0.056, 0.064]
    cubes = planted(tau, 7)
    np.save("stack.npy", cubes)
    fitsio.write("stack.fits", cubes)
    fitsio.write("first.fits", cubes[0, ::-1] + 20.0)
    np.save("<b>second.npy", cubes[1, ::-1].astype(">f8"))
    status, result = command(f"predict HOME/model stack.npy {AXES} --out tau.csv")
    found = [each["tau"]["value"] for each in result["predictions"]]
    assert status == 0
    assert found == pytest.approx(tau, abs=0.002)
    assert np.genfromtxt("tau.csv", delimiter=",", names=True)["tau"] == pytest.approx(found)
    for source in (f"stack.fits {AXES}", "first.fits <b>second.npy --redshifts 8,7,6 --box-size 64 --report page.html"):
        again = command(f"predict HOME/model {source}")[1]["predictions"]
        assert [each["tau"]["value"] for each in again] == pytest.approx(found, rel=1e-4)
    with open("page.html", encoding="utf-8") as page:
        assert "<b>" not in page.read()


@pytest.mark.parametrize(
    "cube",
    [planted([0.06], 8) / 1000, planted([0.06], 8) * 1000, planted([0.08], 8), 0 * planted([0.06], 8)],
    ids=["kelvin", "microkelvin", "beyond the range", "blank"],
)
def test_predict_gives_no_interval_for_a_strange_cube(command, cube):
    np.save("cube.npy", cube)
    status, result = command(f"predict HOME/model cube.npy {AXES}")
    assert (status, result["trusted"]) == (3, False)
    assert (result["predictions"][0]["flag"], result["predictions"][0]["tau"]["low"]) == ("unfamiliar", None)


def test_predict_flags_the_range_of_tau_and_a_failed_model(command, home, tmp_path):
    model = load_model(home / "model")
    np.save("cube.npy", planted([0.06], 9))
    tau = command(f"predict HOME/model cube.npy {AXES}")[1]["predictions"][0]["tau"]["value"]
    for changes, expected in (
        ({"tau_range": (0.04, 0.05)}, (3, "out-of-range")),
        ({"tau_range": (0.01, tau + 0.004)}, (0, "edge")),
        ({"verdict": "FAIL"}, (3, "ok")),
        ({"verdict": "INCONCLUSIVE"}, (0, "ok")),
    ):
        save_model(replace(model, card=model.card.changed(changes)), tmp_path / "changed")
        status, result = command(f"predict changed cube.npy {AXES} --allow-unproven")
        assert (status, result["predictions"][0]["flag"]) == expected
    assert command(f"predict changed cube.npy {AXES}")[0] == 3


def test_predict_marks_the_cubes_that_the_model_has_seen(command, home):
    flags = np.array([each["flag"] for each in command("predict HOME/model HOME/suite")[1]["predictions"]])
    test = split_suite(open_suite(home / "suite"), 0, 0.2).test
    assert "seen" not in flags[test]
    assert {"seen"} <= set(np.delete(flags, test)) <= {"seen", "out-of-range"}


def test_labels_are_matched_to_files_by_name(command, tmp_path):
    for number, cube in zip((2, 10), planted([0.05, 0.07], 3), strict=True):
        np.save(f"box{number}.npy", cube)
    (tmp_path / "labels.csv").write_text("My run\r\nFile;Tau\r\nbox2.npy;0,05\r\nrun/box10.npy;0,07\r\n")
    assert command(f"import box10.npy box2.npy --labels labels.csv {AXES} --mode cut --out suite")[0] == 0
    assert list(open_suite(tmp_path / "suite").tau) == [0.07, 0.05]


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


IMPORT = f"{AXES} --mode full --out new"
REFUSALS = {
    "predict HOME/model two.npy": "--redshifts and --box-size",
    "predict HOME/model two.npy --redshifts 6:9:3 --box-size 64": "slice 2 is at z = 7.500",
    "predict HOME/model two.npy --redshifts 6:8:3 --box-size 95": "95 Mpc/h",
    "predict HOME/model two.npy --redshifts 6-8 --box-size 64": "FIRST:LAST:COUNT",
    "predict HOME/model two.npy --redshifts 6,9,8 --box-size 64": "in order",
    f"predict HOME/model wide.npy {AXES}": "(3, 32, 32)",
    f"predict HOME/model last.npy {AXES}": "last.npy has shape (16, 16, 3)",
    f"predict HOME/model holes.npy {AXES}": "holes.npy[0] holds NaN",
    f"predict HOME/model objects.npy {AXES}": "objects.npy is truncated, or is not",
    f"predict HOME/model absent.npy {AXES}": "absent.npy cannot be read",
    f"predict pickled two.npy {AXES}": "pickled is truncated, or is not a model",
    f"predict newer two.npy {AXES}": "another version",
    f"predict mismatched two.npy {AXES}": "do not match",
    f"predict HOME/model two.npy {AXES} --out two.npy": "also an input",
    f"import two.npy --labels three.csv {IMPORT}": "3 labels for 2 cubes",
    f"import two.npy --labels scaled.csv {IMPORT}": "label 1 is 54",
    f"import twins.npy --labels two.csv {IMPORT}": "twins.npy[1] repeats twins.npy[0]",
    f"import one.npy two.npy --labels three.csv {IMPORT}": "needs a column FILE",
    "train HOME/suite --mode cut --out new": "no cut ones",
    "train HOME/suite --out HOME/suite/full.npy": "also an input",
    "train . --out new": "not a suite",
    "audit HOME/model HOME/suite --noise -1": "noise",
    "audit HOME/model HOME/suite --max-bias nan": "max_bias",
    "simulate --out new --grid 4096": "grid",
    "simulate --out new --midpoint 9 7": "lower limit first",
    "simulate --out new --cosmology WMAP9 --sigma8 0.7 0.8": "one or the other",
    "simulate --out new --hubble 66 74": "hubble: both limits",
    "simulate --out new --ska-hours 0": "ska_hours",
    "simulate --out HOME/suite": "already exists",
    "reproduce --boxes 50 --out new": "at least 100",
}


@pytest.mark.parametrize("line", REFUSALS)
def test_bad_input_is_refused_with_its_cause(command, home, tmp_path, line):
    two, model = planted([0.05, 0.06], 4), (home / "model").read_bytes()
    arrays = {"one": two[0], "two": two, "wide": np.ones((3, 32, 32)), "last": two[0].T, "holes": two * np.nan}
    for name, array in (arrays | {"twins": [two[0], two[0, :, ::-1]], "objects": np.array([Trap()])}).items():
        np.save(name, array)
    for name, tau in {"two": [0.05, 0.06], "three": [0.05, 0.06, 0.07], "scaled": [54, 60]}.items():
        write_labels(f"{name}.csv", tau)
    (tmp_path / "pickled").write_bytes(pickle.dumps(Trap()))
    (tmp_path / "newer").write_bytes(model.replace(b'format\\":2', b'format\\":3'))
    (tmp_path / "mismatched").write_bytes(model.replace(b'folds\\":2', b'folds\\":3'))
    before = set(tmp_path.iterdir())
    status, message = command(line)
    assert status == 2
    assert REFUSALS[line] in message
    assert set(tmp_path.iterdir()) == before


def test_a_model_and_a_suite_of_release_0_2_predict_what_they_did(command):
    assert command(f"predict {STORED}/model-1.safetensors {STORED}/suite-1 --out now.csv")[0] == 3
    now, then = (
        np.genfromtxt(path, None, delimiter=",", names=True) for path in ("now.csv", STORED / "model-1-expected.csv")
    )
    assert list(now["flag"]) == list(then["flag"])
    for column in ("tau", "low", "high", "novelty"):
        assert now[column] == pytest.approx(then[column], rel=1e-5)


def test_predict_flags_simulated_cubes_of_a_cosmology_that_the_model_has_not_seen(command, tmp_path):
    model = load_model(STORED / "model-1.safetensors")
    command("simulate --out wide --boxes 8 --grid 16 --box-size 64 --sigma8 0.8 0.92 --jobs 1")
    outside = np.genfromtxt("wide/labels.csv", delimiter=",", names=True)["sigma8"] > 0.86
    assert 0 < outside.sum() < 8
    for trained, suite, expected in (
        (Simulation(), "wide", list(outside)),
        (Simulation(), STORED / "suite-1", [False] * 4),
        (Simulation(cosmology="WMAP9"), STORED / "suite-1", [True] * 4),
    ):
        save_model(replace(model, card=model.card.changed({"simulation": trained})), tmp_path / "model")
        rows = command(f"predict model {suite}")[1]["predictions"]
        assert [each["flag"] == "other-cosmology" and each["tau"]["low"] is None for each in rows] == expected


def test_a_workspace_serves_only_the_same_run_and_one_at_a_time(tmp_path):
    def stop(seed=0, boxes=100, keep=True, fresh=False):
        """Whether a suite was waiting there."""
        with suppress(KeyboardInterrupt), workspace(tmp_path, Simulation(boxes=boxes), seed, keep, fresh) as folder:
            found = (folder / "suite").exists()
            shutil.copytree(STORED / "suite-1", folder / "suite", dirs_exist_ok=True)
            raise KeyboardInterrupt
        return found

    assert [stop(), stop(), stop(seed=1), stop(boxes=101)] == [False, True, False, False]
    assert [stop(keep=False), stop(fresh=True), stop()] == [False, False, True]
    with workspace(tmp_path, Simulation(boxes=100), 0, True, False), pytest.raises(InputError, match="Another run"):
        stop()
    assert not stop()


def test_reproduce_resumes_and_fails_an_untrained_estimator(command, tmp_path, monkeypatch, capfd):
    line = f"reproduce --boxes 100 --grid 16 --box-size 64 {BRIEF} --epochs 1 --out study --checkpoints kept --resume"
    with monkeypatch.context() as patch:
        patch.setattr(reproduce, "_shuffled_control", Mock(side_effect=KeyboardInterrupt))
        assert command(line)[0] == 130
    for name in ("simulate_suite", "observe_suite"):
        monkeypatch.setattr(reproduce, name, Mock(side_effect=AssertionError))
    status, notices = tau_command(line), capfd.readouterr().err
    result = json.loads((tmp_path / "study/result.json").read_text())
    assert "Training Full: resuming with 2 finished tasks" in notices
    assert "Testing Full, WMAP9: resuming" in notices
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kept", "study"]

    assert (status, result["verdict"]) == (1, "FAIL")
    assert len({gate["control"] for gate in result["gates"]}) == 12
    for mode in Mode:
        study, card = result[mode], load_model(tmp_path / f"study/{mode}.safetensors").card
        assert study["scatter"]["value"] < study["cnn"]["scatter"]["value"]
        assert study["coverage_90"].keys() == study["baseline"]["cnn_scatter_ratio"].keys() == {"value", "low", "high"}
        assert [each["noise"] for each in study["noisy"]] == [0.001, 0.01, 0.1]
        assert study["paper"]["other_cosmology"]["name"].endswith("paper's CNN, WMAP9")
        assert (card.simulation.cosmology.held_out, card.noise_range) == ("WMAP9", (0, 0.2))
        assert card.verdict != "PASS"
    assert result["full"]["ska"]["scatter"]["value"] > result["full"]["scatter"]["value"]
    assert open_suite(tmp_path / "study/shifted-suite").manifest.simulation.cosmology == "WMAP9"
    assert len(list(tmp_path.glob("study/tau-*.png"))) == 8
