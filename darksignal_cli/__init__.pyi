# The public names. __init__.py reads this file, and imports each one on first use.
from .core.advice import Advice
from .core.corrector import Corrector, corrector
from .core.inputs import Inputs
from .core.results import Estimate, Verdict
from .core.spectrum import Spectrum
from .core.survey import Footprint, Survey, World
from .errors import CorrectorError, InputError
from .execution.runner import Runner
from .experiments.conformance import check_corrector
from .experiments.correct import correct
from .experiments.crossfit import crossfit
from .experiments.decompose import decompose
from .experiments.example import write_example
from .experiments.export import export_mocks, grade_export
from .experiments.impact.measure import impact
from .experiments.impact.reading import load_theory
from .experiments.inject import inject
from .experiments.inspection import inspect_file
from .experiments.multipoles.controls import multipole_controls
from .experiments.multipoles.impact import multipole_impact
from .experiments.multipoles.transfer import multipole_transfer
from .experiments.object_weights import write_object_weights
from .experiments.saved_model import SavedModel, evaluate
from .experiments.simulate import simulate
from .experiments.transfer.measure import transfer
from .experiments.transfer.selection import selection_uncertainty
from .experiments.vet.survey import vet
from .grading.audit.verdict import audit
from .grading.controls.verdict import controls
from .grading.gates import Gates
from .grading.parts import grade_parts
from .io.load import load, load_bins
from .io.spectrum import read_spectrum
from .io.tracer import Tracer, load_tracer
from .methods.method import Method
from .methods.registry import list_methods
from .mocks.flat_world import FlatWorld
from .mocks.matched_recipe import Assumptions
from .paper.case_study.compare import case_study
from .paper.case_study.desi import load_desi
from .paper.ensemble import ensemble
from .paper.study.run import study
from .theory.angular import Galaxies, Theory
from .theory.cosmology import Cosmology

__all__ = [
    "Advice",
    "Assumptions",
    "Corrector",
    "CorrectorError",
    "Cosmology",
    "Estimate",
    "FlatWorld",
    "Footprint",
    "Galaxies",
    "Gates",
    "InputError",
    "Inputs",
    "Method",
    "Runner",
    "SavedModel",
    "Spectrum",
    "Survey",
    "Theory",
    "Tracer",
    "Verdict",
    "World",
    "audit",
    "case_study",
    "check_corrector",
    "controls",
    "correct",
    "corrector",
    "crossfit",
    "decompose",
    "ensemble",
    "evaluate",
    "export_mocks",
    "grade_export",
    "grade_parts",
    "impact",
    "inject",
    "inspect_file",
    "list_methods",
    "load",
    "load_bins",
    "load_desi",
    "load_theory",
    "load_tracer",
    "multipole_controls",
    "multipole_impact",
    "multipole_transfer",
    "read_spectrum",
    "selection_uncertainty",
    "simulate",
    "study",
    "transfer",
    "vet",
    "write_example",
    "write_object_weights",
]
