"""Fitting chosen modes alongside a set of templates."""

from collections.abc import Callable

import numpy as np

from darksignal_cli.core.span import Span
from darksignal_cli.geometry.base import Array

# Fitting a mode that the templates follow more closely than this would multiply its error by over ten.
MIN_KEPT = 0.01


def inverse_kept(modes: Span, residual: Callable[[Array], Array]) -> Array:
    """K⁻¹, where K_ij = ⟨B_i, residual(B_j)⟩ is the share of the modes B that a least-squares fit leaves.

    K⁻¹ times the coefficients of a map's residual gives those of the modes, fitted jointly with the templates
    (Frisch & Waugh 1933). Combinations that the templates absorb whole are given zero.
    """
    shares, directions = np.linalg.eigh([modes.coefficients(residual(each)) for each in modes.basis.T])
    return directions * np.divide(1, shares, out=np.zeros_like(shares), where=shares > MIN_KEPT) @ directions.T
