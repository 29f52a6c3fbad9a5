"""The starters, as a user gets them: from an installed wheel."""

import os
import subprocess
import sys

import pytest
from support import ROOT


def install(source, target):
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)


def test_a_new_corrector_installs_passes_its_tests_and_is_graded(process, tmp_path):
    install(ROOT, tmp_path / "wheel")
    assert (tmp_path / "wheel/darksignal_cli/templates/corrector/pyproject.toml").is_file()
    assert process("new", "corrector", "Sky-Fit", env=os.environ | {"PYTHONPATH": str(tmp_path / "wheel")}).status == 0
    install(tmp_path / "Sky-Fit", tmp_path / "site")
    ran = process(
        "controls",
        "--method",
        "Sky-Fit",
        "--jobs",
        1,
        "--json",
        "-",
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
    )
    assert (ran.status, ran.json["verdict"], ran.json["method"]) == (0, "PASS", "Sky-Fit")
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path / "Sky-Fit", check=True)


@pytest.mark.parametrize("name", ["2fast", "linear", "json", "numpy", "a.b", "class"])
def test_a_name_that_would_not_work_is_refused(cli, tmp_path, name):
    assert cli("new", "corrector", name).status == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("starter", "path"),
    [
        ("corrector", "my-corrector"),
        ("config", "audit.toml"),
        ("github", ".github/workflows/darksignal.yml"),
        ("gitlab", ".gitlab-ci.yml"),
    ],
)
def test_a_starter_goes_to_its_usual_place_and_never_over_a_file(cli, tmp_path, starter, path):
    assert (cli("new", starter).status, (tmp_path / path).exists()) == (0, True)
    assert "already exists" in cli("new", starter).err
