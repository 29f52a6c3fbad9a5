"""`darksignal controls`."""

from typing import Annotated

from typer import Option

import darksignal_cli as ds
from darksignal_cli.cli.method_options import GateOptions, MethodOptions
from darksignal_cli.cli.multipole_options import MultipoleGateOptions
from darksignal_cli.cli.parts import PartOptions
from darksignal_cli.cli.read_options import Data, InputOptions
from darksignal_cli.cli.session import Blind, RunOptions, VerdictOptions, session
from darksignal_cli.cli.world_options import FlatOptions, SkyOptions, choose_source


def controls(
    *,
    data: Data = None,
    read: InputOptions,
    parts: PartOptions,
    method: MethodOptions,
    gates: GateOptions,
    sky: SkyOptions,
    flat: FlatOptions,
    volume: MultipoleGateOptions,
    fail_fast: Annotated[
        bool, Option("--fail-fast", help="Run the control without contamination first, and no other if it fails.")
    ] = False,
    blind: Blind = False,
    reporting: VerdictOptions,
    run: RunOptions,
) -> None:
    """Grade a method on mocks of your survey: PASS, FAIL or INCONCLUSIVE."""
    from darksignal_cli.grading.survey_setup import DEFAULT_METHOD
    from darksignal_cli.reports.controls import controls_document

    with session(run, reporting=reporting) as running:
        chosen, samples = method.build(DEFAULT_METHOD), parts.load(read, data)
        source, assume = choose_source(samples.first, sky, flat)
        running.protect(samples.first, sky.cl, gates.gates)
        options = gates.settings() | {"fail_fast": fail_fast, "blind": blind, "assume": assume}
        if volume.wanted:
            volume.controls(running, samples, chosen, **options)
        result = samples.grade(ds.controls, source, chosen, **options, seed=run.seed, runner=running.runner)
        running.finish(result.to_dict(), samples.document(result, controls_document))
