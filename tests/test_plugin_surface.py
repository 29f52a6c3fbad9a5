"""Plugins use the public names alone, and the docs list them."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import darksignal_cli
from darksignal_cli import plugin

ROOT = Path(__file__).parent.parent
PUBLIC = {f"{module.__name__}.{name}" for module in (darksignal_cli, plugin) for name in module.__all__}
SOURCES = sorted([*ROOT.glob("plugins/*/darksignal_*/**/*.py"), *ROOT.glob("templates/*/my_*/*.py")])


def imported(source):
    """Importing a whole module counts as private: its attributes lead anywhere."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + each.name for each in node.names if (prefix + each.name).startswith("darksignal_cli"))


def test_plugins_import_only_public_names_and_need_every_one_that_is_kept_for_them():
    used = {name for path in SOURCES for name in imported(path.read_bytes())}
    assert used - PUBLIC == set()
    assert {name for name in PUBLIC - used if ".plugin." in name} == set()


@pytest.mark.parametrize("line", ["import darksignal_cli.io", "def f():\n from darksignal_cli.core import seeds"])
def test_a_private_import_is_noticed(line):
    assert set(imported(line)) - PUBLIC


def test_every_name_loads_and_is_documented():
    table = [line for line in (ROOT / "docs/plugins.md").read_text(encoding="utf-8").splitlines() if line[:1] == "|"]
    assert sorted(re.findall(r"`(\w+)`", "".join(table))) == plugin.__all__
    assert all(getattr(plugin, name) is not None for name in plugin.__all__)
    assert not hasattr(plugin, "Checkpoints")


def test_the_names_for_a_commands_options_load_no_numpy():
    code = "import sys; from darksignal_cli.plugin import RunOptions, given, session; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
