"""The recipe for a DESI pixweight file in §11 of the DarkSignal paper, which gives the templates and the cuts."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.survey import Survey
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.sphere import Sphere
from darksignal_cli.io.load import load
from darksignal_cli.io.load.assemble import MIN_PIXELS_PER_TEMPLATE

TEMPLATES = (
    "STARDENS",
    "EBV",
    *(f"{quantity}_{band}" for quantity in ("PSFDEPTH", "GALDEPTH", "PSFSIZE") for band in "GRZ"),
    "PSFDEPTH_W1",
)
DEFAULTS: dict[str, Any] = {"column": "LRG", "nside": 128}
MIN_COVERAGE, MAX_EBV, MAX_DECLINATION = 0.9, 0.15, 32.375
# The file's coverage is float32, in which 0.9 is a little less than 0.9.
ROUNDING = 1e-7


def load_desi(path: str | Path, **options: Any) -> Inputs:
    """LRGs and twelve templates at Nside 128, cut after degrading. `options` are those of `load`.

    The contrast is taken again on the pixels kept: δ′ = (1 + δ) / ⟨1 + δ⟩ − 1, with the mean weighted by coverage.
    """
    for name in options.keys() & {"templates", "use_templates", "exclude_templates"}:
        raise InputError(f"The DESI preset chooses its own templates: leave out `{name}`.")
    try:
        inputs = load(path, path, use_templates=TEMPLATES, **DEFAULTS | options)
    except InputError as error:
        raise InputError(f"The DESI preset cannot use {path}. {error}") from None
    footprint, survey, geometry = inputs.footprint, inputs.survey, inputs.footprint.geometry
    if survey is None or not isinstance(geometry, Sphere) or geometry.frame != "C":
        raise InputError(f"{path} is not an equatorial HEALPix map, which the DESI preset's declination cut needs.")
    if "EBV" not in footprint.template_names:
        raise InputError(f"{path}: EBV is constant or a copy of another template, so the DESI preset cannot cut on it.")
    cuts = {
        f"FRACAREA ≥ {MIN_COVERAGE}": footprint.coverage >= MIN_COVERAGE - ROUNDING,
        f"EBV < {MAX_EBV}": footprint.templates[:, footprint.template_names.index("EBV")] < MAX_EBV,
        f"Dec < {MAX_DECLINATION}°": geometry.positions[:, 2] < np.sin(np.radians(MAX_DECLINATION)),
    }
    kept = np.flatnonzero(np.logical_and.reduce(list(cuts.values())))
    failing = ", ".join(f"{np.count_nonzero(~met):,} fail {name}" for name, met in cuts.items())
    if len(kept) < MIN_PIXELS_PER_TEMPLATE * len(TEMPLATES):
        raise InputError(f"{path}: only {len(kept):,} pixels survive the DESI preset's cuts: {failing}.")
    footprint, relative = footprint.subset(kept), 1 + survey.values[kept]
    mean = float(np.average(relative, weights=footprint.coverage))
    survey = Survey(footprint, relative / mean - 1, True, survey.density and survey.density * mean)
    note = f"The DESI preset's cuts leave {len(kept):,} pixels: {failing}."
    return replace(inputs, footprint=footprint, survey=survey, notes=(*inputs.notes, note))
