import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from support import ROOT

import darksignal_cli as ds
from darksignal_cli.paper.study.config import config_path, read_config
from darksignal_cli.paper.study.measure import METRICS
from darksignal_cli.paper.study.plan import plan_study
from darksignal_cli.paper.study.run import study
from darksignal_cli.paper.study.run_log import open_run_log

SMALL = """
seeds = 2
methods = ["linear", "oracle"]
[world]
size = 16
signal_sd = 1000
amplitude = 1000
[slices.sweep]
vary.rho = [0.3, 0.6]
[slices.again]
"""
OWN = """
import os, pathlib, time
import darksignal_cli as ds

@ds.corrector(ladder=[{"share": 0.25}, {"share": 1.0}])
def shrunk(train, target, *, seed, share=0.5):
    return share * train.footprint.span.predict(train.values, target.templates)

def configured(train, target, *, seed):
    return shrunk(train, target, seed=seed, share=float(open("share.txt").read()))

def flaky(train, target, *, seed):
    if len(train) == 17 * 17:
        raise ValueError("=no good")
    if len(train) == 18 * 18:
        os._exit(1)
    return 0 * target.weights

def stalling(train, target, *, seed):
    with open("calls", "a") as calls:
        calls.write(f"{os.getpid()}\\n")
    if len(pathlib.Path("calls").read_text().split()) == 3:
        time.sleep(600)
    return 0 * target.weights
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "study_methods", raising=False)
    Path("small.toml").write_text(SMALL)
    Path("study_methods.py").write_text(OWN)
    return tmp_path


def journal(name="out"):
    return [json.loads(line) for line in Path(name, "journal.jsonl").read_text().splitlines()]


def test_the_table_is_tidy_and_slices_share_runs(cli, folder):
    ran = cli("study", "small.toml", "--out", "out", "--jobs", 1, "--json", "out/result.json")
    table = pd.read_csv("out/runs.csv")
    assert ran.status == 0 and "oracle (oracle)" in ran.out
    assert (len(table), table["run"].nunique(), len(journal())) == (12, 8, 8)
    linear = table[table["method"] == "linear"]
    assert linear["transfer"].to_numpy() == pytest.approx(1 - linear["rho"] ** 2, abs=1e-3)
    assert {"world", "method", "metrics", "cpu_seconds", "commit"} <= journal()[0].keys()
    summary = pd.read_csv("out/summary.csv").query("slice == 'again' and method == 'linear' and metric == 'transfer'")
    assert summary["mean"].item() == pytest.approx(linear.query("slice == 'again'")["transfer"].mean())
    result = json.loads(Path("out/result.json").read_text())
    assert {each["verdict"] for each in result["hypotheses"]} == {"not tested"}
    assert [each["safe"] for each in result["methods"] if each["oracle"]] == [None]


def test_resuming_adds_a_method_and_mends_a_torn_line(folder):
    first = study("small.toml", "out")
    path = Path("out/journal.jsonl")
    path.write_bytes(path.read_bytes()[:-40])
    second = study("small.toml", "out", ["ridge"])
    assert (first.new_runs, second.new_runs, len(journal())) == (8, 1 + 4, 12)
    kept = second.table[second.table["method"] != "ridge"].reset_index()
    pd.testing.assert_frame_equal(kept[list(METRICS)], first.table[list(METRICS)])
    assert study("small.toml", "out", redo=["linear"]).new_runs == 4
    assert study("small.toml", "out", seed=1).new_runs == 8


def test_runs_are_not_reused_once_the_simulator_draws_other_worlds(folder, monkeypatch):
    study("small.toml", "out")
    monkeypatch.setattr("darksignal_cli.mocks.flat_signals.SLOPE", 3.0)
    assert study("small.toml", "out").new_runs == 8


def test_a_users_ladder_is_climbed_and_an_edit_reruns_it(cli, folder):
    Path("ladder.toml").write_text('seeds = 1\n[slices.ladder]\nrungs = "all"\nworlds = [{ rho = 0, size = 32 }]')
    command = ["study", "ladder.toml", "--out", "out", "--method", "study_methods:shrunk", "--json", "-", "--resume"]
    assert cli(*command, "--jobs", 1).json["new_runs"] == 3
    table = pd.read_csv("out/runs.csv")
    assert table["removal"].tolist() == pytest.approx([0.25, 1, 0.5], abs=0.03)
    assert table["default"].tolist() == [False, False, True]
    assert Path("out/frontier.png").read_bytes().startswith(b"\x89PNG")
    Path("study_methods.py").write_text(OWN.replace("return share *", "return 0.5 * share *"))
    assert cli(*command, "--jobs", 1).json["new_runs"] == 3
    assert pd.read_csv("out/runs.csv")["removal"].tolist() == pytest.approx(table["removal"] / 2)


def test_a_settings_file_that_changed_is_never_taken_for_the_old_one(folder):
    def removal(share, **options):
        Path("share.txt").write_text(str(share))
        result = study("one.toml", "out", ["study_methods:configured"], runner=replace(runner, **options))
        return result.new_runs, round(result.table["removal"].item(), 1)

    Path("one.toml").write_text("seeds = 1\n[slices.one]\nworlds = [{ rho = 0, size = 32 }]")
    with ds.Runner.open(1) as runner:
        assert [removal(1), removal(0.5), removal(0.5)] == [(1, 1.0), (1, 0.5), (1, 0.5)]
        assert [removal(0.5, resume=True), removal(0.2, resume=True)] == [(0, 0.5), (1, 0.2)]


def test_a_study_stored_by_version_0_2_resumes_unless_a_method_now_gives_other_results(folder):
    shutil.copytree(ROOT / "tests/stored/study-1", "out")
    assert study("out/study.toml", "out").new_runs == 0
    altered = [each | {"metrics": {"transfer": 0.5}} if "ridge" in str(each) else each for each in journal()]
    Path("out/journal.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in altered))
    assert study("out/study.toml", "out").new_runs == 4
    assert study("out/study.toml", "out").new_runs == 0
    assert study("out/study.toml", "out", runner=ds.Runner(fresh=True)).new_runs == 8


@pytest.mark.parametrize("name", ["out/runs.csv", "out/../out/journal.jsonl", "out/frontier.png", "small.toml"])
def test_no_output_may_replace_a_file_of_the_study(cli, folder, name):
    ran = cli("study", "small.toml", "--out", "out", "--json", name)
    assert ran.status == 2 and "Choose another name" in ran.err and not os.listdir("out")


def test_errors_and_crashes_are_recorded_and_the_rest_runs_alike_on_any_jobs(process, folder):
    Path("sizes.toml").write_text('seeds = 1\nmethods = ["linear"]\n[slices.size]\nvary.size = [16, 17, 18, 19]')
    ran = process("study", "sizes.toml", "--out", "out", "--method", "study_methods:flaky", "--jobs", 2)
    table = pd.read_csv("out/runs.csv")
    failed = table[table["status"] == "failed"].set_index("size")["error"]
    assert ran.status == 4 and "2 failed" in ran.out and len(table) == 8
    assert failed[17].startswith("CorrectorError") and "=no good" in failed[17] and "crashed" in failed[18]
    alone = study("sizes.toml", "alone").table
    assert table.query("method == 'linear'")["loss"].tolist() == pytest.approx(alone["loss"].tolist(), rel=1e-12)
    assert study("sizes.toml", "out", ["study_methods:flaky"], runner=ds.Runner(resume=True)).new_runs == 0


def test_a_killed_study_loses_and_repeats_no_finished_run(folder):
    arguments = ["study", "small.toml", "--out", "out", "--method", "study_methods:stalling", "--jobs", "1"]
    with subprocess.Popen([sys.executable, "-m", "darksignal_cli", *arguments], stderr=subprocess.PIPE) as running:
        while running.poll() is None and not (Path("calls").exists() and len(Path("calls").read_text().split()) == 3):
            time.sleep(0.05)
        os.kill(running.pid, signal.SIGKILL)
        # Every descendant holds this pipe, so it closes only if none is left behind.
        running.communicate(timeout=120)
    before = journal()
    result = study("small.toml", "out", ["study_methods:stalling"], runner=ds.Runner(resume=True))
    assert (len(before), result.new_runs, len(journal())) == (8, 4, 12) and journal()[:8] == before
    assert len(Path("calls").read_text().split()) == 4 + 1 + 1, (
        "One was under way at the kill, and one is run again as a check"
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[slices.a", "cannot be read as UTF-8 TOML"),
        ("seed = 3\n[slices.a]", "seed: there is no such setting"),
        ("format = 2\n[slices.a]", "format"),
        ("[slices.a]\nvary.rho = [2]", "slice 'a': --rho must be between"),
        ("[slices.a]\nvary.size = [32.5]", "size: Input should be a valid integer"),
        ("[slices.a]\nvary.rhoo = [0]", "rhoo: there is no such setting"),
        ('[slices.a]\nskies = ["new"]', 'need protocol = "deploy"'),
        ('[slices."=cmd"]', "should match pattern"),
        ("[slices.a]", "has no method"),
        ('methods = ["lineer"]\n[slices.a]', "Did you mean 'linear'"),
        (f'seeds = 1000\nmethods = ["none"]\n[slices.a]\nvary.size = {list(range(16, 600))}', "exceeds the limit"),
    ],
)
def test_a_bad_file_is_refused_before_any_run(cli, text, cause):
    Path("bad.toml").write_text(text)
    ran = cli("study", "bad.toml", "--out", "out")
    assert ran.status == 2 and cause in ran.err and "bad.toml" in ran.err
    assert not Path("out/journal.jsonl").exists()


def test_folders_that_are_not_this_studys_are_refused(cli, folder):
    Path("runs.csv").write_text("mine")
    assert cli("study", "small.toml", "--out", ".").status == 2 and Path("runs.csv").read_text() == "mine"
    Path("out").mkdir()
    with open_run_log(Path("out/journal.jsonl")):
        assert "Another study is running" in cli("study", "small.toml", "--out", "out").err
    Path("out/journal.jsonl").write_text("spoiled\n")
    assert "line 1" in cli("study", "small.toml", "--out", "out").err


@pytest.mark.parametrize("preset", ["quick", "standard"])
def test_presets_can_be_copied_and_put_an_added_method_in_every_slice(cli, preset):
    Path("copy.toml").write_text(cli("study", preset, "--print-config").out)
    config = read_config(Path("copy.toml"))
    assert config == read_config(config_path(preset))
    plan = plan_study(config, [ds.Method("ridge", {"penalty": 2})], 0)
    assert all("ridge(penalty=2.0)" in {run.variant.label for run in runs} for runs in plan.slices.values())
