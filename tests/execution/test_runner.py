"""Worker processes: the same numbers, whatever happens to them."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import darksignal_cli as ds
from darksignal_cli.cli import progress
from darksignal_cli.core.memory import peak_private_memory
from darksignal_cli.execution import local_workers

# It logs each call with its process. $STALL is the call at which it makes a temporary folder and hangs.
CORRECTOR = """
import os, subprocess, tempfile

def fit(train, target, *, seed):
    with open("calls.txt", "a") as calls:
        print(os.getpid(), file=calls)
    if len(open("calls.txt").readlines()) >= int(os.environ.get("STALL", 10**9)):
        with tempfile.TemporaryDirectory(dir="."):
            subprocess.run(["sleep", "60"])
    return train.footprint.span.predict(train.values, target.templates)
"""
CONTROLS = ("controls", "--size", 32, "--method", "logged:fit", "--mocks", 8, "--json", "out.json")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def running(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(alive, processes))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_outputs_keep_their_order_and_each_pool_its_own_arrays():
    def task(shared, item):
        time.sleep(0.1 * (item == 0))
        shared["edited"][0] += 1
        return shared["table"][item].sum(), shared["table"].flags.f_contiguous, os.getpid()

    with ds.Runner.open(2) as runner:
        workers = set()
        for table in (np.arange(24.0).reshape(6, 4), np.ones((6, 4), np.int16, order="F")):
            shared = {"table": table, "edited": np.zeros(1), "empty": np.empty((0, 3))}
            sums, orders, processes = zip(*runner.share(shared, "").stream(task, range(6), ""), strict=True)
            assert list(sums) == list(table.sum(axis=1)) and set(orders) == {table.flags.f_contiguous}
            assert not shared["edited"]
            workers |= set(processes)
        assert len(workers) == 2 and os.getpid() not in workers
    assert not any(map(psutil.pid_exists, workers))


def test_a_lost_worker_costs_only_its_own_task():
    def task(_, item):
        with open("started.txt", "a") as started:
            started.write(str(item))
        if item == 3 and not os.path.exists("died"):
            Path("died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return item**2

    notices = []
    with ds.Runner.open(2, notify=notices.append) as runner:
        assert runner.share(None, "").map(task, range(6), "") == [0, 1, 4, 9, 16, 25]
    assert sorted(Path("started.txt").read_text()) == list("0123345")
    assert notices == ["A worker died (signal 9). Its task runs again on a new one."]


def test_a_task_that_always_crashes_is_blamed_and_the_runner_still_serves():
    with ds.Runner.open(2) as runner:
        pool = runner.share(None, "mine")
        with pytest.raises(ds.CorrectorError, match=r"'mine' \(status 1\)"):
            pool.map(lambda _, item: item and os._exit(1), range(2), "")
        with pytest.raises(ZeroDivisionError):
            pool.map(lambda _, item: 1 / item, range(2), "")
        assert pool.map(lambda _, item: -item, range(2), "") == [0, -1]


def test_a_worker_with_another_version_of_the_corrector_is_refused():
    Path("edited_meanwhile.py").write_text("def fit(train, target, seed): return 1\n")
    method = ds.Method("edited_meanwhile:fit")
    Path("edited_meanwhile.py").write_text("def fit(train, target, seed): return 1000\n")
    with pytest.raises(ds.InputError, match="not the version that this run began with"):
        ds.Runner(2).share(method, "").map(lambda *_: 0, range(2), "")


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc")
def test_workers_map_one_copy_of_the_arrays_and_no_more_start_than_fit_in_memory(monkeypatch):
    def task(table, _):
        mapped = table.sum() and peak_private_memory()
        np.ones(25_000_000).sum()
        return os.getpid(), mapped

    Path("random.py").write_text("raise SystemExit('A file in the working folder must not shadow a library')")
    monkeypatch.setattr(local_workers, "available_memory", lambda: 600e6)
    notices, table = [], np.ones(15_000_000)
    with ds.Runner.open(4, notify=notices.append) as runner:
        processes, private = zip(*runner.share(table, "").map(task, range(4), ""), strict=True)
    assert len(set(processes)) == 1 and 0 < min(private) < table.nbytes
    assert len(notices) == 1 and "only 1 will run" in notices[0]


@pytest.mark.parametrize(("stop", "jobs"), [("ctrl-c", 2), ("kill", 2), ("ctrl-c", 1)])
def test_a_stopped_command_leaves_nothing_running_and_resumes(stop, jobs, cli, tmp_path):
    Path("logged.py").write_text(CORRECTOR)
    command = [sys.executable, "-m", "darksignal_cli", *map(str, CONTROLS), f"--jobs={jobs}"]
    with subprocess.Popen(command, env=os.environ | {"STALL": "50"}, stderr=-1, start_new_session=True) as started:
        family = psutil.Process(started.pid).children
        try:
            wait_until(lambda: [each.name() for each in family(recursive=True)].count("sleep") == jobs)
            others = family(recursive=True)
            stalled = [one for each in others if each.name() == "sleep" for one in (each, each.parent())]
        finally:
            os.killpg(started.pid, signal.SIGINT if stop == "ctrl-c" else signal.SIGKILL)
        assert started.wait() == (130 if stop == "ctrl-c" else -9)
        assert stop == "kill" or not [each for each in running(others) if each in stalled]
        wait_until(lambda: not running(others))
        said = started.stderr.read()
    assert b"Traceback" not in said and (b"same command with --resume" in said or stop == "kill")
    assert {path.name for path in tmp_path.iterdir()} - {"__pycache__"} == {"logged.py", "calls.txt", "cache"}

    Path("calls.txt").unlink()
    resumed = cli(*CONTROLS, "--jobs", 1, "--resume")
    assert "resuming with" in resumed.err and len(Path("calls.txt").read_text().split()) < 30
    assert not list(Path("cache/darksignal").iterdir())
    numbers = Path("out.json").read_text().partition('"controls"')[2]
    whole = cli(*CONTROLS[:4], "linear", *CONTROLS[5:], "--jobs", 1)
    assert whole.status == resumed.status and numbers == Path("out.json").read_text().partition('"controls"')[2] != ""


def test_a_checkpoint_folder_that_cannot_be_made_is_bad_input(cli):
    Path("taken").touch()
    ran = cli("inject", "--checkpoints", "taken")
    assert ran.status == 2 and "Checkpoints cannot be kept in 'taken'" in ran.err
    assert cli("inject", "--checkpoints", "none").status == 0 and os.listdir() == ["taken"]


def test_a_log_is_told_the_time_remaining(monkeypatch, capsys):
    display = progress.Display()
    for done in range(10):
        monkeypatch.setattr(progress.time, "monotonic", lambda done=done: 60.0 * done)
        display.report("Fits", done, 9)
    lines = capsys.readouterr().err.splitlines()
    assert lines[:2] == ["Fits: 9 tasks", "Fits: 1 of 9 tasks, about 0:08:00 left"] and len(lines) == 5


@pytest.mark.parametrize(("tasks", "workers"), [(50, 1), (50, 2), (200, 32), (400, 16)])
def test_the_time_left_is_right_to_a_factor_of_two_after_the_first_tenth(tasks, workers):
    """The first sixth of the list costs four times the rest, and the workers take a while to start."""
    order, free, ends = [], [1.0] * workers, []
    ds.Runner(1).share(None, "").map(lambda _, item: order.append(item), range(tasks), "")
    for item in order:
        first = np.argmin(free)
        free[first] += 8 if item < tasks / 6 else 2
        ends.append(free[first])
    for done, now in list(enumerate(sorted(ends), 1))[tasks // 10 : tasks // 2]:
        assert 0.5 <= progress.seconds_left(now, done, tasks, workers) / (max(ends) - now) <= 2
