"""`darksignal methods`."""

import darksignal_cli as ds
from darksignal_cli.cli.session import Json, RunOptions, session


def methods(*, json_path: Json = None) -> None:
    """List the correctors found, their parameters and their sources."""
    from darksignal_cli.core.results import SCHEMA_VERSION, Provenance, plain
    from darksignal_cli.reports.measurements import methods_document

    with session(RunOptions(json_path=json_path)) as running:
        running.protect(None)
        found = ds.list_methods()
        content = {"schema_version": SCHEMA_VERSION, "provenance": Provenance.record(0, {}), "methods": found}
        running.finish(plain(content), methods_document(found))
