"""Copying the files in templates/ to where a user wants them."""

import keyword
import re
import shlex
import sys
from importlib import metadata
from pathlib import Path

from darksignal_cli.errors import InputError
from darksignal_cli.io.write.atomic import new_folder, write_text

# Each single-file starter's source, and its usual place.
FILES = {
    "config": ("audit.toml", "audit.toml"),
    "github": ("ci/github-actions.yml", ".github/workflows/darksignal.yml"),
    "gitlab": ("ci/gitlab-ci.yml", ".gitlab-ci.yml"),
    "regressis": ("adapters/regressis_fit.py", "regressis_fit.py"),
    "sysnet": ("adapters/sysnet_fit.py", "sysnet_fit.py"),
}
# What each adapter needs after its own name.
ADAPTER_ARGUMENTS = {"regressis": [], "sysnet": ["config.yaml"]}
EXAMPLE = "my-corrector"
EXAMPLE_MODULE = "my_corrector"


def write_starter(starter: str, path: Path | None) -> str:
    """Never over an existing file. Returns what to do next."""
    if starter == "corrector":
        return _write_package(path or Path(EXAMPLE))
    source, usual = FILES[starter]
    path = path or Path(usual)
    if path.exists():
        raise InputError(f"{path} already exists. Give the new file another name.")
    if starter in ADAPTER_ARGUMENTS and path.stem == starter:
        raise InputError(f"{path} would hide the {starter} package from itself. Give it another name.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from error
    write_text(path, (_templates() / source).read_text(encoding="utf-8"))
    if starter in ADAPTER_ARGUMENTS:
        program = shlex.quote(f"command={shlex.join(['python', str(path), *ADAPTER_ARGUMENTS[starter]])}")
        return (
            f"Wrote {path}. Give it your analysis's settings, and name the python that has {starter}:\n"
            f"  darksignal controls COUNTS --templates TEMPLATES --method external --param {program}"
        )
    step = f"run: darksignal run {shlex.quote(str(path))}" if starter == "config" else "commit it with your audit.toml."
    return f"Wrote {path}. Edit it, then {step}"


def _templates() -> Path:
    """A wheel carries them inside the package; a checkout has them beside it."""
    package = Path(__file__).parents[1]
    return package / "templates" if (package / "templates").is_dir() else package.parent / "templates"


def _write_package(folder: Path) -> str:
    name, module = folder.name, folder.name.replace("-", "_").lower()
    if not re.fullmatch(r"[A-Za-z]([\w-]*[A-Za-z0-9])?", name, re.ASCII) or keyword.iskeyword(module):
        raise InputError(f"{name!r} cannot name a package. Use letters, digits, - and _, starting with a letter.")
    methods = metadata.entry_points(group="darksignal.correctors").names
    if name in methods or module in sys.stdlib_module_names or module in metadata.packages_distributions():
        raise InputError(f"{name!r} is already the name of a method or a Python module. Choose another.")

    def renamed(text: str) -> str:
        return re.sub(f"{EXAMPLE}|{EXAMPLE_MODULE}", lambda match: name if match[0] == EXAMPLE else module, text)

    source = _templates() / "corrector"
    with new_folder(folder) as root:
        for file in (each for each in source.rglob("*") if each.suffix in (".py", ".toml", ".md")):
            copy = root / renamed(str(file.relative_to(source)))
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(renamed(file.read_text(encoding="utf-8")), encoding="utf-8")
    quoted = shlex.quote(str(folder.absolute()))
    return f"Wrote {folder}. Next:\n  pip install -e {quoted}\n  pytest {quoted}\n  darksignal controls --method {name}"
