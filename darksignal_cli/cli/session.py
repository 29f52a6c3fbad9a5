"""One run of a command: its progress bars, its outputs and its exit status."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TextIO

from typer import Option

import darksignal_cli as ds

if TYPE_CHECKING:
    from darksignal_cli.experiments.runner import Progress
    from darksignal_cli.reports.document import Document

STATUS = {None: 0, "PASS": 0, "FAIL": 1, "INCONCLUSIVE": 3}
Json = Annotated[
    str | None, Option("--json", metavar="FILE", help="Write JSON. '-' prints it alone on standard output.")
]


Report = Annotated[Path | None, Option(metavar="FILE", help="Write a self-contained HTML report.")]
Blind = Annotated[bool, Option("--blind", help="Show no clustering measured from the data.")]


class Finished(BaseException):
    """Carries a command's status past the libraries, which use 1 for their own failures."""

    def __init__(self, status: int) -> None:
        self.status = status


@dataclass(frozen=True)
class RunOptions:
    seed: Annotated[int, Option(metavar="N", min=0, max=2**31 - 1, help="The same seed gives the same numbers.")] = 0
    jobs: Annotated[int | None, Option(metavar="N", min=1, help="Worker processes. Default: every core.")] = None
    json_path: Json = None


@dataclass(frozen=True)
class VerdictOptions:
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
    bars: Any = field(default=None, init=False)

    def protect(self, inputs: "ds.Inputs | None", *others: Path | str | None) -> None:
        from darksignal_cli.io.output import check_outputs

        read = [file.path for file in inputs.files] if inputs else []
        modules = [
            Path(path)
            for module in list(sys.modules.values())
            if (path := getattr(module, "__dict__", {}).get("__file__"))
        ]
        own_code = [path for path in modules if path.name in {output.name for output in self.outputs}]
        check_outputs(self.outputs, [*read, *own_code, *(Path(path) for path in others if path)])

    @property
    def runner(self) -> "ds.Runner":
        return ds.Runner(self.options.jobs, self._progress())

    def finish(self, content: Mapping[str, Any], document: "Document", status: int | None = None) -> NoReturn:
        from rich.console import Console

        from darksignal_cli.io.output import write_text
        from darksignal_cli.reports.terminal import show

        self.close()
        self._write_reports(content, document)
        if document.verdict == "INCONCLUSIVE" and self.reporting.allow_inconclusive:
            status = 0
        text = json.dumps(content, indent=2, allow_nan=False) + "\n"
        if self.options.json_path == "-":
            self.stdout.write(text)
        else:
            if self.options.json_path:
                write_text(Path(self.options.json_path), text)
            show(document, Console(file=self.stdout, width=None if self.stdout.isatty() else 120))
        self.stdout.flush()
        raise Finished(STATUS[document.verdict] if status is None else status)

    def close(self) -> None:
        if self.bars is not None:
            self.bars.stop()

    def _write_reports(self, content: Mapping[str, Any], document: "Document") -> None:
        from darksignal_cli.io.output import write_text

        if self.reporting.report:
            from darksignal_cli.reports.html import render_html

            write_text(self.reporting.report, render_html(document, content))
        if self.reporting.junit:
            from darksignal_cli.reports.junit import render_junit

            write_text(self.reporting.junit, render_junit(content, self.reporting.allow_inconclusive))

    def _progress(self) -> "Progress":
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

        console = Console(stderr=True)
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
        )
        self.bars = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        task = self.bars.add_task("", visible=False)

        def report(label: str, done: int, total: int) -> None:
            if done == 0:
                self.bars.reset(task, total=total, description=label, visible=True)
                self.bars.start()
                if not console.is_terminal:
                    print(f"{label}: {total} tasks", file=sys.stderr)
            self.bars.update(task, completed=done)

        return report


@contextmanager
def session(
    options: RunOptions, outputs: Iterable[Path | None] = (), reporting: VerdictOptions | Path | None = None
) -> Iterator[Session]:
    """`reporting` is a graded command's options, or any other's report."""
    reporting = reporting if isinstance(reporting, VerdictOptions) else VerdictOptions(reporting)
    json_file = Path(options.json_path) if options.json_path not in (None, "-") else None
    with _own_stdout() as stdout:
        running = Session(
            options,
            [path for path in (*outputs, json_file, reporting.report, reporting.junit) if path],
            stdout,
            reporting,
        )
        try:
            yield running
        finally:
            running.close()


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
