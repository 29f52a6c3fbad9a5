"""`darksignal tau`. Each command imports its science only when it runs, so that help is quick."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer
from typer import Argument, Option

from darksignal_cli import InputError
from darksignal_cli.plugin import Json, Report, RunOptions, Session, VerdictOptions, session, with_option_groups
from darksignal_tau import options
from darksignal_tau.options import LimitOptions, SimulationOptions, TrainingOptions
from darksignal_tau.settings import Mode, Preset

if TYPE_CHECKING:
    from darksignal_cli.plugin import Provenance
    from darksignal_tau.suite import Suite

app = typer.Typer(
    help="Recover the optical depth τ from 21 cm maps, and audit what the foreground cut costs.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command()
@with_option_groups
def reproduce(
    *,
    preset: options.PresetOption = Preset.QUICK,
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="A new folder to keep the suites, models and figures in.")
    ] = None,
    simulation: SimulationOptions,
    training: TrainingOptions,
    limits: LimitOptions,
    device: options.Device = "cpu",
    reporting: VerdictOptions,
    run: RunOptions,
) -> None:
    """Run the whole study, from simulation to verdict.

    The verdict is the worst under any shift, so status 1 is a finding and the outputs are complete.
    Run a stopped study again to resume it.
    """
    from darksignal_cli.plugin import new_folder, save_figure, write_text
    from darksignal_tau.documents import reproduction_document, reproduction_figures
    from darksignal_tau.model import save_model
    from darksignal_tau.reading import Reader
    from darksignal_tau.reproduce import KEPT_SUITES
    from darksignal_tau.reproduce import reproduce as run_study
    from darksignal_tau.training import Trainer
    from darksignal_tau.workspace import workspace

    with session(run, [out and _unused(out)], reporting) as running:
        running.protect(None)
        settings, gates, kept = simulation.settings(preset), limits.settings(), run.checkpoint_folder
        trainer = Trainer(training.settings(preset), Reader(running.runner, device))
        home = out.parent if out else Path(kept) if kept else None
        with workspace(home, settings, run.seed, kept is not None, run.fresh) as folder:
            result = run_study(folder, settings, trainer, gates, run.seed)
            content = result.to_dict()
            if out:
                with new_folder(out) as partial:
                    write_text(partial / "result.json", json.dumps(content, indent=2) + "\n")
                    for study in (result.full, result.cut):
                        save_model(study.model, partial / f"{study.model.card.mode}.safetensors")
                    for name, figure in reproduction_figures(result).items():
                        save_figure(figure.draw(), partial / f"tau-{name}.png")
                    for name in KEPT_SUITES:
                        (folder / name).rename(partial / name)
        running.finish(content, reproduction_document(result))


@app.command()
@with_option_groups
def simulate(
    *,
    out: options.NewFolder,
    preset: options.PresetOption = Preset.QUICK,
    simulation: SimulationOptions,
    run: RunOptions,
) -> None:
    """Simulate a suite of Full and Cut cubes, each with its τ."""
    from darksignal_tau.results import provenance
    from darksignal_tau.simulate import simulate_suite

    with session(run, [_unused(out)]) as running:
        running.protect(None)
        settings = simulation.settings(preset)
        suite = simulate_suite(out, settings, run.seed, running.runner)
        _report_suite(running, suite, provenance(run.seed, simulation=settings))


@app.command("import")
def import_cubes(
    *,
    cubes: Annotated[list[Path], Argument(metavar="CUBES...", help=".npy or FITS: ([cube,] redshift, y, x).")],
    labels: Annotated[Path, Option(metavar="FILE", help="A table with TAU, and FILE or BOX where needed.")],
    redshifts: Annotated[str, options.REDSHIFTS],
    box_size: Annotated[float, options.BOX_SIZE],
    mode: Annotated[Mode, Option(case_sensitive=False, help="Whether the wedge is already gone from these cubes.")],
    out: options.NewFolder,
    json_path: Json = None,
) -> None:
    """Make a suite from your own cubes and labels."""
    from darksignal_cli.plugin import record_file
    from darksignal_tau.cubes import open_cubes
    from darksignal_tau.importing import import_suite
    from darksignal_tau.results import provenance

    with session(RunOptions(json_path=json_path), [_unused(out)]) as running:
        running.protect(None, labels, *cubes)
        suite = import_suite(out, open_cubes(cubes, redshifts, box_size), labels, mode)
        files = [record_file(labels, "labels"), *(record_file(path, "cubes") for path in cubes)]
        _report_suite(running, suite, provenance(0, files, mode=mode))


@app.command()
@with_option_groups
def train(
    *,
    folder: options.SuiteFolder,
    out: Annotated[Path, Option(metavar="FILE", help="For the model, such as cut.safetensors.")],
    mode: Annotated[Mode | None, Option(case_sensitive=False, help="Needed where the suite holds both.")] = None,
    noise: Annotated[
        float | None, Option(metavar="SHARE", help="Train at this one share of white noise. Default: from 0 to 0.2.")
    ] = None,
    preset: options.PresetOption = Preset.QUICK,
    training: TrainingOptions,
    limits: LimitOptions,
    device: options.Device = "cpu",
    reporting: VerdictOptions,
    run: RunOptions,
) -> None:
    """Search, train and calibrate an estimator, and grade it on a test set."""
    from darksignal_tau.documents import training_document
    from darksignal_tau.model import save_model
    from darksignal_tau.reading import Reader
    from darksignal_tau.suite import open_suite
    from darksignal_tau.train import train as run_training
    from darksignal_tau.training import Trainer

    with session(run, [out], reporting) as running:
        suite = open_suite(folder)
        running.protect(None, *suite.paths)
        if mode is None and len(suite.manifest.modes) > 1:
            raise InputError(f"{folder} holds both kinds of cube. Give --mode full or --mode cut.")
        trainer = Trainer(training.settings(preset).changed({"noise": noise}), Reader(running.runner, device))
        result = run_training(suite, mode or suite.manifest.modes[0], trainer, limits.settings(), run.seed)
        save_model(result.test.model, out)
        running.finish(result.to_dict(), training_document(result))


@app.command()
@with_option_groups
def audit(
    *,
    model: options.ModelFile,
    folder: options.SuiteFolder,
    noise: Annotated[
        list[float] | None,
        Option(metavar="SHARE", help="Repeatable. Default: 0, 0.001, 0.01 and 0.1, or the model's training noise."),
    ] = None,
    limits: LimitOptions,
    device: options.Device = "cpu",
    reporting: VerdictOptions,
    run: RunOptions,
) -> None:
    """Grade a saved model on a suite: PASS, FAIL or INCONCLUSIVE."""
    from darksignal_tau.audit import audit as run_audit
    from darksignal_tau.documents import audit_document
    from darksignal_tau.reading import Reader
    from darksignal_tau.suite import open_suite

    with session(run, reporting=reporting) as running:
        suite = open_suite(folder)
        running.protect(None, model, *suite.paths)
        result = run_audit(model, suite, noise or (), limits.settings(), run.seed, Reader(running.runner, device))
        running.finish(result.to_dict(), audit_document(result))


@app.command()
def predict(
    *,
    model: options.ModelFile,
    cubes: Annotated[list[Path], Argument(metavar="CUBES...", help=".npy or FITS files, or one suite.")],
    redshifts: Annotated[str | None, options.REDSHIFTS] = None,
    box_size: Annotated[float | None, options.BOX_SIZE] = None,
    level: Annotated[float, Option(metavar="X", help="The intervals' coverage.")] = 0.9,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the estimates as CSV.")] = None,
    allow_unproven: Annotated[
        bool, Option("--allow-unproven", help="Accept a model whose own test was INCONCLUSIVE.")
    ] = False,
    device: options.Device = "cpu",
    report: Report = None,
    json_path: Json = None,
) -> None:
    """Estimate τ, with an interval, for your own cubes.

    The status is 3 if a cube lies outside what the model knows, or if the model did not pass its own test.
    """
    from darksignal_cli.plugin import write_text
    from darksignal_tau.documents import prediction_document
    from darksignal_tau.predict import Target
    from darksignal_tau.predict import predict as run_prediction
    from darksignal_tau.suite import as_csv

    with session(RunOptions(json_path=json_path), [out], report) as running:
        target = Target(cubes, redshifts, box_size)
        running.protect(None, model, *target.files)
        result = run_prediction(model, target, level, device, allow_unproven)
        if out:
            write_text(out, as_csv([each.row for each in result.predictions]))
        running.finish(result.to_dict(), prediction_document(result))


def _unused(folder: Path) -> Path:
    if folder.exists():
        raise InputError(f"{folder} already exists. Name a new folder.")
    return folder


def _report_suite(running: Session, suite: "Suite", record: "Provenance") -> NoReturn:
    from darksignal_cli.plugin import Document, Result
    from darksignal_tau.results import describe

    manifest, boxes, (low, high) = suite.manifest, len(set(suite.box)), (suite.tau.min(), suite.tau.max())
    result = Result(record, describe(manifest.layout, manifest.cubes, manifest.simulation is not None))
    content = result.to_dict() | {"boxes": boxes, "tau": {"min": low, "max": high, "mean": suite.tau.mean()}}
    headline = (
        f"Wrote {manifest.cubes:,} cubes of shape {manifest.layout.shape}, from {boxes:,} independent boxes "
        f"with τ from {low:.4f} to {high:.4f}, to {suite.folder}."
    )
    running.finish(content, Document(headline, []))
