"""Running whatever a study's journal does not yet hold."""

from collections.abc import Collection

from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import Runner
from darksignal_cli.paper.study.isolation import attempt_safely, close_sandbox
from darksignal_cli.paper.study.journal import Journal
from darksignal_cli.paper.study.origin import installed_commit
from darksignal_cli.paper.study.plan import StudyPlan

DROPPED = "dropped"


def execute(plan: StudyPlan, journal: Journal, runner: Runner, redo: Collection[str] = ()) -> int:
    """Returns the number of runs made. `redo` names methods whose records are dropped first, or "failed"."""
    labels = {run.variant.label for runs in plan.slices.values() for run in runs}
    for name in set(redo) - labels - {"failed"}:
        raise InputError(f"`redo` takes failed or a method of this study ({', '.join(sorted(labels))}), not {name!r}.")
    stale = {
        run.id
        for runs in plan.slices.values()
        for run in runs
        if run.id in journal.records and (run.variant.label in redo or journal.records[run.id]["status"] in redo)
    }
    # Dropped on disk first, so that a kill cannot leave old results among the new ones.
    for run_id in stale:
        journal.add(run_id, {"status": DROPPED})
    done = {run_id for run_id, record in journal.records.items() if record["status"] != DROPPED}
    pending = [run for run in plan.runs.values() if run.id not in done]
    commit = installed_commit()
    try:
        outcomes = runner.share(None, "a built-in method").stream(attempt_safely, pending, "Running the study")
        for run, outcome in zip(pending, outcomes, strict=True):
            journal.add(run.id, run.configuration | outcome | {"commit": commit})
    finally:
        close_sandbox()
    return len(pending)
