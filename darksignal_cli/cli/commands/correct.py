"""`darksignal correct`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import darksignal_cli as ds
from darksignal_cli.cli.method_options import MethodOptions
from darksignal_cli.cli.parts import PartOptions, write_corrections
from darksignal_cli.cli.read_options import Data, FitsOut, InputOptions
from darksignal_cli.cli.session import Report, RunOptions, session
from darksignal_cli.cli.tracer_options import TracerOptions
from darksignal_cli.cli.world_options import ContaminationOptions, FlatOptions, Rho, choose_source, refuse_beside_data
from darksignal_cli.errors import InputError


def correct(
    *,
    data: Data = None,
    out: FitsOut,
    save_model: Annotated[Path | None, Option(metavar="FILE", help="Save the fit as JSON, for evaluate.")] = None,
    object_weights: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a weight for each object of a catalogue.")
    ] = None,
    keep_failed: Annotated[
        bool, Option("--keep-failed", help="Write the weights even if they leave the map worse than it was.")
    ] = False,
    read: InputOptions,
    tracing: TracerOptions,
    parts: PartOptions,
    method: MethodOptions,
    flat: FlatOptions,
    truth: ContaminationOptions,
    rho: Rho = None,
    report: Report = None,
    run: RunOptions,
) -> None:
    """Fit a method to a map, and write its weights.

    Corrected counts = counts × WEIGHT.
    """
    from darksignal_cli.experiments.object_weights import source_catalogue
    from darksignal_cli.grading.survey_setup import DEFAULT_METHOD

    with session(run, [out, save_model, object_weights], report, in_one_process=True) as running:
        tracer, read = tracing.load(read)
        chosen, samples = method.build(DEFAULT_METHOD), parts.load(read, data)
        inputs, paths = samples.first, samples.paths(out)
        refuse_beside_data(inputs, truth, rho=rho)
        source, _ = choose_source(inputs, flat, truth, rho=rho)
        running.outputs += [path for path in paths.values() if path != out]
        running.protect(inputs, *(file.path for file in (tracer.files if tracer else ())))
        if object_weights:
            source_catalogue(object_weights, inputs.files if inputs else (), inputs.read_options if inputs else {})
        results = {
            name: ds.correct(
                samples.bins.get(name, source), chosen, tracer=tracer, keep_failed=keep_failed, seed=run.seed
            )
            for name in paths
        }
        if save_model:
            model = next(iter(results.values())).model
            if model is None or samples.is_split:
                raise InputError("--save-model needs one fit of --method whitened: no --crossfit, regions or bins.")
            model.write(save_model)
        running.finish(*write_corrections(results, paths, out, object_weights))
