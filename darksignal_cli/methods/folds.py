"""Splitting a footprint for cross-fitting."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from darksignal_cli.core.seeds import stream
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Index

Scheme = Literal["blocks", "pixels"]
SCHEMES: tuple[Scheme, ...] = ("blocks", "pixels")
BLOCKS_PER_FOLD = 8


def assign_folds(footprint: Footprint, scheme: Scheme, folds: int, seed: int) -> Index:
    """The fold of each pixel: contiguous tiles, or single pixels, dealt out at random."""
    blocks = scheme == "blocks"
    groups = footprint.geometry.blocks(BLOCKS_PER_FOLD * folds) if blocks else np.arange(len(footprint))
    count = int(groups.max()) + 1
    if count < folds:
        raise InputError(f"The footprint splits into {count} {scheme}, too few for {folds} folds.")
    return (stream(seed, "folds").permutation(count) % folds)[groups]


def predict_out_of_fold(predict: Callable[[Survey, Footprint], Array], survey: Survey, folds: Index) -> Array:
    """Predict each fold with a fit to all the others."""
    prediction = np.empty(len(survey))
    for fold in np.unique(folds):
        held_out = np.flatnonzero(folds == fold)
        train = survey.subset(np.flatnonzero(folds != fold))
        prediction[held_out] = predict(train, survey.footprint.subset(held_out))
    return prediction
