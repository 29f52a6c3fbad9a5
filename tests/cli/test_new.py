import shlex
import sys
import tomllib

import numpy as np
import pytest

import darksignal_cli as ds


def test_a_package_takes_the_name_of_its_folder(cli, tmp_path):
    assert cli("new", "corrector", "Sky-Fit").status == 0
    project = tomllib.loads((tmp_path / "Sky-Fit/pyproject.toml").read_text())["project"]
    assert project["entry-points"]["darksignal.correctors"] == {"Sky-Fit": "sky_fit:fit"}
    assert (tmp_path / "Sky-Fit/sky_fit/__init__.py").is_file()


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
        ("regressis", "regressis_fit.py"),
        ("sysnet", "sysnet_fit.py"),
    ],
)
def test_a_starter_goes_to_its_usual_place_and_never_over_a_file(cli, tmp_path, starter, path):
    assert (cli("new", starter).status, (tmp_path / path).exists()) == (0, True)
    assert "already exists" in cli("new", starter).err


@pytest.mark.parametrize(
    ("package", "options"), [("regressis", "--regressor LINEAR"), ("sysnet", "config.yaml -ne 8 -lr 0.05 -bs 128")]
)
def test_an_adapter_recovers_a_planted_selection_where_its_package_is_installed(cli, small, tmp_path, package, options):
    pytest.importorskip("regressis" if package == "regressis" else "sysnet.lab")
    cli("new", package)
    (tmp_path / "config.yaml").write_text("loss: pnll")
    method = ds.Method("external", {"command": f"{shlex.quote(sys.executable)} {package}_fit.py {options}"})
    result = ds.correct(small.load(), method)
    assert np.corrcoef(1 / result.weights, small.selection[result.pixels])[0, 1] > 0.9
