"""Fitting the whole model to band powers, with the covariance taken at the best fit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.experiments.impact.model import FNL, SpectrumModel
from darksignal_cli.experiments.transfer.collection import Collection
from darksignal_cli.geometry.base import Array, Flags
from darksignal_cli.statistics.band_whitening import BandWhitening
from darksignal_cli.statistics.projection import gauss_newton, least_squares
from darksignal_cli.statistics.spectra import Spectra
from darksignal_cli.statistics.windows import Windows

# Derivatives are differences over this share of a parameter's unit.
NUDGE = 1e-6
# The spectrum is quadratic in f_NL, so a fit can have a second root. Fits start from each of these, in its unit.
FNL_STARTS = (0, 1, -1, 4, -4, 16)
RIVAL_SIGMAS = 2
# Whitened derivatives that are more nearly parallel than this cannot be told apart.
MIN_INDEPENDENCE = 1e-4

Bias = Callable[[Array], Array]
"""Parameters (…, parameter) to the bias of the band powers (…, element)."""


@dataclass(frozen=True, eq=False)
class SpectrumFit:
    """Vectors are those of `Spectra`, less their shot noise."""

    model: SpectrumModel
    windows: Windows
    banded_terms: Array
    noise: Array
    whitening: BandWhitening

    @classmethod
    def of(cls, collection: Collection, spectra: Spectra, model: SpectrumModel) -> Self:
        windows = Windows(spectra)
        terms = np.einsum("pbl,tpl->tpb", windows.matrix, model.terms)
        noise, used = np.zeros_like(terms[0]), np.ones(terms[0].shape, bool)
        for field, each in enumerate(collection.bins):
            noise[field] = spectra.white_power(field, each.shot_noise) * windows.white[field]
        if tracer := collection.tracer:
            seen = [band.low >= tracer.lmin and band.high <= tracer.lmax + 1 for band in spectra.bands]
            if not any(seen):
                raise InputError(f"No band lies within the `tracer`'s ℓ = {tracer.lmin} to {tracer.lmax}.")
            used[spectra.indices[1] == spectra.bins], used[-1] = seen, False
        fit = cls(model, windows, terms, noise.ravel(), BandWhitening.of(windows, (terms[0] + noise).ravel(), used))
        white = fit.whitening.whiten(fit.derivatives(model.fiducial), fit.power(model.fiducial))
        if (
            np.linalg.svd(white / (np.linalg.norm(white, axis=1, keepdims=True) + 1e-300))[1][-1] < MIN_INDEPENDENCE
            or len(white) > used.sum()
        ):
            raise InputError(f"These bands cannot tell {', '.join(model.names)} apart. Name fewer, or use more bands.")
        return fit

    def signal(self, parameters: Array, bias: Bias | None = None) -> Array:
        """The mean vector."""
        signal = self.model.combine(parameters, self.banded_terms).reshape(*parameters.shape[:-1], -1)
        return signal if bias is None else signal + bias(parameters)

    def power(self, parameters: Array) -> Array:
        """Signal and noise, which set the covariance."""
        return self.signal(parameters) + self.noise

    def derivatives(self, parameters: Array, bias: Bias | None = None) -> Array:
        """With axes (…, parameter, element)."""
        at, nudges = parameters[..., None, :], NUDGE * self.model.units
        return (self.signal(at + np.diag(nudges), bias) - self.signal(at, bias)) / nudges[:, None]

    def projector(self, parameters: Array, bias: Bias | None = None) -> Array:
        """(DᵀC⁻¹D)⁻¹DᵀC⁻¹ at these parameters, with axes (parameter, element)."""
        whitening = self.whitening.whiten(np.eye(len(self.noise)), self.power(parameters)).T
        return least_squares(whitening @ self.derivatives(parameters, bias).T) @ whitening

    def gaussian_errors(self, parameters: Array) -> Array:
        white = self.whitening.whiten(self.derivatives(parameters), self.power(parameters))
        return np.linalg.norm(least_squares(white.T), axis=1)

    def nearest(self, vectors: Array, start: Array, bias: Bias | None = None) -> tuple[Array, Flags]:
        """The fit to each vector that is reached from `start`, and whether it converged."""

        def linearised(parameters: Array) -> tuple[Array, Array]:
            residual = (vectors - self.signal(parameters, bias))[..., None, :]
            rows = np.concatenate([residual, self.derivatives(parameters, bias)], axis=-2)
            white = self.whitening.whiten(rows, self.power(parameters))
            return white[..., 0, :], white[..., 1:, :].mT

        return gauss_newton(linearised, start + np.zeros((*vectors.shape[:-1], 1)))

    def best(self, vector: Array, bias: Bias | None = None) -> Array:
        return self._roots(vector, bias)[0][0]

    def rival(self, vector: Array) -> Array | None:
        """A second solution, far from the best one and about as likely, if there is one."""
        found, deviance = self._roots(vector, None)
        far = np.any(np.abs(found - found[0]) > RIVAL_SIGMAS * self.gaussian_errors(found[0]), axis=1)
        return next(iter(found[far & (deviance < deviance[0] + RIVAL_SIGMAS**2)]), None)

    def _roots(self, vector: Array, bias: Bias | None) -> tuple[Array, Array]:
        """Best first, with their Wishart deviances Σ ν_b·[tr(P_b⁻¹·X_b) + ln det P_b], for ν_b modes in a band."""
        is_fnl, spectra = np.equal(self.model.names, FNL), self.windows.spectra
        starts = self.model.fiducial + np.outer(FNL_STARTS if is_fnl.any() else [0], is_fnl * self.model.units)
        found, converged = self.nearest(vector, starts, bias)
        roots = self.whitening.roots(self.signal(found, bias) + self.noise)
        fit = np.trace(np.linalg.solve(roots @ roots.mT, spectra.matrices(vector + self.noise)), axis1=-2, axis2=-1)
        deviance = (fit + 2 * np.linalg.slogdet(roots)[1]) @ [band.modes for band in spectra.bands]
        order = np.lexsort((deviance, ~converged))[: max(converged.sum(), 1)]
        return found[order], deviance[order]
