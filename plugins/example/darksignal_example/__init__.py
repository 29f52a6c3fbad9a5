"""A corrector that DarkSignal finds through the entry point in pyproject.toml."""

import numpy as np

from darksignal_cli import Footprint, Survey, corrector


@corrector(ladder=[{"alpha": alpha} for alpha in (1e4, 1e2, 1.0)])
def fit(train: Survey, target: Footprint, *, seed: int, alpha: float = 1.0) -> np.ndarray:
    """Ridge regression on standardised templates."""
    from sklearn.linear_model import Ridge

    mean, spread = train.templates.mean(axis=0), train.templates.std(axis=0)
    model = Ridge(alpha).fit((train.templates - mean) / spread, train.values, sample_weight=train.weights)
    return model.predict((target.templates - mean) / spread)
