"""Correctors that are linear in a fixed set of maps. Each learner is imported by the call that needs it."""

import math
import warnings
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Gt, Interval

from darksignal_cli.core.corrector import corrector
from darksignal_cli.core.span import RANK_TOLERANCE, Span
from darksignal_cli.core.survey import Footprint, Survey
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.methods.scaling import Standardised

Penalty = Annotated[float, Gt(0)]
Components = Annotated[int, Ge(1)]
COMPONENT_LADDER = [{"components": count} for count in range(1, 7)]
MAX_TERMS = 2000
MAX_DESIGN_CELLS = 250_000_000


# Not declared as least squares: an audit takes that to mean no more freedom than the templates themselves.
@corrector(ladder=[{"degree": degree} for degree in (1, 2, 3, 4)])
def quadratic(
    train: Survey, target: Footprint, *, seed: int, degree: Annotated[int, Interval(ge=1, le=6)] = 2
) -> Array:
    """Least squares on the templates and their products."""
    from sklearn.preprocessing import PolynomialFeatures

    terms = math.comb(len(train.template_names) + degree, degree) - 1
    limit = min(MAX_TERMS, len(train) // 2, MAX_DESIGN_CELLS // max(len(train), len(target)))
    if terms > limit:
        raise InputError(
            f"Degree {degree} in {len(train.template_names)} templates makes {terms:,} terms, and the limit on "
            f"these pixels is {limit:,}. Use fewer templates or a lower degree."
        )
    return _least_squares_on(PolynomialFeatures(degree, include_bias=False), train, target)


@corrector(ladder=[{"penalty": penalty} for penalty in (3.0, 1.0, 0.3, 0.1, 0.01, 0.001)])
def ridge(train: Survey, target: Footprint, *, seed: int, penalty: Penalty = 0.01) -> Array:
    """Linear regression with a penalty on the squared slopes.

    It minimises ⟨(δ − t·β)²⟩ + penalty·|β|², with the map and templates standardised (Hoerl & Kennard 1970).
    """
    from sklearn.linear_model import Ridge

    return _fit_standardised(Ridge(penalty * len(train)), train, target)


@corrector(ladder=[{"penalty": penalty} for penalty in (0.3, 0.1, 0.03, 0.01, 0.001)])
def lasso(train: Survey, target: Footprint, *, seed: int, penalty: Penalty = 0.01) -> Array:
    """Linear regression with a penalty on the absolute slopes.

    It minimises ⟨(δ − t·β)²⟩/2 + penalty·Σ|βⱼ|, with the map and templates standardised (Tibshirani 1996).
    """
    from sklearn.linear_model import Lasso

    return _fit_standardised(Lasso(penalty, precompute=True, max_iter=100_000), train, target)


@corrector(ladder=COMPONENT_LADDER, least_squares=True)
def pca(train: Survey, target: Footprint, *, seed: int, components: Components = 3) -> Array:
    """Least squares on the templates' leading principal components."""
    from sklearn.decomposition import PCA

    return _least_squares_on(PCA(min(components, train.footprint.span.rank), svd_solver="full"), train, target)


@corrector(ladder=COMPONENT_LADDER, least_squares=True)
def ica(train: Survey, target: Footprint, *, seed: int, components: Components = 3) -> Array:
    """Least squares on the templates' independent components (FastICA)."""
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        # The iteration only rotates the components, which changes no least-squares fit.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return _least_squares_on(FastICA(min(components, train.footprint.span.rank), random_state=seed), train, target)


@corrector(least_squares=True)
def projection(train: Survey, target: Footprint, *, seed: int) -> Array:
    """Projection onto the templates' span by singular vectors: the analytic reference.

    prediction = T·(W^½T)⁺·W^½δ, for the templates T with axes (pixel, template) and the coverage W.
    """
    data = Standardised.of(train, target)
    root = np.sqrt(data.coverage)
    inverse = np.linalg.pinv(data.train * root[:, None], rtol=np.sqrt(RANK_TOLERANCE))
    return data.restore(data.target @ (inverse @ (root * data.values)))


def _fit_standardised(model: Any, train: Survey, target: Footprint) -> Array:
    data = Standardised.of(train, target)
    return data.restore(model.fit(data.train, data.values, sample_weight=data.coverage).predict(data.target))


def _least_squares_on(features: Any, train: Survey, target: Footprint) -> Array:
    data = Standardised.of(train, target)
    span = Span.of(features.fit(data.train).transform(data.train), train.coverage)
    return span.predict(train.values, features.transform(data.target))
