"""Running whatever a study's folder does not yet hold. Stored runs are trusted by the rules for checkpoints."""

from collections import defaultdict
from collections.abc import Collection, Generator, Iterable, Mapping
from contextlib import closing
from typing import Any

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.execution.checkpoints import same_result, sample_of
from darksignal_cli.execution.runner import Runner
from darksignal_cli.execution.software import installation_digest
from darksignal_cli.paper.study.measure import attempt, failure
from darksignal_cli.paper.study.origin import installed_commit, is_built_in
from darksignal_cli.paper.study.plan import Run, StudyPlan
from darksignal_cli.paper.study.run_log import RunLog

CRASHED = failure("The corrector ended its process: it crashed or ran out of memory.")


def execute(plan: StudyPlan, log: RunLog, runner: Runner, redo: Collection[str] = ()) -> int:
    """Returns the number of runs made. `redo` names methods whose records are dropped first, or "failed"."""
    methods = {run.variant.label: run.variant.method for runs in plan.slices.values() for run in runs}
    for name in set(redo) - methods.keys() - {"failed"}:
        raise InputError(f"`redo` takes failed or a method of this study ({', '.join(sorted(methods))}), not {name!r}.")
    stored = [run for runs in plan.slices.values() for run in runs if run.id in log.records]
    again = set(methods) if runner.fresh else set(redo)
    own = {run.variant.label for run in stored} - again - {name for name in methods if methods[name].is_installed}
    if own and not runner.resume:
        runner.notify(f"Running {', '.join(sorted(own))} again: its files may have changed. If not, pass `resume`.")
        again |= own
    stamp = {"commit": installed_commit(), "software": installation_digest()}
    built_in = {name for name, method in methods.items() if is_built_in(method)}
    # Only a built-in method under the same software is certain to give its stored results again.
    uncertain = [
        run
        for run in stored
        if run.variant.label not in again and log.records[run.id]["status"] == "ok"
        if run.variant.label not in built_in or log.records[run.id].get("software") != stamp["software"]
    ]
    again |= _changed_methods(uncertain, log, runner, built_in)

    stale = {run.id for run in stored if run.variant.label in again or log.records[run.id]["status"] in redo}
    pending = {key: run for key, run in plan.runs.items() if key in stale or key not in log.records}
    with closing(_outcomes(pending, runner, built_in, "Running the study")) as outcomes:
        for key, outcome in outcomes:
            # All go before the first is replaced, so that a kill cannot leave old results among the new ones.
            while stale:
                log.drop(stale.pop())
            log.add(key, pending[key].configuration | outcome | stamp)
    return len(pending)


def _changed_methods(stored: Iterable[Run], log: RunLog, runner: Runner, built_in: set[str]) -> set[str]:
    """The labels of those that no longer give their stored results, on a sample of each rung, scheme and protocol."""
    kinds: dict[tuple[Any, ...], dict[str, Run]] = defaultdict(dict)
    for run in stored:
        kinds[run.variant.label, run.variant.rung, run.variant.scheme, run.protocol][run.id] = run
    sample = {key: runs[key] for runs in kinds.values() for key in sample_of(list(runs))}
    changed = {
        sample[key].variant.label
        for key, outcome in _outcomes(sample, runner, built_in, "Checking the stored runs")
        if not same_result(_figures(log.records[key]), _figures(outcome))
    }
    if changed:
        runner.notify(f"Running {', '.join(sorted(changed))} again: a run no longer gives the result that was stored.")
    return changed


def _figures(outcome: Mapping[str, Any]) -> Any:
    """As one array, so that a metric that is zero but for rounding is judged against the others."""
    metrics = sorted(outcome.get("metrics", {}).items())
    return np.array([*(value for _, value in metrics), *(band[2] for band in outcome.get("scales", ()))], float)


def _outcomes(runs: Mapping[str, Run], runner: Runner, built_in: set[str], label: str) -> Generator[tuple[str, Any]]:
    """With anyone else's corrector among them they run on workers, even for one job, so that a crash costs one run."""
    ours = all(run.variant.label in built_in for run in runs.values())
    return runner.share(None, "a built-in method").finished(attempt, runs, label, None if ours else CRASHED)
