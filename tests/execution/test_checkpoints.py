"""A stopped run resumes, and never from a result that could be stale."""

import os
import pickle
import sys
import time
from dataclasses import replace
from pathlib import Path

import fitsio
import numpy as np
import pytest
from support import ROOT

import darksignal_cli as ds
from darksignal_cli.execution import checkpoints, files, journal, tracing
from darksignal_cli.execution.fingerprint import Fingerprint
from darksignal_cli.methods.registry import find_corrector

ITEMS = range(8)
FLAT = ds.FlatWorld(size=16).draw(0, 0).survey
CORRECTOR = """
import os
import fitsio
import resumed_helper

AT_IMPORT = open("at_" + "import.dat").read()

def fit(train, target, *, seed, scale=1.0, table=""):
    import resumed_late
    fitsio.read("compiled.fits")
    open("in_" + "task.dat").read()
    with open("calls.txt", "a") as calls:
        calls.write("x")
    return scale * float(os.environ.get("HIDDEN_SETTING", 1)) * (seed + 1) * target.templates[:, 0]
"""


class Stopped(Exception):
    pass


def predict(shared, seed):
    method, survey = shared
    return method.predict(survey, survey.footprint, seed)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # This module names every file below, and must not be how they are found.
    installed = (*files._installed_folders(), str(ROOT / "tests"))
    monkeypatch.setattr(files, "_installed_folders", lambda: installed)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(tracing, "LOADED", tracing.LOADED)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("resumed.py").write_text(CORRECTOR)
    for name in ("resumed_helper.py", "resumed_late.py", "at_import.dat", "in_task.dat"):
        Path(name).write_text("A = 1\n")
    fitsio.write("compiled.fits", np.ones(3))
    yield
    forget_corrector()


def forget_corrector():
    find_corrector.cache_clear()
    for name in ("resumed", "resumed_helper", "resumed_late"):
        sys.modules.pop(name, None)


def run(stop_after=None, *, method="resumed:fit", params=None, survey=FLAT, stages=1, during=None, **options):
    """As a new process would: the outputs, the tasks that ran, and the notices."""
    forget_corrector()
    tracing.LOADED = time.time()
    ran, notices, outputs = [], [], []

    def progress(label, done, total):
        if done and len(ran) == stop_after:
            raise Stopped
        ran.extend([label] * bool(done))
        if during and len(ran) == 2:
            during()

    try:
        with ds.Runner.open(1, progress, checkpoints="kept", notify=notices.append, **options) as runner:
            pool = runner.share((ds.Method(method, params or {}), survey), method)
            for stage in range(stages):
                outputs += pool.map(predict, [item + 100 * stage for item in ITEMS], "Fits")
    except Stopped:
        pass
    return outputs, ran.count("Fits"), " ".join(notices)


def stored():
    return list(Path("kept").iterdir())


def test_a_stopped_run_resumes_with_the_same_numbers_and_then_keeps_nothing():
    whole, ran, _ = run()
    assert ran == 8 and not stored()
    run(5)
    assert [path.stat().st_mode & 0o777 for path in (Path("kept"), *stored())] == [0o700, 0o600]
    resumed, ran, notices = run()
    assert ran == 3 and "resuming with 5" in notices and not stored()
    np.testing.assert_array_equal(resumed, whole)


def test_a_run_can_be_stopped_twice():
    run(3)
    run(3)
    assert run()[1] == 3


@pytest.mark.parametrize(
    "name", ["resumed.py", "resumed_helper.py", "resumed_late.py", "at_import.dat", "in_task.dat", "compiled.fits"]
)
def test_an_edit_that_no_sample_would_show_still_prevents_resuming(name):
    run(5)
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[:-1] + b" " if name.endswith("fits") else content + b"# edited\n")
    _, ran, notices = run()
    assert ran == 8 and f"{name} has changed" in notices


def test_a_file_written_again_with_the_same_content_is_no_edit():
    run(5)
    Path("resumed.py").write_text(CORRECTOR)
    assert run()[1] == 3


def test_an_edit_during_the_run_counts_even_if_it_is_undone():
    notices = run(5, during=lambda: Path("in_task.dat").write_text("A = 1\n"))[2]
    assert "in_task.dat changed after DarkSignal started" in notices and not stored()


def test_a_change_that_no_file_shows_is_caught_by_running_a_sample_again(monkeypatch):
    first = run()[0]
    run(5)
    monkeypatch.setenv("HIDDEN_SETTING", "2")
    outputs, ran, notices = run()
    assert ran == 8 and "no longer gives the result" in notices
    np.testing.assert_array_equal(outputs, 2 * np.array(first))


def test_a_stale_stage_after_a_reused_one_ends_the_run():
    run(12, stages=2)
    second = min(stored(), key=lambda path: path.stat().st_size)
    opened = journal.Journal(second)
    records, _ = opened.read()
    opened.clear()
    for lineage, number, output, digests in records:
        opened.append((lineage, number, output + 1, digests))
    opened.close()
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
    monkeypatch.setattr(files, "code_digest", lambda: "edited")
    assert "resuming" not in run(5)[2]


@pytest.mark.parametrize("named", ["model", "model/weights.bin"])
def test_a_file_or_folder_named_in_a_parameter_counts(named):
    Path("model").mkdir()
    Path("model/weights.bin").write_text("old")
    run(5, params={"table": named})
    Path("model/weights.bin").write_text("new")
    assert "weights.bin has changed" in run(params={"table": named})[2]


def test_grading_an_export_from_inside_it_notices_a_result_that_was_redone(monkeypatch):
    ds.export_mocks(ds.FlatWorld(size=16), "export", mocks=1)
    monkeypatch.chdir("export")
    *done, last = sorted(Path("tasks").iterdir())

    def answer(task, value):
        fitsio.write(task / "result.fits", {"PREDICTION": np.full(len(FLAT), value)}, clobber=True)

    def grade():
        tracing.LOADED = time.time()
        with ds.Runner.open(1, checkpoints="../kept", notify=notices.append) as runner:
            ds.grade_export(".", runner=runner)

    notices = []
    for task in done:
        answer(task, 0.0)
    with pytest.raises(ds.InputError, match="no result file"):
        grade()
    answer(done[0], 0.5)
    answer(last, 0.0)
    grade()
    assert notices == [f"Not resuming the unfinished run: {done[0].absolute()}/result.fits has changed."]


@pytest.mark.parametrize("edited", [None, "tool/start.sh", "tool/steps.sh", "tool/settings.ini"])
def test_an_external_program_counts_with_the_files_that_it_names(edited):
    Path("tool").mkdir()
    Path("answer.csv").write_text("PREDICTION\n" + "0\n" * len(FLAT))
    Path("tool/start.sh").write_text('. "$(dirname "$0")/steps.sh"\n')
    Path("tool/steps.sh").write_text('cat tool/settings.ini; cp answer.csv "$1/result.csv"\n')
    Path("tool/settings.ini").write_text("depth = 1\n")
    options = {"method": "external", "params": {"command": "sh tool/start.sh", "format": "csv"}}
    run(5, **options)
    if edited:
        Path(edited).write_text(Path(edited).read_text() + "# edited\n")
    assert run(**options)[1] == (8 if edited else 3)


@pytest.mark.parametrize(
    ("damage", "left"),
    [
        (lambda content: content[:-9], 4),
        (lambda content: content[:-9] + b"123456789", 4),
        (lambda content: content.replace(b"checkpoint 1", b"checkpoint 2"), 8),
        (lambda content: bytes(len(content)), 8),
    ],
    ids=["cut short", "altered", "another format", "zeroed"],
)
def test_a_damaged_checkpoint_costs_only_its_damaged_part(damage, left):
    whole = run()[0]
    run(5)
    stored()[0].write_bytes(damage(stored()[0].read_bytes()))
    outputs, ran, notices = run()
    assert ran == left and "damaged" in notices
    np.testing.assert_array_equal(outputs, whole)


@pytest.mark.parametrize("how", ["writable", "owner", "link"])
def test_a_checkpoint_that_another_user_could_have_written_is_never_unpickled(how, monkeypatch):
    run(5)
    path = stored()[0]
    if how == "writable":
        path.chmod(0o620)
    elif how == "owner":
        monkeypatch.setattr(os, "getuid", lambda: path.stat().st_uid + 1)
    else:
        path.symlink_to(path.rename("elsewhere").absolute())
    monkeypatch.setattr(pickle, "loads", lambda _: pytest.fail("It was unpickled"))
    _, ran, notices = run()
    assert ran == 8 and "cannot be resumed" in notices


def test_a_checkpoint_in_use_is_left_alone(monkeypatch):
    monkeypatch.setattr(journal, "LOCK_SECONDS", 0)
    run(5)
    held = journal.Journal(stored()[0])
    _, ran, notices = run()
    held.close()
    assert ran == 8 and "Another run" in notices and run()[1] == 3


def test_an_unusable_folder_costs_only_the_checkpoints():
    Path("kept").write_text("a file")
    _, ran, notices = run()
    assert ran == 8 and "cannot be resumed" in notices


def test_only_checkpoints_abandoned_long_ago_are_swept_up():
    Path("kept").mkdir()
    old, recent, other = (Path("kept", name) for name in (f"a{checkpoints.SUFFIX}", f"b{checkpoints.SUFFIX}", "notes"))
    for path in (old, recent, other):
        path.write_text("x")
    for path in (old, other):
        os.utime(path, (0, 0))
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
