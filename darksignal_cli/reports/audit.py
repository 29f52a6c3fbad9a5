"""The document for audited weights."""

from darksignal_cli.experiments.audit.verdict import Audit
from darksignal_cli.reports.controls import closing_notes, control_sections
from darksignal_cli.reports.document import Document, Table, interval, number


def audit_document(result: Audit) -> Document:
    rows = [
        (row.band.label, interval(row.forced_loss), number(row.whole_bound), number(row.remainder_bound))
        for row in result.weights.bands
    ]
    bounds = Table("What the weights can erase", ["Band", "Forced loss", "Whole", "Remainder"], rows)
    graded = control_sections(result.controls) if result.controls else []
    return Document(result.reason, [bounds, *graded, *closing_notes(result)], result.verdict)
