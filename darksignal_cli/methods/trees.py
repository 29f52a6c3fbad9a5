"""Tree ensembles. Each learner is imported by the call that needs it."""

from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt, Interval

from darksignal_cli.core.corrector import corrector
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.geometry.base import Array

Count = Annotated[int, Ge(1)]


@corrector(ladder=[{"trees": n, "leaves": k} for n, k in [(10, 4), (30, 4), (60, 8), (200, 31), (400, 63)]])
def gbm(
    train: Survey,
    target: Footprint,
    *,
    seed: int,
    trees: Count = 200,
    leaves: Annotated[int, Interval(ge=2, le=131072)] = 31,
    learning_rate: Annotated[float, Gt(0)] = 0.1,
    min_leaf: Count = 20,
) -> Array:
    """Histogram gradient boosting (LightGBM)."""
    import lightgbm

    settings = {
        "num_leaves": leaves,
        "learning_rate": learning_rate,
        "min_data_in_leaf": min_leaf,
        "seed": seed,
        "num_threads": 1,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }
    data = lightgbm.Dataset(train.templates, train.values, weight=train.coverage)
    return np.asarray(lightgbm.train(settings, data, trees).predict(target.templates, num_threads=1))


@corrector(ladder=[{"depth": depth} for depth in (2, 4, 6, 10, 20)])
def forest(
    train: Survey, target: Footprint, *, seed: int, trees: Count = 50, depth: Count = 10, min_leaf: Count = 20
) -> Array:
    """Random forest (scikit-learn), trying a third of the templates at each split."""
    from sklearn.ensemble import RandomForestRegressor

    model = RandomForestRegressor(
        trees, max_depth=depth, min_samples_leaf=min_leaf, max_features=1 / 3, random_state=seed
    )
    return model.fit(train.templates, train.values, sample_weight=train.coverage).predict(target.templates)
