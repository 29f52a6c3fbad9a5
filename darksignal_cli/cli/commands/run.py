"""`darksignal run`."""

import contextlib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from darksignal_cli.cli.progress import notify
from darksignal_cli.cli.session import Checkpoints, Fresh, Jobs, Json, Resume, Verbose


def run(
    *,
    config: Annotated[Path, Argument(help="A file such as `darksignal new config` writes.")] = Path("audit.toml"),
    jobs: Jobs = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run the fits on this dask scheduler.")] = None,
    checkpoints: Checkpoints = None,
    fresh: Fresh = False,
    resume: Resume = False,
    json_path: Json = None,
    verbose: Verbose = False,
) -> None:
    """Run the audit, the controls or the impact that a config file describes."""
    from darksignal_cli.cli.config import Config
    from darksignal_cli.io.write.atomic import check_outputs

    settings, file = Config.read(config), config.absolute()
    overrides = {
        "jobs": jobs,
        "scheduler": scheduler,
        "checkpoints": checkpoints if checkpoints in (None, "none") else str(Path(checkpoints).absolute()),
        "json_path": json_path if json_path in (None, "-") else str(Path(json_path).absolute()),
        "fresh": fresh,
        "resume": resume,
        "verbose": verbose,
    }
    options = settings.options
    # Either of these on the command line replaces both in the file.
    if jobs or scheduler is not None:
        options |= {"jobs": None, "scheduler": None}
    elif options["jobs"] and options["scheduler"] is not None:
        notify(f"{config}: the scheduler's workers run the fits, so mocks.jobs is not used.")
        options["jobs"] = None

    options |= {name: value for name, value in overrides.items() if value is not None}
    # From its own folder, every path in the file is relative to it: the method's module and program too.
    with contextlib.chdir(file.parent):
        outputs = (options.get(name) for name in ("json_path", "report", "junit", "out_selection"))
        check_outputs([Path(path) for path in outputs if path and path != "-"], [file])
        settings.command(**options)
