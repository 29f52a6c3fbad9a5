import json
import shutil

import pytest
from support import write_healpix

from darksignal_cli.cli.config import Config

CONFIG = """
[inputs]
data = "maps/counts.fits"
templates = ["maps/temp*.fits"]
exclude_templates = ["DEPTH"]
file_frame = { "maps/counts.fits" = "galactic" }
depth_magnitudes = false

[method]
name = "shrunk:fit"
params = { share = 0.5, label = "a; b" }
clip = [0.5, 2]

[mocks]
max = 2
seed = 3
jobs = 1

[gates]
lmin = 4
max_transfer_deficit = 0.2

[outputs]
json = "out.json"
"""
METHOD = """
def fit(train, target, *, seed, share: float, label: str):
    assert label == "a; b"
    return share * train.footprint.span.predict(train.values, target.templates)
"""


@pytest.fixture
def project(small, tmp_path):
    shutil.copytree(small.counts_path.parent, tmp_path / "project/maps")
    (tmp_path / "project/shrunk.py").write_text(METHOD)
    (tmp_path / "project/audit.toml").write_text("\ufeff" + CONFIG)
    return tmp_path / "project"


def test_a_config_is_its_command_line_run_from_its_own_folder(cli, small, project, monkeypatch):
    ran = cli("run", "project/audit.toml")
    assert ran.status == 3, ran.err
    monkeypatch.chdir(project)
    (project / "gates.toml").write_text("max_transfer_deficit = 0.2")
    words = "--exclude-templates DEPTH --method shrunk:fit --param share=0.5 --clip 0.5,2 --mocks 2 --seed 3 --jobs 1"
    words += " --lmin 4 --gates gates.toml --json -"
    direct = cli("controls", *small.arguments, *words.split(), "--param", "label=a; b").json
    assert json.loads((project / "out.json").read_text())["gates"] == direct["gates"]
    assert 0.2 in {gate["limit"] for gate in direct["gates"]}


def test_with_weights_it_is_an_audit(cli, small, project):
    write_healpix(project / "w.fits", {"T": small.selection})
    (project / "audit.toml").write_text(
        "[inputs]\nweights = 'w.fits'\nkind = 'selection'\ntemplates = 'maps/templates.fits'"
    )
    assert cli("run", "project/audit.toml", "--json", "-").json["tier"] == 1


@pytest.mark.parametrize(
    ("old", "new", "phrases"),
    [
        ("exclude_templates", "exlude_templates", ["'exlude_templates'", "'exclude_templates' under [inputs]"]),
        ("max_transfer_deficit", "max_transfer_defecit", ["'max_transfer_defecit'", "'max_transfer_deficit'"]),
        ("lmin = 4", "seed = 4", ["'seed' under [gates]", "'seed' under [mocks]"]),
        ("max = 2", "mocks = 2", ["'max' under [mocks]"]),
        ("[outputs]", "[output]", ["[output]", "[outputs]"]),
        ("[inputs]", "", ["'data' is outside any section"]),
        ("max = 2", "max = 'many'", ["mocks.max", "integer"]),
        ("max = 2", "max = [2, 3]", ["mocks.max takes one value"]),
        ("lmin = 4", "debiased = 'no'", ["true or false"]),
        ("[inputs]", "format = 2\n[inputs]", ["format = 2"]),
        ("[inputs]", "[inputs]\nkind = 'weight'", ["inputs.weights"]),
        ("seed = 3", "seed = -1", ["mocks.seed", "greater than or equal to 0"]),
        ("[inputs]", "[inputs]\nordering = 'spiral'", ["inputs.ordering", "'ring' or 'nested'"]),
        ("out.json", "audit.toml", ["also an input"]),
    ],
)
def test_a_mistake_is_named(cli, project, old, new, phrases):
    (project / "audit.toml").write_text(CONFIG.replace(old, new))
    ran = cli("run", "project/audit.toml")
    assert ran.status == 2
    assert all(phrase in ran.err for phrase in ("audit.toml", *phrases)), ran.err


def test_the_scheduler_option_overrides_the_file(cli, project):
    (project / "audit.toml").write_text(CONFIG.replace("jobs = 1", "scheduler = 'from the file'"))
    assert "not 'from the file'" in cli("run", "project/audit.toml").err
    assert "not 'from the option'" in cli("run", "project/audit.toml", "--scheduler", "from the option").err


def test_an_impact_section_runs_impact_and_refuses_keys_that_it_does_not_take(cli, small, project):
    text = "[inputs]\ndata = 'maps/counts.fits'\ntemplates = 'maps/templates.fits'\n[method]\nname = 'linear'\n"
    text += "[mocks]\nmax = 8\njobs = 1\n[impact]\nparameter = ['amplitude']\nmax_bias = 0.3\n"
    (project / "audit.toml").write_text(text)
    words = "--method linear --mocks 8 --jobs 1 --parameter amplitude --max-bias 0.3 --json -"
    direct, ran = cli("impact", *small.arguments, *words.split()), cli("run", "project/audit.toml", "--json", "-")
    assert (ran.json["parameters"], ran.json["gates"]) == (direct.json["parameters"], direct.json["gates"])
    (project / "audit.toml").write_text(text + "[gates]\nmin_removal = 0.5")
    assert "gates.min_removal would change nothing, as this file runs impact" in cli("run", "project/audit.toml").err


def test_the_tracer_is_a_key_under_inputs(project):
    (project / "audit.toml").write_text("[inputs]\nweights = 'w.fits'\ntracer = 'kappa.fits'")
    assert str(Config.read(project / "audit.toml").options["tracer"]) == "kappa.fits"
