"""What survey pipelines script against."""

import io
import json
import pkgutil
import re
import subprocess
import sys

import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from rich.console import Console

import darksignal_cli as ds
from darksignal_cli.cli import commands
from darksignal_cli.cli.help import JOBS
from darksignal_cli.reports.document import Document, Notes
from darksignal_cli.reports.terminal import show

COMMANDS = {
    "simulate": ["--out", "out.fits"],
    "correct": ["--out", "out.fits"],
    "decompose": ["--mocks", 2],
    "inject": ["--mocks", 2],
    "controls": ["--mocks", 8, "--method", "linear"],
    "crossfit": ["--mocks", 2, "--method", "linear"],
}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("source", ["flat", "maps", "flat file", "sphere file"])
def test_every_command_runs_on_every_source(cli, small, tmp_path, command, source):
    arguments = small.arguments if source == "maps" else ()
    if source.endswith("file"):
        assert cli("simulate", "--out", "world.fits", *(small.arguments if source == "sphere file" else ())).status == 0
        arguments = ("world.fits",)
    # A stored world is decomposed as it is, with no mocks.
    options = () if command == "decompose" and source.endswith("file") else COMMANDS[command]
    ran = cli(command, *arguments, *options, "--jobs", 1, "--json", "out.json")
    assert ran.status == 0, ran.err + ran.out
    content = json.loads((tmp_path / "out.json").read_text())
    assert content["schema_version"] == 1
    assert content["inputs"]["pixels"] == (4096 if "flat" in source else small.observed.sum())
    assert len(content["provenance"]["files"]) == {"flat": 0, "maps": 2}.get(source, 1)
    assert ("simulated flat world" in ran.out) == (source == "flat")
    if command in ("inject", "decompose"):
        for part in ("total", "clean", "degenerate"):
            assert set(content["transfer"][part]) == {"value", "low", "high"}


@pytest.mark.parametrize(
    ("arguments", "status", "verdict"),
    [(["linear"], 0, "PASS"), (["none"], 1, "FAIL"), (["linear", "--mocks", 2], 3, "INCONCLUSIVE")],
)
def test_the_verdict_leads_and_sets_the_exit_status(process, arguments, status, verdict):
    ran = process("controls", "--size", 32, "--jobs", 1, "--method", *arguments)
    assert ran.status == status
    assert ran.out.startswith(f"{verdict}: ")
    assert ran.out.index("Controls") < ran.out.index("Not tested")


def test_bad_usage_exits_2(cli):
    assert cli("controls", "--no-such-option").status == 2


def test_our_own_crash_exits_4(cli, monkeypatch):
    monkeypatch.setattr("darksignal_cli.experiments.inject.log_bands", lambda _: 1 / 0)
    ran = cli("inject")
    assert ran.status == 4
    assert "Traceback" not in ran.err


def test_the_numbers_depend_on_the_seed_and_not_on_the_jobs(process, small):
    def figures(*options):
        ran = process("controls", *small.arguments, "--method", "whitened", "--mocks", 8, "--json", "-", *options)
        return ran.json["controls"]

    assert figures("--jobs", 1) == figures("--jobs", 2) != figures("--jobs", 1, "--seed", 1)


def test_help_loads_no_numerical_library():
    code = "import sys; from darksignal_cli.cli.main import run; run(['--help']); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=False).returncode == 0


def test_linear_weights_open_in_healpy_and_remove_the_trends(cli, shared_data, catwise):
    maps = shared_data / "catwise/counts.fits", "--templates", shared_data / "catwise/templates.fits"
    assert cli("correct", *maps, "--method", "linear", "--out", "w.fits").status == 0
    pixels = catwise.footprint.geometry.pixels
    weights, header = hp.read_map("w.fits", h=True)
    assert np.sum(weights != hp.UNSEEN) == len(pixels)
    assert {"TTYPE2": "WEIGHT", "DSMETHOD": "linear", "COORDSYS": "G"}.items() <= dict(header).items()
    before, after = (
        np.abs(np.corrcoef(counts, catwise.footprint.templates.T)[0, 1:]).max()
        for counts in (catwise.survey.counts, catwise.survey.counts * weights[pixels])
    )
    assert after < 0.005 < 0.1 < before


@pytest.mark.parametrize("sphere", [False, True])
def test_a_stored_world_reads_back_and_a_map_corrected_elsewhere_decomposes_alike(cli, small, sphere):
    cli("simulate", "--out", "world.fits", *(small.arguments if sphere else ()))
    drawn, stored = ds.simulate(small.load() if sphere else None).world, ds.load("world.fits").world
    for part in ("signal", "contamination", "noise"):
        np.testing.assert_allclose(getattr(stored, part), getattr(drawn, part), atol=1e-12)
    cli("correct", "world.fits", "--method", "linear", "--out", "fixed.fits")
    elsewhere = cli("decompose", "world.fits", "--corrected", "fixed.fits", "--json", "-").json
    here = cli("decompose", "world.fits", "--method", "linear", "--json", "-").json
    assert elsewhere["transfer"]["total"] == pytest.approx(here["transfer"]["total"])


def test_a_stored_world_keeps_its_uneven_noise(tmp_path):
    drawn = ds.simulate(ds.FlatWorld(size=32, depth_noise=0.5))
    drawn.write(tmp_path / "world.fits")
    stored = ds.load(tmp_path / "world.fits").footprint
    np.testing.assert_allclose(stored.noise_scale, drawn.world.survey.footprint.noise_scale)


def test_users_names_stay_text(cli, small, tmp_path):
    odd = tmp_path / "[bold]it's é.fits"
    odd.write_bytes(small.counts_path.read_bytes())
    ran = cli("correct", odd, "--templates", small.templates_path, "--out", "w [1].fits", "--verbose")
    assert ran.status == 0, ran.err
    assert odd.name in ran.out
    assert fits.getheader("w [1].fits", 1)["DSIN1"] == "data: [bold]it's \\xe9.fits"


@pytest.mark.parametrize(
    ("redirect", "status"), [(">&-", 3), (">&- 2>&- <&-", 3), ("2>&1 | true", 3), (">/dev/full", 2)]
)
def test_streams_that_cannot_be_written_never_turn_the_status_into_fail(tmp_path, redirect, status):
    command = f"{sys.executable} -m darksignal_cli controls --size 16 --method linear --mocks 2 --jobs 1 --json o.json"
    ran = subprocess.run(["bash", "-o", "pipefail", "-c", f"{command} {redirect}"], cwd=tmp_path, check=False)
    assert ran.returncode == status
    assert json.loads((tmp_path / "o.json").read_text())["verdict"] == "INCONCLUSIVE"


def test_the_help_lists_every_command_under_its_job_with_a_whole_sentence(cli):
    own = {module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)}
    assert own <= {name for names in JOBS.values() for name in names}
    assert "..." not in cli("--help").out.partition("Options:")[2]
    assert re.search(r"Running:\n  --seed.*--resume", cli("controls", "--help").out, re.DOTALL)


def test_detail_and_the_methods_paragraph_wait_for_verbose():
    document = Document("Done.", [Notes("First", ["a"]), Notes("Second", ["b"], detail=True)], methods="We did it.")
    brief, full = Console(record=True, file=io.StringIO()), Console(record=True, file=io.StringIO())
    assert show(document, brief) and not show(document, full, verbose=True)
    assert re.findall("First|Second|We did", brief.export_text()) == ["First"]
    assert re.findall("First|Second|We did", full.export_text()) == ["First", "Second", "We did"]


@pytest.mark.parametrize(
    "command",
    [
        "controls --folds 3",
        "controls --jobs 2 --scheduler tcp://127.0.0.1:1",
        "controls --resume --checkpoints none",
        "controls --verbose --json -",
        "crossfit --crossfit blocks",
        "ensemble --method linear --crossfit blocks",
        "inject --contamination none --amplitude 1",
        "simulate --out o.fits --resume",
        "export --out job --checkpoints kept",
        "study --checkpoints kept",
    ],
)
def test_an_option_that_would_do_nothing_is_refused(cli, command):
    ran = cli(*command.split())
    assert ran.status == 2 and "would change nothing" in ran.err


def test_folds_without_cross_fitting_are_refused_in_python_too():
    with pytest.raises(ds.InputError, match="`folds` would change nothing"):
        ds.inject(None, ds.Method("linear", folds=3))


def test_a_file_that_a_parameter_names_is_no_place_for_an_output(cli, tmp_path):
    (tmp_path / "fit.sh").write_text("precious")
    ran = cli("inject", "--method", "external", "--param", "command=sh fit.sh", "--json", "fit.sh")
    assert ran.status == 2 and "also an input" in ran.err
