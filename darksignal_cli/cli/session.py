"""One run of a command: its progress bars, its outputs and its exit status."""

import io
import json
import logging
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NoReturn, TextIO

from typer import Option

import darksignal_cli as ds
from darksignal_cli.cli.flags import with_flags
from darksignal_cli.cli.groups import flag
from darksignal_cli.cli.invocation import current
from darksignal_cli.cli.progress import Display, notify
from darksignal_cli.errors import InputError

if TYPE_CHECKING:
    from darksignal_cli.reports.document import Document

STATUS = {None: 0, "PASS": 0, "FAIL": 1, "INCONCLUSIVE": 3}
REPORTS = "Reports"
Json = Annotated[
    str | None,
    Option(
        "--json", metavar="FILE", help="Write JSON. '-' prints it alone on standard output.", rich_help_panel=REPORTS
    ),
]
Report = Annotated[
    Path | None, Option(metavar="FILE", help="Write a self-contained HTML report.", rich_help_panel=REPORTS)
]
Blind = Annotated[bool, Option("--blind", help="Show no clustering measured from the data.", rich_help_panel=REPORTS)]
Verbose = Annotated[
    bool, Option("--verbose", help="Print the full report, not its first screen.", rich_help_panel=REPORTS)
]
Jobs = Annotated[
    int | None, Option(metavar="N", min=1, help="Use at most this many worker processes. Default: every core.")
]
Checkpoints = Annotated[
    str | None,
    Option(
        metavar="DIR|none",
        envvar="DARKSIGNAL_CHECKPOINTS",
        help="Keep an unfinished run here, to be resumed. Default: ~/.cache/darksignal.",
    ),
]
Fresh = Annotated[bool, Option("--fresh", help="Start again, and reuse no stored result.")]
Resume = Annotated[
    bool, Option("--resume", help="Reuse the stored results of your own code: you vouch that it has not changed.")
]


class Finished(BaseException):
    """Carries a command's status past the libraries, which use 1 for their own failures."""

    def __init__(self, status: int) -> None:
        self.status = status


@dataclass(frozen=True)
class RunOptions:
    HEADING: ClassVar[str] = "Running"

    seed: Annotated[int, Option(metavar="N", min=0, max=2**31 - 1, help="The same seed gives the same numbers.")] = 0
    jobs: Jobs = None
    json_path: Json = None
    scheduler: Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            envvar="DARKSIGNAL_SCHEDULER",
            help="Run the fits on this dask scheduler's workers, in place of --jobs.",
        ),
    ] = None
    checkpoints: Checkpoints = None
    fresh: Fresh = False
    resume: Resume = False
    verbose: Verbose = False

    def typed(self, *names: str) -> list[str]:
        """The flags of those options that ask for something, and that no environment variable supplied."""
        idle = None, False, "none"
        return [flag(n) for n in names if getattr(self, n) not in (*idle, os.environ.get(f"DARKSIGNAL_{n.upper()}"))]

    @property
    def checkpoint_folder(self) -> str | None:
        if self.checkpoints is None:
            return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "darksignal")
        if self.checkpoints == "none":
            return None
        try:
            os.makedirs(self.checkpoints, 0o700, exist_ok=True)
        except OSError as error:
            raise InputError(f"Checkpoints cannot be kept in {self.checkpoints!r}: {error.strerror}.") from None
        return self.checkpoints


@dataclass(frozen=True)
class VerdictOptions:
    HEADING: ClassVar[str] = REPORTS

    report: Report = None
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write the verdict and gates as JUnit XML.")] = None
    allow_inconclusive: Annotated[bool, Option("--allow-inconclusive", help="Exit 0, and not 3, on INCONCLUSIVE.")] = (
        False
    )


@dataclass
class Session:
    """`outputs` are the command's own; every input is protected from them before any fit runs."""

    options: RunOptions
    outputs: list[Path]
    stdout: TextIO
    reporting: VerdictOptions
    resources: ExitStack
    display: Display = field(default_factory=Display)
    inputs: "ds.Inputs | None" = None

    def protect(self, inputs: "ds.Inputs | None", *others: Path | str | None) -> None:
        from darksignal_cli.io.write.atomic import check_outputs

        self.inputs = inputs
        read = [file.path for file in inputs.files] if inputs else []
        modules = [
            Path(path)
            for module in list(sys.modules.values())
            if (path := getattr(module, "__dict__", {}).get("__file__"))
        ]
        own_code = [path for path in modules if path.name in {output.name for output in self.outputs}]
        settings = (invocation.options.get("param") if (invocation := current.get()) else None) or ()
        words = [word for each in settings for word in (each.partition("=")[2], *each.partition("=")[2].split())]
        own_code += [Path(word) for word in words if os.path.isfile(word)]
        check_outputs(self.outputs, [*read, *own_code, *(Path(path) for path in others if path)])

    @cached_property
    def runner(self) -> "ds.Runner":
        from darksignal_cli.core.memory import check_memory, keep_freed_memory

        options, display = self.options, self.display
        if options.scheduler is not None and not os.environ.get("DARKSIGNAL_DEBUG"):
            # dask logs a traceback for each failure that the runner goes on to explain.
            logging.disable(logging.ERROR)
            self.resources.callback(logging.disable, logging.NOTSET)
        if footprint := self.inputs and self.inputs.footprint:
            nside = getattr(footprint.geometry, "nside", None)
            check_memory("drawing mocks of", len(footprint), len(footprint.template_names), nside)
        if options.resume and options.checkpoint_folder is None:
            raise InputError("--resume would change nothing with --checkpoints none.")
        # A scheduler named by the environment may stand in for the jobs of a script that knows nothing of it.
        replaced = options.scheduler is not None and not options.typed("scheduler")
        opening = ds.Runner.open(
            None if replaced else options.jobs,
            display.report,
            scheduler=options.scheduler,
            checkpoints=options.checkpoint_folder,
            fresh=options.fresh,
            resume=options.resume,
            notify=lambda message: notify(with_flags(message)),
        )
        runner = self.resources.enter_context(opening)
        display.tasks_at_once = lambda: runner.workers.at_once if runner.workers else 1
        # With workers, this process would sit on the memory of its few fits for the whole run.
        if runner.processes == 1:
            keep_freed_memory()
        return runner

    def finish(self, content: Mapping[str, Any], document: "Document", status: int | None = None) -> NoReturn:
        from rich.console import Console

        from darksignal_cli.cli.advice import with_commands
        from darksignal_cli.io.write.atomic import write_text
        from darksignal_cli.reports.terminal import show

        self.display.close()
        content, document = map(with_flags, with_commands(content, document, self.outputs))
        self._write_reports(content, document)
        if document.verdict == "INCONCLUSIVE" and self.reporting.allow_inconclusive:
            status = 0
        text = json.dumps(content, indent=2, allow_nan=False) + "\n"
        if self.options.json_path != "-":
            if self.options.json_path:
                write_text(Path(self.options.json_path), text)
            page, on_terminal = io.StringIO(), self.stdout.isatty()
            console = Console(file=page, force_terminal=on_terminal or None, width=None if on_terminal else 120)
            if show(document, console, self.options.verbose):
                console.print("\nAdd --verbose for the full report.", style="dim", highlight=False)
            text = page.getvalue()
        self._print(text)
        # Only now, with every output written, are the checkpoints of no more use.
        self.resources.close()
        raise Finished(STATUS[document.verdict] if status is None else status)

    def _print(self, text: str) -> None:
        try:
            self.stdout.write(text)
            self.stdout.flush()
        except OSError as error:
            # What is left in the buffer would fail again as the stream closes.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stdout.fileno())
            # A reader such as `head` has all that it wants, and the exit status still carries the verdict.
            if not isinstance(error, BrokenPipeError):
                raise InputError(f"Standard output cannot be written: {error.strerror}.") from None

    def _write_reports(self, content: Mapping[str, Any], document: "Document") -> None:
        from darksignal_cli.io.write.atomic import write_text

        if self.reporting.report:
            from darksignal_cli.reports.html import render_html

            write_text(self.reporting.report, render_html(document, content))
        if self.reporting.junit:
            from darksignal_cli.reports.junit import render_junit

            write_text(self.reporting.junit, render_junit(content, self.reporting.allow_inconclusive))


@contextmanager
def session(
    options: RunOptions,
    outputs: Iterable[Path | None] = (),
    reporting: VerdictOptions | Path | None = None,
    *,
    in_one_process: bool = False,
) -> Iterator[Session]:
    """`reporting` is a graded command's options, or any other's report.

    A command that works `in_one_process` has nothing to send to a cluster, to store or to resume.
    """
    if in_one_process and (idle := options.typed("scheduler", "checkpoints", "resume")):
        raise InputError(f"{idle[0]} would change nothing: this command does its work in one process, at one go.")
    if options.verbose and options.json_path == "-":
        raise InputError("--verbose would change nothing with --json -, which prints no report.")
    reporting = reporting if isinstance(reporting, VerdictOptions) else VerdictOptions(reporting)
    json_file = Path(options.json_path) if options.json_path not in (None, "-") else None
    with _own_stdout() as stdout, ExitStack() as resources:
        running = Session(
            options,
            [path for path in (*outputs, json_file, reporting.report, reporting.junit) if path],
            stdout,
            reporting,
            resources,
        )
        try:
            yield running
        finally:
            running.display.close()


@contextmanager
def _own_stdout() -> Iterator[TextIO]:
    """Standard output for the result alone. Whatever a corrector or worker prints goes to standard error."""
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace") as result:
        os.dup2(2, 1)
        try:
            with redirect_stdout(sys.stderr):
                yield result
        finally:
            os.dup2(result.fileno(), 1)
