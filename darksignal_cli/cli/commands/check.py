"""`darksignal check`."""

from darksignal_cli.cli.method_options import MethodOptions
from darksignal_cli.cli.session import Json, RunOptions, session
from darksignal_cli.errors import InputError


def check(*, method: MethodOptions, json_path: Json = None) -> None:
    """Check that a corrector keeps to the interface, before grading it."""
    from darksignal_cli.core.results import SCHEMA_VERSION, Provenance, plain
    from darksignal_cli.experiments.conformance import conformance
    from darksignal_cli.reports.own_code import conformance_document

    with session(RunOptions(json_path=json_path)) as running:
        chosen = method.build_if_named()
        if chosen is None or chosen.crossfit or chosen.clip:
            raise InputError("check takes the corrector alone: --method, with any --param.")
        running.protect(None)
        checks = conformance(chosen)
        document = conformance_document(chosen.name, checks)
        content = {"schema_version": SCHEMA_VERSION, "provenance": Provenance.record(0, {"method": chosen.describe()})}
        running.finish(plain(content | {"verdict": document.verdict, "checks": checks}), document)
