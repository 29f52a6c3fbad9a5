"""A corrector for DarkSignal. Replace the body of `fit` with your own."""

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from darksignal_cli import Footprint, Survey


def fit(train: Survey, target: Footprint, *, seed: int, alpha: float = 1.0) -> np.ndarray:
    """Ridge regression on standardised templates.

    Fit the density contrast `train.values`, and return the contamination predicted at each pixel of `target`.
    Take any randomness from `seed`. Further keywords become options: `--param alpha=10`.
    """
    scaler = StandardScaler().fit(train.templates)
    model = Ridge(alpha=alpha).fit(scaler.transform(train.templates), train.values, sample_weight=train.weights)
    return model.predict(scaler.transform(target.templates))
