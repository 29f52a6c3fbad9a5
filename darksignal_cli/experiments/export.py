"""The controls in two halves, for a pipeline that only runs on a batch system.

Both halves run the ordinary trials. The first stands a recorder in for the corrector, and the second a reader of
what came back, so the figures are those of a direct run.
"""

import json
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from darksignal_cli.core.results import Result, plain
from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import Runner
from darksignal_cli.experiments.stored_mocks import restore_setup, save_recipe
from darksignal_cli.geometry.bands import gate_bands
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.controls.sequential import FIRST_LOOK
from darksignal_cli.grading.controls.trials import ADVERSARIAL, ControlsPlan, run_trial
from darksignal_cli.grading.controls.verdict import Controls, grade_method
from darksignal_cli.grading.gates import Gates
from darksignal_cli.grading.options import GradingOptions
from darksignal_cli.grading.survey_setup import Source, SurveySetup, check_mocks
from darksignal_cli.io.snapshot import restore_inputs, save_inputs
from darksignal_cli.io.tasks import Format, read_result, result_files, write_task
from darksignal_cli.io.write.atomic import new_folder, write_text
from darksignal_cli.methods.method import Method
from darksignal_cli.mocks.flat_world import FlatWorld
from darksignal_cli.mocks.matched_recipe import Assumptions
from darksignal_cli.mocks.recipe import SkySummary

MANIFEST_FORMAT = 3
EXPORTED_MOCKS = 64
TASKS, MANIFEST, MAPS = "tasks", "truth/manifest.json", "truth/maps.npz"
RECIPE = "truth/recipe.npz"


@dataclass(frozen=True)
class Export(Result):
    folder: Path
    mocks: int
    tasks: int
    first_look_tasks: int
    """The leading tasks that grading needs before it can give any verdict."""
    sky: SkySummary


def export_mocks(
    source: Source,
    folder: str | Path,
    *,
    mocks: int = EXPORTED_MOCKS,
    paper: bool = False,
    format: Format = "fits",
    assume: Assumptions | None = None,
    seed: int = 0,
    runner: Runner | None = None,
) -> Export:
    """Write every fit that `controls` could ask for under `folder`/tasks, and the recipe of their truth apart."""
    check_mocks(mocks)
    if format not in get_args(Format):
        raise InputError(f"format must be {' or '.join(get_args(Format))}, not {format!r}.")
    setup = SurveySetup.of(source, assume, seed)
    with new_folder(Path(folder)) as root:
        recorder = _Recorder(root / TASKS, format)
        plan = ControlsPlan.of(setup, Method(recorder), Method("none"), gate_bands(setup.footprint.geometry), paper)
        plan = plan.with_selections(range(mocks))
        # The adversarial control has no gate, so it is never drawn again after the first look.
        items = [(c, n) for n in range(mocks) for c in plan.controls() if c != ADVERSARIAL or n < FIRST_LOOK]
        drawn = replace(runner or Runner(), jobs=1).share(plan, "export").stream(run_trial, items, "Exporting mocks")
        written = [len(recorder.tasks) for (_, index), _ in zip(items, drawn, strict=True) if index < FIRST_LOOK]
        (root / MANIFEST).parent.mkdir()
        manifest = {"format": MANIFEST_FORMAT, "seed": seed, "mocks": mocks, "paper": paper, "assume": setup.assumed}
        inputs = setup.inputs and replace(setup.inputs, fitted_response=setup.fitted_response)
        manifest |= {"inputs": save_inputs(root / MAPS, inputs)} if inputs else {"world": setup.source}
        manifest |= {"recipe": save_recipe(root / RECIPE, setup, plan.selections.values())} if inputs else {}
        write_text(root / MANIFEST, json.dumps(plain(manifest | {"tasks": recorder.tasks})))
    record = setup.record(mocks=mocks, paper=paper, format=format)
    return Export(*record, Path(folder), mocks, len(recorder.tasks), written[-1], setup.recipe.summary())


def grade_export(
    folder: str | Path,
    *,
    gates: Gates | str | None = None,
    mocks: int | None = None,
    blind: bool = False,
    **options: Any,
) -> Controls:
    """Grade the results in the tasks of an export. `options` are those of `controls` that shape no mock."""
    folder = Path(folder)
    manifest, setup = _restore(folder)
    limits = gates if isinstance(gates, Gates) else Gates.named(gates or ("paper" if manifest["paper"] else "default"))
    if limits.paper != manifest["paper"]:
        raise InputError(
            f"The paper's gates have mocks of their own: {folder} needs the `gates` that it was exported with."
        )
    mocks = manifest["mocks"] if mocks is None else mocks
    if mocks > manifest["mocks"]:
        raise InputError(f"{folder} holds {manifest['mocks']} mocks. Export more, with the same `seed`.")
    method = Method(_Replay(folder / TASKS, manifest["tasks"]))
    return grade_method(replace(setup, blind=blind), method, GradingOptions.of(limits, mocks, **options))


def export_files(folder: Path) -> list[Path]:
    return [path for part in (TASKS, Path(MANIFEST).parent) for path in (folder / part).rglob("*") if path.is_file()]


def _restore(folder: Path) -> tuple[dict[str, Any], SurveySetup]:
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        if manifest["format"] not in (2, MANIFEST_FORMAT):
            raise ValueError(f"it has format {manifest['format']}, and this version reads 2 and {MANIFEST_FORMAT}")
        settings = manifest["assume"]
        assume = Assumptions(**settings | {"spectrum": settings["spectrum"] and Spectrum(**settings["spectrum"])})
        if "world" in manifest:
            return manifest, SurveySetup.of(FlatWorld(**manifest["world"]), assume, manifest["seed"])
        setup = SurveySetup.of(restore_inputs(folder / MAPS, manifest["inputs"]), assume, manifest["seed"])
        return manifest, restore_setup(setup, folder / RECIPE, manifest["recipe"] if manifest["format"] > 2 else None)
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{folder} is not a whole folder from `darksignal export`, with its truth/: {error}."
        ) from error


def _fingerprint(survey: Survey) -> list[float]:
    """Tells mocks apart, yet survives the rounding differences between two machines."""
    wave = 2 + np.cos(np.arange(len(survey)))
    return [float(wave @ survey.values**2), float(wave @ (survey.templates**2).sum(axis=1))]


@dataclass
class _Recorder:
    folder: Path
    format: Format
    tasks: list[dict[str, Any]] = field(default_factory=list)
    first: tuple[Footprint, Path] | None = None

    def __call__(self, train: Survey, target: Footprint, *, seed: int) -> Array:
        task = self.folder / f"{len(self.tasks):05}"
        task.mkdir(parents=True)
        write_task(
            task, train, target, seed, self.format, self.first[1] if self.first and self.first[0] is target else None
        )
        self.first = self.first or (target, task)
        self.tasks.append({"seed": seed, "fingerprint": _fingerprint(train)})
        return np.zeros(len(target))


@dataclass
class _Replay:
    folder: Path
    tasks: list[dict[str, Any]]
    __name__ = "your pipeline"

    def __call__(self, train: Survey, target: Footprint, *, seed: int) -> Array:
        fingerprint = _fingerprint(train)
        for number, task in enumerate(self.tasks):
            if task["seed"] == seed and np.allclose(task["fingerprint"], fingerprint, rtol=1e-7, atol=0):
                return self._result(self.folder / f"{number:05}", target, train.multiplicative)
        raise InputError(
            f"The mocks in {self.folder} cannot be drawn again here. Grade them with the versions of DarkSignal and "
            "NumPy that exported them."
        )

    def _result(self, task: Path, target: Footprint, multiplicative: bool) -> Array:
        if not result_files(task):
            waiting = sum(not result_files(self.folder / f"{number:05}") for number in range(len(self.tasks)))
            raise InputError(
                f"{task} has no result file, and the gates need it; {waiting} of {len(self.tasks)} tasks have none. "
                "Run them, or grade fewer with `mocks`."
            )
        return read_result(task, target, multiplicative)
