"""Cutting a survey into its imaging regions, each with a mean density and a fit of its own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from darksignal_cli.core.corrector import Correction
from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.survey import Survey
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.io.load.assemble import pixels_needed
from darksignal_cli.io.load.templates import informative_templates


def split(inputs: Inputs) -> dict[str, Inputs]:
    """Each region's own inputs, by name. With no regions, the one name is empty."""
    return {name: _region(inputs, name, rows) for name, rows in inputs.regions.items()} or {"": inputs}


def undivided(inputs: Inputs) -> Inputs:
    """The whole footprint as one, with its contrast taken against each region's own mean."""
    if inputs.survey is None or not inputs.regions:
        return replace(inputs, regions={})
    values = _joined(inputs, [part.survey.values for part in split(inputs).values() if part.survey])
    return replace(inputs, survey=replace(inputs.survey, values=values), world=None, regions={})


def joined_corrections(inputs: Inputs, fits: Sequence[Correction]) -> Correction:
    """One correction from those of each region, in order."""
    weights = [fit.weights for fit in fits if fit.weights is not None]
    return Correction(
        _joined(inputs, [fit.prediction for fit in fits]),
        _joined(inputs, [fit.corrected for fit in fits]),
        _joined(inputs, weights) if weights else None,
        sum(fit.floored_pixels for fit in fits),
    )


def _joined(inputs: Inputs, pieces: list[Array]) -> Array:
    whole = np.empty(len(inputs.footprint))
    whole[np.concatenate(list(inputs.regions.values()))] = np.concatenate(pieces)
    return whole


def _region(inputs: Inputs, name: str, rows: Index) -> Inputs:
    footprint = inputs.footprint.subset(rows)
    if len(rows) < (needed := pixels_needed(len(footprint.template_names))):
        raise InputError(f"The region {name} has {len(rows)} pixels, and its fit needs {needed}. Merge or mask it.")
    columns = dict(zip(footprint.template_names, footprint.templates.T, strict=True))
    matrix, names, dropped = informative_templates(columns, f"The region {name}")
    footprint = footprint.with_templates(matrix, names)
    notes = (
        *inputs.notes,
        f"The region {name} has {len(rows):,} of the pixels.",
        *(f"In {name}: {n}" for n in dropped),
    )
    part = Inputs(footprint, notes=notes, files=inputs.files, read_options=inputs.read_options, whole=inputs)
    if survey := inputs.survey:
        values = survey.values[rows]
        if np.ptp(values) == 0 or (survey.multiplicative and values.max() <= -1):
            raise InputError(f"The data are empty or constant throughout the region {name}. Mask it.")
        mean = float(np.average(values, weights=footprint.coverage))
        level = 1 + mean if survey.multiplicative else 1.0
        own = Survey(
            footprint, (values - mean) / level, survey.multiplicative, survey.density and survey.density * level
        )
        part = replace(part, survey=own, noise=inputs.noise and inputs.noise / level)
    if weights := inputs.weight_map:
        values = weights.values[rows] * np.average(1 / weights.values[rows], weights=footprint.coverage)
        # A least-squares fit to the whole footprint is not one to a part of it.
        whole = len(inputs.regions) == 1 and weights.least_squares
        part = replace(part, weight_map=replace(weights, values=values, least_squares=whole))
    return part
