"""Flexible correctors whose prediction is a continuous function of the templates."""

import warnings
from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt, Interval

from darksignal_cli.core.corrector import corrector
from darksignal_cli.core.seeds import stream
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.scaling import Standardised

Positive = Annotated[float, Gt(0)]
PREDICTION_ROWS = 4096


@corrector(ladder=[{"penalty": penalty} for penalty in (100.0, 10.0, 1.0, 0.1, 0.01)])
def kernel_ridge(
    train: Survey,
    target: Footprint,
    *,
    seed: int,
    penalty: Positive = 1.0,
    length: Positive = 1.0,
    subsample: Annotated[int, Interval(ge=10, le=10_000)] = 800,
) -> Array:
    """RBF kernel ridge, a Gaussian process's posterior mean, fitted on a subsample of pixels.

    prediction = K*·(K + penalty·W⁻¹)⁻¹δ, with K = exp(−|t − t′|²/2d·length²) for d standardised templates.
    """
    from sklearn.kernel_ridge import KernelRidge

    data = Standardised.of(train, target)
    rows = stream(seed, "subsample").choice(len(train), min(subsample, len(train)), replace=False)
    model = KernelRidge(alpha=penalty, kernel="rbf", gamma=1 / (2 * length**2 * data.train.shape[1]))
    model.fit(data.train[rows], data.values[rows], sample_weight=data.coverage[rows])
    pieces = np.array_split(data.target, len(target) // PREDICTION_ROWS + 1)
    return data.restore(np.concatenate([model.predict(piece) for piece in pieces]))


@corrector(ladder=[{"width": width} for width in (2, 8, 16, 48, 96)])
def mlp(
    train: Survey,
    target: Footprint,
    *,
    seed: int,
    width: Annotated[int, Interval(ge=1, le=4096)] = 48,
    layers: Annotated[int, Interval(ge=1, le=32)] = 2,
    epochs: Annotated[int, Ge(1)] = 60,
    learning_rate: Positive = 0.005,
) -> Array:
    """Multilayer perceptron (scikit-learn): ReLU, Adam, no early stopping."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor

    data = Standardised.of(train, target)
    model = MLPRegressor(
        hidden_layer_sizes=(width,) * layers,
        batch_size=min(256, len(train)),
        learning_rate_init=learning_rate,
        max_iter=epochs,
        n_iter_no_change=epochs,
        random_state=seed,
    )
    inputs, values, weights = (each.astype(np.float32) for each in (data.train, data.values, data.coverage))
    with warnings.catch_warnings():
        # The number of epochs is a setting, and reaching it is no fault.
        warnings.simplefilter("ignore", ConvergenceWarning)
        # scikit-learn swallows Ctrl-C and returns the half-trained network, which must not pass for a fit.
        warnings.filterwarnings("error", "Training interrupted")
        try:
            model.fit(inputs, values, sample_weight=weights)
        except UserWarning as warning:
            raise (warning.__context__ or warning) from None
    return data.restore(model.predict(data.target.astype(np.float32)))
