"""A stopped run resumes, and never from a result that could be stale."""

import os
import pickle
import sqlite3
import sys
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import darksignal_cli as ds
from darksignal_cli.execution import checkpoints, result_store, software
from darksignal_cli.execution.fingerprint import Fingerprint
from darksignal_cli.methods.registry import find_corrector

ITEMS = range(8)
FLAT = ds.FlatWorld(size=16).draw(0, 0).survey
CORRECTOR = """
def fit(train, target, *, seed, table=""):
    return float(open("scale.dat").read()) * (seed % 1000 + 1) * target.templates[:, 0]
"""


class Stopped(Exception):
    pass


def predict(shared, seed):
    method, survey = shared
    return method.predict(survey, survey.footprint, seed)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("resumed.py").write_text(CORRECTOR)
    Path("scale.dat").write_text("1")


def run(stop_after=None, *, method="resumed:fit", params=None, survey=FLAT, stages=1, **options):
    """As a new process would, with `resume` unless told otherwise: the outputs, the tasks that ran, and the notices."""
    find_corrector.cache_clear()
    sys.modules.pop("resumed", None)
    ran, notices, outputs = [], [], []

    def progress(label, done, total):
        if done and label == "Fits" and len(ran) == stop_after:
            raise Stopped
        ran.extend([label] * (done > 0 and label == "Fits"))

    options = {"resume": not options.get("fresh"), "notify": notices.append} | options
    with suppress(Stopped), ds.Runner.open(1, progress, checkpoints="kept", **options) as runner:
        pool = runner.share((ds.Method(method, params or {}), survey), method)
        for stage in range(stages):
            outputs += pool.map(predict, [item + 100 * stage for item in ITEMS], "Fits")
    return outputs, len(ran), " ".join(notices)


def edit_store(statement, *values):
    with closing(sqlite3.connect(stored()[0] / "outputs.sqlite")) as database, database:
        database.execute(statement, values)


def stored():
    return list(Path("kept").iterdir())


def test_a_stopped_run_resumes_with_the_same_numbers_and_then_keeps_nothing():
    whole, ran, _ = run()
    assert ran == 8 and not stored()
    run(5)
    assert [path.stat().st_mode & 0o777 for path in (Path("kept"), *stored())] == [0o700, 0o700]
    resumed, ran, notices = run()
    assert ran == 3 and "resuming with 5" in notices and not stored()
    np.testing.assert_array_equal(resumed, whole)


def test_a_run_can_be_stopped_twice():
    run(3)
    run(3)
    assert run()[1] == 2


def test_the_users_own_code_resumes_only_when_asked_and_a_restart_by_mistake_loses_nothing():
    run(5)
    assert "pass `resume`" in run(0, resume=False)[2]
    assert "resuming with 5" in run(1)[2]
    assert run(resume=False)[1] == 8


@pytest.mark.parametrize(
    ("method", "resumes"),
    [
        (lambda: "ridge", True),
        (lambda: "sklearn.linear_model:Ridge", True),
        (lambda: "resumed:fit", False),
        (lambda: lambda train, target, seed: 0 * target.weights, False),
    ],
    ids=["built in", "installed", "a module", "a closure"],
)
def test_only_installed_methods_resume_unasked(method, resumes):
    def progress(label, done, total):
        if done == 3 and not notices:
            notices.append("stopped")
            raise Stopped

    notices = []
    for _ in range(2):
        with suppress(Stopped), ds.Runner.open(1, progress, checkpoints="kept", notify=notices.append) as runner:
            ds.inject(ds.FlatWorld(size=16), method(), mocks=4, runner=runner)
    assert ("resuming with 2" in notices[1]) == resumes != ("Starting over" in notices[1])


def test_a_program_or_a_named_file_is_the_users_own():
    assert not ds.Method("external", {"command": "sh"}).is_installed
    assert not ds.Method("sklearn.linear_model:Ridge", {"solver": "scale.dat"}).is_installed


def test_an_edit_of_the_correctors_module_prevents_resuming_even_when_asked():
    run(5)
    Path("resumed.py").write_text(CORRECTOR + "# edited\n")
    _, ran, notices = run()
    assert ran == 8 and "nothing to resume" in notices


def test_any_other_change_is_caught_by_running_a_sample_again():
    first = run()[0]
    run(5)
    Path("scale.dat").write_text("2")
    outputs, ran, notices = run()
    assert ran == 8 and "no longer gives the result" in notices
    np.testing.assert_array_equal(outputs, 2 * np.array(first))


def test_a_stale_stage_after_a_reused_one_ends_the_run():
    run(12, stages=2)
    edit_store("UPDATE outputs SET output = (SELECT output FROM outputs WHERE rowid = 1) WHERE rowid > 8")
    with pytest.raises(ds.InputError, match="cannot be trusted"):
        run(stages=2)
    assert not stored()


def test_starting_afresh_also_disowns_the_later_stages():
    run(12, stages=2)
    assert "resuming" not in run(4, stages=2, fresh=True)[2]
    assert run(stages=2)[1] == 4 + 8


@pytest.mark.parametrize(
    "change",
    [{"params": {"table": "unused"}}, {"survey": replace(FLAT, values=FLAT.values + 1e-12)}, {"fresh": True}],
    ids=["parameter", "input", "fresh"],
)
def test_other_inputs_or_options_do_not_resume(change):
    run(5)
    assert run(**change)[1] == 8


def test_other_software_does_not_resume(monkeypatch, tmp_path):
    record = tmp_path / "site/library-1.0.dist-info/RECORD"
    record.parent.mkdir(parents=True)
    record.write_text("one build")
    sys.path.append(str(tmp_path / "site"))
    run(5)
    record.write_text("another build")
    assert "resuming" not in run(5)[2]
    assert "resuming" in run(1)[2]
    monkeypatch.setattr(software, "_own", lambda: "edited")
    assert "resuming" not in run(5)[2]


def test_a_damaged_output_costs_only_its_own_task():
    whole = run()[0]
    run(5)
    edit_store("UPDATE outputs SET output = ? WHERE rowid = 2", b"spoiled")
    outputs, ran, _ = run()
    assert ran == 4
    np.testing.assert_array_equal(outputs, whole)


def test_a_damaged_store_costs_only_the_checkpoints():
    run(5)
    (stored()[0] / "outputs.sqlite").write_bytes(b"spoiled" * 1000)
    _, ran, notices = run()
    assert ran == 8 and "damaged" in notices


@pytest.mark.parametrize("how", ["writable", "owner", "link"])
def test_a_checkpoint_that_another_user_could_have_written_is_never_unpickled(how, monkeypatch):
    run(5)
    path = stored()[0]
    if how == "writable":
        path.chmod(0o720)
    elif how == "owner":
        monkeypatch.setattr(os, "getuid", lambda: path.stat().st_uid + 1)
    else:
        path.symlink_to(path.rename("elsewhere").absolute())
    monkeypatch.setattr(pickle, "loads", lambda _: pytest.fail("It was unpickled"))
    _, ran, notices = run()
    assert ran == 8 and "cannot be resumed" in notices


def test_a_checkpoint_in_use_is_left_alone(monkeypatch):
    monkeypatch.setattr(result_store, "LOCK_SECONDS", 0)
    run(5)
    held = result_store.ResultStore(stored()[0])
    _, ran, notices = run()
    held.database.close()
    assert ran == 8 and "another run" in notices and run()[1] == 3


def test_an_unusable_folder_costs_only_the_checkpoints():
    Path("kept").write_text("a file")
    _, ran, notices = run()
    assert ran == 8 and "cannot be resumed" in notices


def test_only_checkpoints_abandoned_long_ago_are_swept_up():
    Path("kept").mkdir()
    old, recent, other = (Path("kept", name) for name in (f"a{checkpoints.SUFFIX}", f"b{checkpoints.SUFFIX}", "notes"))
    for path in (old, recent, other):
        path.mkdir()
        (path / "outputs.sqlite").touch()
    for path in (old, other):
        os.utime(path / "outputs.sqlite", (0, 0))
    run()
    assert set(stored()) == {recent, other}


def test_a_fingerprint_sees_closures_and_ignores_caches():
    def scaled_by(factor):
        return lambda values: factor * values

    assert Fingerprint(scaled_by(1)).digest == Fingerprint(scaled_by(1)).digest != Fingerprint(scaled_by(2)).digest
    footprint = replace(FLAT.footprint, coverage=FLAT.weights.copy())
    before = Fingerprint(footprint).digest
    assert footprint.span.rank
    footprint.weights.flags.writeable = False
    assert Fingerprint(footprint).digest == before
