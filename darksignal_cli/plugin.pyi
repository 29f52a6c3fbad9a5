# The names for plugins, which docs/plugins.md describes. plugin.py reads this file, and imports each on first use.
from .cli.groups import given, with_option_groups
from .cli.session import Json, Report, RunOptions, Session, VerdictOptions, session
from .core.inputs import InputFile
from .core.results import NOT_IN_JSON, InputSummary, Provenance, Result, plain
from .core.seeds import child_seed, stream
from .geometry.base import Array, Index
from .geometry.flat import Flat
from .grading.gates import GateResult
from .io.formats.detect import open_rows
from .io.formats.fits import open_fits
from .io.sources import first_bytes, record_file
from .io.write.atomic import atomic_path, new_folder, write_text
from .methods.folds import assign_folds
from .methods.scaling import Standardised
from .reports.document import Document, Figure, Notes, Section, Table, number
from .reports.figures import save_figure
from .reports.plots import small_panels
from .statistics.resampling import bootstrap_statistic

__all__ = [
    "NOT_IN_JSON",
    "Array",
    "Document",
    "Figure",
    "Flat",
    "GateResult",
    "Index",
    "InputFile",
    "InputSummary",
    "Json",
    "Notes",
    "Provenance",
    "Report",
    "Result",
    "RunOptions",
    "Section",
    "Session",
    "Standardised",
    "Table",
    "VerdictOptions",
    "assign_folds",
    "atomic_path",
    "bootstrap_statistic",
    "child_seed",
    "first_bytes",
    "given",
    "new_folder",
    "number",
    "open_fits",
    "open_rows",
    "plain",
    "record_file",
    "save_figure",
    "session",
    "small_panels",
    "stream",
    "with_option_groups",
    "write_text",
]
