"""The file that `correct` writes."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from darksignal_cli.core.corrector import Correction
from darksignal_cli.core.survey import Survey
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.io.write.fits import write_fits


def write_correction(
    path: Path,
    survey: Survey,
    correction: Correction,
    least_squares: bool,
    cards: Mapping[str, Any],
    extra_columns: Mapping[str, Array],
) -> None:
    columns = {"CORRECTED": correction.corrected, "PREDICTION": correction.prediction, "FRACAREA": survey.coverage}
    cards = {"DSKIND": "correction", **cards} | {f"DST{i}": name for i, name in enumerate(survey.template_names, 1)}
    if correction.weights is not None:
        columns = {"WEIGHT": correction.weights} | columns
        cards |= {"DSLSQ": least_squares, "DSDIGEST": weights_digest(survey.geometry.pixels, correction.weights)}
    write_fits(path, survey.geometry, columns | dict(extra_columns), cards)


def weights_digest(pixels: Index, weights: Array) -> str:
    return hashlib.sha256(pixels.astype("<i8").tobytes() + weights.astype("<f8").tobytes()).hexdigest()[:32]
