"""The forest and the network of Chaussidon et al. (2022), with the settings of the regressis package."""

import warnings
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Gt

from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Geometry, Index
from darksignal_cli.geometry.sphere import Sphere, healpix_base
from darksignal_cli.methods.folds import BLOCKS_PER_FOLD
from darksignal_cli.methods.trees import Count

Folds = Annotated[int, Ge(2)]
# About 52 deg².
GROUP_PIXELS_AT_256 = 1000
BATCH = 1000


def regressis_forest(
    train: Survey, target: Footprint, *, seed: int, trees: Count = 200, min_leaf: Count = 20, folds: Folds = 6
) -> Array:
    """The regressis recipe's random forest, out of fold over patches of 52 deg²."""
    from sklearn.ensemble import RandomForestRegressor

    def fit(templates: Array, density: Array) -> Any:
        model = RandomForestRegressor(trees, min_samples_leaf=min_leaf, random_state=seed)
        return model.fit(templates, density, sample_weight=density**-0.5 if train.multiplicative else None)

    return _out_of_fold(fit, train, target, folds)


def regressis_network(
    train: Survey,
    target: Footprint,
    *,
    seed: int,
    layers: tuple[Count, ...] = (10, 8),
    epochs: Count = 6000,
    tolerance: Annotated[float, Gt(0)] = 1e-5,
    patience: Count = 100,
    folds: Folds = 6,
) -> Array:
    """The regressis recipe's neural network, out of fold over patches of 52 deg²."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    def fit(templates: Array, density: Array) -> Any:
        network = MLPRegressor(
            hidden_layer_sizes=layers,
            activation="logistic",
            solver="adam",
            batch_size=min(BATCH, len(density)),
            max_iter=epochs,
            tol=tolerance,
            n_iter_no_change=patience,
            random_state=seed,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return make_pipeline(StandardScaler(), network).fit(templates, density)

    return _out_of_fold(fit, train, target, folds)


def patch_folds(geometry: Geometry, folds: int) -> Index:
    """Each pixel's fold. A patch is a run of the footprint's NESTED pixels, or a tile of a flat grid."""
    from sklearn.model_selection import GroupKFold

    count = len(geometry.pixels)
    patches: Array | Index
    if isinstance(geometry, Sphere):
        rank = np.argsort(np.argsort(healpix_base(geometry.nside).ring2nest(geometry.pixels)))
        patches = rank // min(GROUP_PIXELS_AT_256 * (geometry.nside / 256) ** 2, count / folds)
    else:
        patches = geometry.blocks(BLOCKS_PER_FOLD * folds)
    if len(np.unique(patches)) < folds:
        raise InputError(f"The footprint has too few patches for {folds} folds.")
    labels = np.empty(count, int)
    for fold, (_, held_out) in enumerate(GroupKFold(folds).split(patches, groups=patches)):
        labels[held_out] = fold
    return labels


def _out_of_fold(fit: Callable[[Array, Array], Any], train: Survey, target: Footprint, folds: int) -> Array:
    """A pixel of `train` is predicted by the model that never saw it, and any other by the mean of all."""
    density = 1 + train.values
    usable = density > 0 if train.multiplicative else np.ones(len(train), bool)
    mean = density[usable].mean() if train.multiplicative else 1.0
    labels = patch_folds(train.geometry, folds)
    seen = np.isin(target.geometry.pixels, train.geometry.pixels)
    prediction = np.zeros(len(target))
    for fold in range(folds):
        rows = usable & (labels != fold)
        share = np.where(seen, np.isin(target.geometry.pixels, train.geometry.pixels[labels == fold]), 1 / folds)
        if share.any():
            model = fit(train.templates[rows], density[rows] / mean)
            prediction[share > 0] += share[share > 0] * model.predict(target.templates[share > 0])
    return mean * prediction - 1
