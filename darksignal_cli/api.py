"""The public names, which `darksignal_cli` re-exports."""

from darksignal_cli.core.corrector import Corrector, corrector
from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.results import Estimate, Verdict
from darksignal_cli.core.spectrum import Spectrum
from darksignal_cli.core.survey import Footprint, Survey, World
from darksignal_cli.errors import CorrectorError, InputError
from darksignal_cli.experiments.audit.verdict import audit
from darksignal_cli.experiments.conformance import check_corrector
from darksignal_cli.experiments.controls.gates import Gates
from darksignal_cli.experiments.controls.verdict import controls
from darksignal_cli.experiments.correct import correct
from darksignal_cli.experiments.crossfit import crossfit
from darksignal_cli.experiments.decompose import decompose
from darksignal_cli.experiments.detached import export_mocks, grade_export
from darksignal_cli.experiments.inject import inject
from darksignal_cli.experiments.inspection import inspect_file
from darksignal_cli.experiments.object_weights import write_object_weights
from darksignal_cli.experiments.regions.verdict import grade_parts
from darksignal_cli.experiments.runner import Runner
from darksignal_cli.experiments.saved_model import SavedModel, evaluate
from darksignal_cli.experiments.simulate import simulate
from darksignal_cli.experiments.transfer.measure import transfer
from darksignal_cli.io.load import load, load_bins
from darksignal_cli.io.spectrum import read_spectrum
from darksignal_cli.methods.method import Method
from darksignal_cli.methods.registry import list_methods
from darksignal_cli.simulation.flat_world import FlatWorld
from darksignal_cli.simulation.matched_sky import Assumptions

__all__ = [
    "Assumptions",
    "Corrector",
    "CorrectorError",
    "Estimate",
    "FlatWorld",
    "Footprint",
    "Gates",
    "InputError",
    "Inputs",
    "Method",
    "Runner",
    "SavedModel",
    "Spectrum",
    "Survey",
    "Verdict",
    "World",
    "audit",
    "check_corrector",
    "controls",
    "correct",
    "corrector",
    "crossfit",
    "decompose",
    "evaluate",
    "export_mocks",
    "grade_export",
    "grade_parts",
    "inject",
    "inspect_file",
    "list_methods",
    "load",
    "load_bins",
    "read_spectrum",
    "simulate",
    "transfer",
    "write_object_weights",
]
