import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from support import SHARED_DATA, small_survey_files

import darksignal_cli as ds
from darksignal_cli.cli.main import run

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    """Checkpoints stay out of the user's home."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs the command line in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        return Ran(status, *capfd.readouterr())

    return call


@pytest.fixture
def process(tmp_path):
    """Runs the command line as its own process, from an empty folder."""

    def call(*arguments, env=None):
        command = [sys.executable, "-P", "-m", "darksignal_cli", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
        return Ran(done.returncode, done.stdout, done.stderr)

    return call


@pytest.fixture(scope="session")
def shared_data() -> Path:
    if not SHARED_DATA.is_dir():
        pytest.skip(f"The real survey maps are not in {SHARED_DATA}")
    return SHARED_DATA


@pytest.fixture(scope="session")
def catwise(shared_data):
    return ds.load(shared_data / "catwise/counts.fits", shared_data / "catwise/templates.fits")


@pytest.fixture(scope="session")
def lrg(shared_data):
    return ds.load(shared_data / "desi-lrg/counts.fits", shared_data / "desi-lrg/templates.fits")


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A contaminated survey at Nside 32, made with healpy alone: its arrays and its files."""
    return small_survey_files(tmp_path_factory.mktemp("small"))
