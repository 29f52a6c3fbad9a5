"""Documents for the commands that serve a user's own corrector."""

import shlex
from collections.abc import Sequence

from darksignal_cli.core.results import Verdict
from darksignal_cli.experiments.conformance import Check
from darksignal_cli.experiments.export import TASKS, Export
from darksignal_cli.reports.document import Document, Notes, Table
from darksignal_cli.reports.measurements import GRADE_IT, input_notes


def conformance_document(name: str, checks: Sequence[Check]) -> Document:
    failed = sum(check.problem is not None for check in checks)
    outcome = f"fails {failed} of {len(checks)} checks of" if failed else "keeps to"
    return Document(
        f"{name} {outcome} the corrector interface.",
        [
            Table("Checks", ["Check", "On", "Result"], [(each.name, each.on, each.problem or "ok") for each in checks]),
            Notes("Not tested", [GRADE_IT]),
        ],
        Verdict.FAIL if failed else Verdict.PASS,
    )


def export_document(result: Export) -> Document:
    steps = [
        f"Run your pipeline on each folder in {result.folder / TASKS}, and have it write result.fits there.",
        f"Keep {result.folder / 'truth'} away from the pipeline.",
        f"Run: darksignal grade {shlex.quote(str(result.folder))}",
    ]
    if result.first_look_tasks < result.tasks:
        steps.append(f"The first {result.first_look_tasks} tasks are enough to show a clear FAIL.")
    return Document(
        f"Wrote {result.tasks:,} tasks, for {result.mocks} mocks of each control, to {result.folder}.",
        [Notes("Next", steps), input_notes(result, result.sky)],
    )
