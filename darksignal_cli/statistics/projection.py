"""Parameters as projections of a data vector."""

from collections.abc import Callable

import numpy as np

from darksignal_cli.geometry.base import Array, Flags

MAX_STEPS = 60
# A fit has converged when its step is this small, in σ.
TOLERANCE = 1e-3

Linearised = Callable[[Array], tuple[Array, Array]]
"""Parameters (…, parameter) to the whitened residual (…, element) and derivatives (…, element, parameter) there."""


def projector(derivatives: Array, covariance: Array) -> Array:
    """P = (DᵀC⁻¹D)⁻¹DᵀC⁻¹, so that a bias b shifts the parameters by P·b, and their covariance is P·C·Pᵀ.

    D has axes (element, parameter), and P the reverse.
    """
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    return least_squares(whitening @ derivatives) @ whitening


def least_squares(derivatives: Array) -> Array:
    """(DᵀD)⁻¹Dᵀ for whitened derivatives (…, element, parameter), whatever the parameters' units."""
    scale = np.linalg.norm(derivatives, axis=-2, keepdims=True) + 1e-300
    return np.linalg.pinv(derivatives / scale) / scale.mT


def gauss_newton(linearised: Linearised, start: Array) -> tuple[Array, Flags]:
    """The parameters at which Dᵀ·C⁻¹·(d − μ) = 0, and whether they were reached. Leading axes are separate fits.

    D and C are taken afresh at each step, so both end at the best fit. With a covariance that follows the model, this
    is the quasi-likelihood estimator (Wedderburn 1974), which lacks the bias of minimising χ² through C.
    """
    parameters = np.array(start, dtype=float)
    damping, previous = np.ones(parameters.shape[:-1]), np.zeros_like(parameters)
    for _ in range(MAX_STEPS):
        residual, derivatives = linearised(parameters)
        step = (least_squares(derivatives) @ residual[..., None])[..., 0]
        change, before = ((derivatives @ each[..., None])[..., 0] for each in (step, previous))
        converged = np.linalg.norm(change, axis=-1) * damping < TOLERANCE
        # A step that turns back has overshot.
        damping = np.where(np.sum(change * before, axis=-1) < -0.25 * np.sum(before**2, axis=-1), damping / 2, damping)
        parameters, previous = parameters + damping[..., None] * step, step
        if converged.all():
            break
    return parameters, converged


def best_fit(model: Callable[[Array], Array], start: Array, covariance: Array, data: Array) -> tuple[Array, Array]:
    """The parameters that fit `data` under a fixed covariance, and the `projector` at them."""
    from scipy.optimize import approx_fprime

    whitening = np.linalg.inv(np.linalg.cholesky(covariance))

    def derivatives(parameters: Array) -> Array:
        return approx_fprime(parameters, model, 1e-6 * (1 + np.abs(parameters))).reshape(len(data), -1)

    found, _ = gauss_newton(lambda at: (whitening @ (data - model(at)), whitening @ derivatives(at)), start)
    return found, projector(derivatives(found), covariance)
