"""Vetting one region of one bin."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import nan

import numpy as np

from darksignal_cli.core.results import NOT_IN_JSON
from darksignal_cli.experiments.vet.templates import SignalTest, VettedTemplate, loss_matrix, vet_templates
from darksignal_cli.geometry.bands import Band, gate_bands
from darksignal_cli.grading.audit.blind import hide_slopes
from darksignal_cli.grading.diagnosis.diagnose import Diagnosis
from darksignal_cli.grading.diagnosis.masking import Cut
from darksignal_cli.grading.diagnosis.steps import Step
from darksignal_cli.grading.diagnosis.tails import Tail
from darksignal_cli.grading.diagnosis.view import SkyView
from darksignal_cli.grading.resemblance import Resemblance
from darksignal_cli.statistics.dipole import Dipole, DipoleVector, has_dipole
from darksignal_cli.statistics.outliers import Outliers

# On less of the sky, a fitted dipole is only the local clustering.
MIN_DIPOLE_SKY = 0.25


@dataclass(frozen=True)
class VettedPart:
    name: str
    pixels: int
    templates: tuple[VettedTemplate, ...]
    band: Band
    forced_loss: float
    """Of a linear fit to all the templates, in `band`."""
    outliers: Outliers
    tails: tuple[Tail, ...]
    steps: tuple[Step, ...]
    dipole: DipoleVector | None
    """Of the corrected map. None where blind, and on a small footprint."""
    cuts: tuple[Cut, ...]
    erased_by_masking: float
    faults: tuple[str, ...]
    resemblance: Resemblance
    """Of mocks to the corrected map, once it is masked and its step is fitted."""
    diagnosis: Diagnosis = field(metadata=NOT_IN_JSON, repr=False)
    sky: SkyView | None = field(metadata=NOT_IN_JSON, repr=False)


def vet_part(name: str, diagnosis: Diagnosis, by_tracer: Mapping[str, SignalTest] | None, tests: int) -> VettedPart:
    """With no tracer's findings, the templates' slopes are tested. `tests` parts share the chance of a false flag."""
    setup, given = diagnosis.setup, diagnosis.as_given
    footprint, bands = setup.footprint, gate_bands(setup.footprint.geometry)
    signal_tests = _by_slopes(diagnosis, tests) if by_tracer is None else by_tracer
    resemblance, steps = diagnosis.trial.setup.resemblance(bands), diagnosis.steps
    assert resemblance is not None
    if setup.blind:
        # A step that is not significant is clustering, and so is any step's error.
        steps = tuple(replace(step, error=nan) for step in steps if step.significant)
    shows_dipole = has_dipole(footprint) and footprint.geometry.sky_fraction > MIN_DIPOLE_SKY and not setup.blind
    outliers = diagnosis.fitted.outliers
    return VettedPart(
        name,
        len(footprint),
        vet_templates(setup.clean_survey, given.chance, bands[0], signal_tests),
        bands[0],
        float(np.trace(loss_matrix(footprint, given.chance, bands[0]))),
        _hidden(outliers) if setup.blind else outliers,
        tuple(replace(tail, sigmas=nan) for tail in diagnosis.tails) if setup.blind else diagnosis.tails,
        steps,
        Dipole(footprint).vector(given.contrast) if shows_dipole else None,
        diagnosis.cuts,
        diagnosis.outlier_threshold[1],
        tuple(diagnosis.faults()),
        resemblance,
        diagnosis,
        None if setup.blind else SkyView(setup, given.survey.values, given.correction.corrected),
    )


def _by_slopes(diagnosis: Diagnosis, tests: int) -> dict[str, SignalTest]:
    slopes = diagnosis.slopes(tests)
    return {
        each.name: SignalTest(each.suspect, "slopes", each.sentence() if each.suspect else None)
        for each in (hide_slopes(slopes) if diagnosis.setup.blind else slopes).templates
        if not np.isnan(each.p_value)
    }


def _hidden(outliers: Outliers) -> Outliers:
    """An outlier's contrast and its significance together give the map's scatter."""
    return replace(outliers, variance_share=nan, worst=tuple(replace(each, contrast=nan) for each in outliers.worst))
