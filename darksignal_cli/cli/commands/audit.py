"""`darksignal audit`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import darksignal_cli as ds
from darksignal_cli.cli.method_options import GateOptions, MethodOptions
from darksignal_cli.cli.parts import PartOptions
from darksignal_cli.cli.read_options import InputOptions
from darksignal_cli.cli.session import Blind, RunOptions, VerdictOptions, session
from darksignal_cli.cli.theory_options import SelectionOut
from darksignal_cli.cli.tracer_options import AuditTracerOptions
from darksignal_cli.cli.world_options import SkyOptions, choose_source
from darksignal_cli.errors import InputError


def audit(
    *,
    weights: Annotated[Path, Argument(help="A map of weights, a selection function, or a catalogue.")],
    data: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="The uncorrected counts that the weights are for. Repeat it for a catalogue's parts."
        ),
    ] = None,
    data_column: Annotated[str | None, Option(metavar="NAME", help="The column to read from --data.")] = None,
    kind: Annotated[Literal["weight", "selection"] | None, Option(help="What WEIGHTS holds.")] = None,
    fitted_on_these_templates: Annotated[
        bool,
        Option(
            "--fitted-on-these-templates",
            help="Declare an unaltered least-squares fit to this sample, with every candidate template supplied.",
        ),
    ] = False,
    out_selection: SelectionOut = None,
    read: InputOptions,
    tracing: AuditTracerOptions,
    parts: PartOptions,
    method: MethodOptions,
    gates: GateOptions,
    sky: SkyOptions,
    blind: Blind = False,
    reporting: VerdictOptions,
    run: RunOptions,
) -> None:
    """Grade fixed weights on the evidence given: templates, data, a tracer and the method."""
    from darksignal_cli.reports.audit import audit_document

    if out_selection and (not data or blind):
        raise InputError("--out-selection needs --data, and shows their clustering, so it takes no --blind.")
    with session(run, [out_selection], reporting) as running:
        chosen = method.build_if_named()
        tracer, read = tracing.load(read)
        samples = parts.load(read, data or None, weights=weights, kind=kind, data_column=data_column)
        inputs = samples.first
        if tracing.tracer_cross_cl and len(samples.bins) > 1:
            raise InputError("Each bin has a cross-spectrum of its own: audit them one at a time, or give --data.")
        running.protect(inputs, sky.cl, gates.gates, *(file.path for file in (tracer.files if tracer else ())))
        result = samples.grade(
            ds.audit,
            inputs,
            chosen,
            tracer=tracer,
            fitted_on_these_templates=fitted_on_these_templates,
            **gates.settings(),
            blind=blind,
            assume=choose_source(inputs, sky)[1],
            seed=run.seed,
            runner=running.runner,
        )
        if out_selection:
            ds.selection_uncertainty(samples.bins, seed=run.seed).write(out_selection)
        running.finish(result.to_dict(), samples.document(result, audit_document))
