"""Documents for the commands that serve a user's own corrector."""

from collections.abc import Sequence

from darksignal_cli.core.advice import Advice, Command, grade_method
from darksignal_cli.core.results import Verdict
from darksignal_cli.experiments.conformance import Check
from darksignal_cli.experiments.export import TASKS, Export
from darksignal_cli.reports.document import Document, Notes, Table
from darksignal_cli.reports.measurements import input_notes


def conformance_document(name: str, checks: Sequence[Check]) -> Document:
    failed = sum(check.problem is not None for check in checks)
    outcome = f"fails {failed} of {len(checks)} checks of" if failed else "keeps to"
    return Document(
        f"{name} {outcome} the corrector interface.",
        [
            Table("Checks", ["Check", "On", "Result"], [(each.name, each.on, each.problem or "ok") for each in checks]),
            Notes("Not tested", [grade_method("Whether the method passes the gates.", name)]),
        ],
        Verdict.FAIL if failed else Verdict.PASS,
    )


def export_document(result: Export) -> Document:
    steps = [
        f"Run your pipeline on each folder in {result.folder / TASKS}, and have it write result.fits there.",
        f"Keep {result.folder / 'truth'} away from the pipeline.",
        Advice("Then grade the results.", Command("grade", {"folder": result.folder}, alone=True)),
    ]
    if result.first_look_tasks < result.tasks:
        steps.append(f"The first {result.first_look_tasks} tasks are enough to show a clear FAIL.")
    return Document(
        f"Wrote {result.tasks:,} tasks, for {result.mocks} mocks of each control, to {result.folder}.",
        [Notes("Next", steps), input_notes(result, result.sky)],
    )
