"""A real scheduler and two workers, each its own process on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

import darksignal_cli as ds
from darksignal_cli.execution import cluster

# With the file `armed`, its twentieth call kills the dask worker that it runs under.
CORRECTOR = """
import os, signal, time

def fit(train, target, *, seed):
    with open("calls.txt", "a") as calls:
        print(os.getppid(), file=calls)
    time.sleep(0.01)
    if len(open("calls.txt").readlines()) >= 20 and os.path.exists("armed"):
        os.remove("armed")
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(60)
    return SCALE * train.footprint.span.predict(train.values, target.templates)
"""
CONTROLS = ("controls", "--size", 32, "--mocks", 8, "--method", "remote:fit", "--json", "-")
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@contextmanager
def dask(folder, *arguments):
    command = [sys.executable, "-m", "dask", *map(str, arguments), *LOOPBACK]
    environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(folder)}
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL) as started:
        try:
            yield started
        finally:
            started.kill()


@contextmanager
def scheduler_in(folder):
    with dask(folder, "scheduler", "--port", 0, "--scheduler-file", "scheduler.json") as started:
        file, deadline = folder / "scheduler.json", time.monotonic() + 60
        while not (file.exists() and file.read_text().rstrip().endswith("}")):
            assert time.monotonic() < deadline and started.poll() is None
            time.sleep(0.05)
        yield json.loads(file.read_text())["address"], started


def running_children(process):
    with suppress(psutil.Error):
        return [" ".join(each.cmdline()) for each in psutil.Process(process.pid).children()]
    return ["one that was ending: popen_loky"]


@pytest.fixture(scope="module")
def two_workers(tmp_path_factory):
    from distributed import Client

    folder = tmp_path_factory.mktemp("dask")
    with scheduler_in(folder) as (address, _):
        options = ("worker", address, "--nthreads", 1, "--no-nanny")
        with dask(folder, *options) as first, dask(folder, *options) as second:
            with Client(address, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=60)
            yield address, (first, second)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_a_cluster_gives_the_local_numbers_though_a_worker_is_killed_and_follows_edits(two_workers, process):
    address, workers = two_workers
    Path("remote.py").write_text(CORRECTOR + "SCALE = 1\n")
    local = process(*CONTROLS, "--jobs", 1)
    Path("calls.txt").unlink()
    Path("armed").touch()
    remote = process(*CONTROLS, "--scheduler", address)
    assert set(map(int, Path("calls.txt").read_text().split())) == {worker.pid for worker in workers}
    assert {worker.poll() for worker in workers} == {None, -9}
    assert remote.status == local.status != 1 and remote.json["controls"] == local.json["controls"]
    survivor = next(worker for worker in workers if worker.poll() is None)
    deadline = time.monotonic() + 30
    while any("popen_loky" in each for each in running_children(survivor)):
        assert time.monotonic() < deadline
        time.sleep(0.05)

    Path("remote.py").write_text(CORRECTOR + "SCALE = 0.25\n")
    assert process(*CONTROLS, "--scheduler", address).json["verdict"] == "FAIL"


def test_failures_on_a_worker_keep_their_meaning(two_workers):
    with ds.Runner.open(scheduler=two_workers[0]) as runner:
        pool = runner.share(None, "mine")
        with pytest.raises(ZeroDivisionError):
            pool.map(lambda _, item: 1 / item, [0], "")
        with pytest.raises(ds.CorrectorError, match="'mine'"):
            pool.map(lambda *_: os._exit(1), [0], "")
        own, packages = runner.workers._check.args
        packages["tblib"]["tblib"] = "0.1"
        assert pool.map(lambda *_: 0, [0], "") == [0]
        with pytest.raises(ds.InputError, match=r"tblib is \S+ on a worker and 0.1 here"):
            pool.map(lambda *_: __import__("tblib").__name__, [0], "")
        own["DarkSignal's source"] = "edited"
        with pytest.raises(ds.InputError, match="DarkSignal's source is"):
            pool.map(lambda *_: 0, [0], "")


def test_an_export_is_still_written_here(two_workers, cli, monkeypatch):
    monkeypatch.setenv("DARKSIGNAL_SCHEDULER", two_workers[0])
    assert cli("export", "--size", 32, "--mocks", 1, "--out", "mocks").status == 0
    assert len(json.loads(Path("mocks/truth/manifest.json").read_text())["tasks"]) == len(os.listdir("mocks/tasks")) > 0


def test_a_run_says_that_it_waits_for_workers_and_ends_if_the_scheduler_does(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CHECK_SECONDS", 0.1)
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 2)
    notices = []
    with scheduler_in(tmp_path) as (address, scheduler):

        def notify(message):
            notices.append(message)
            scheduler.kill()

        with pytest.raises(ds.InputError, match="was lost"), ds.Runner.open(scheduler=address, notify=notify) as runner:
            runner.share(None, "").map(lambda *_: 0, range(2), "")
    assert notices == [f"Waiting for a worker to join the scheduler at {address}."]


def test_an_address_with_no_scheduler_is_bad_input(cli, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{reserved.getsockname()[1]}", "nonsense", "tcp://127.0.0.1:port", ""):
            ran = cli("controls", "--scheduler", address)
            assert ran.status == 2 and "scheduler" in ran.err and "Traceback" not in ran.err
