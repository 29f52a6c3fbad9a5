"""The spectra of every pair of fields, as a function of the parameters that are fitted together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from darksignal_cli.errors import InputError
from darksignal_cli.experiments.transfer.collection import Collection
from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.io.curves import read_curves
from darksignal_cli.statistics.spectra import Spectra

AMPLITUDE, FNL, DIPOLE = "amplitude", "fnl", "dipole"
LEAST_AMPLITUDE = 1e-4

Derivative = str | PathLike[str] | ArrayLike
"""A table with the columns ℓ and ∂C_ℓ/∂θ, one of those for each spectrum; or the path of one."""


@dataclass(frozen=True, eq=False)
class SpectrumModel:
    """C^ij = √(A_i·A_j)·(T₀ + f_NL·T₁ + f_NL²·T₂ + Σ θ_k·D_k).

    A bin's cross-spectrum with the tracer has an amplitude of its own, in place of the square root.
    """

    names: Sequence[str]
    fiducial: Array
    units: Array
    """A change in each parameter that changes some spectrum by about its own size."""
    terms: Array
    """With axes (term, pair, ℓ)."""
    coefficients: Sequence[tuple[int, int]]
    """The parameter that multiplies each term, and its power."""
    amplitudes: Index
    """The two parameters that scale each pair. One past the last stands for a fixed amplitude."""

    @classmethod
    def of(
        cls, collection: Collection, spectra: Spectra, parameters: Sequence[str], derivatives: Mapping[str, Derivative]
    ) -> Self:
        polynomial, names = collection.terms[:, *spectra.indices], []
        terms, coefficients, units = [polynomial[0]], [(0, 0)], []
        if AMPLITUDE in parameters:
            suffixes = [f"_{name}" for name in spectra.names[: spectra.bins]] if spectra.bins > 1 else [""]
            names += [
                kind + suffix
                for kind in (AMPLITUDE, f"cross_{AMPLITUDE}")[: 1 + spectra.has_tracer]
                for suffix in suffixes
            ]
        scaled = len(names)
        fitted = slice(spectra.bands[0].low, spectra.bands[-1].high)
        own = polynomial[0, : spectra.bins, fitted] + 1e-300
        if FNL in parameters:
            terms += list(polynomial[1:])
            coefficients += [(len(names), 1), (len(names), 2)]
            names.append(FNL)
            units.append(np.max(polynomial[2, : spectra.bins, fitted] / own) ** -0.5)
            if units[-1] > 1e6:
                raise InputError("A sample whose `bias` equals `fnl_p` does not respond to f_NL.")
        for name, table in derivatives.items():
            terms.append(_derivative(name, table, collection, spectra))
            coefficients.append((len(names), 1))
            names.append(name)
            if not terms[-1][:, fitted].any():
                raise InputError(f"The `derivative` {name} is zero in every band that is fitted.")
            units.append(1 / np.max(np.abs(terms[-1][:, fitted]) / own.max(axis=0)))
        if len(set(names)) < len(names):
            raise InputError(f"A `derivative` has the name of another parameter: {', '.join(names)}.")

        def scaling(i: int, j: int) -> tuple[int, int]:
            if not scaled or i == spectra.bins:
                return len(names), len(names)
            return (spectra.bins + i,) * 2 if j == spectra.bins else (i, j)

        fiducial, amplitudes = (
            (np.arange(len(names)) < scaled).astype(float),
            [scaling(*each) for each in spectra.pairs],
        )
        return cls(names, fiducial, np.r_[np.ones(scaled), units], np.array(terms), coefficients, np.array(amplitudes))

    def combine(self, parameters: Array, terms: Array) -> Array:
        """The model with axes (…, pair, x), from parameters (…, parameter) and `terms` in multipoles or in bands."""
        weights = np.stack([parameters[..., index] ** power for index, power in self.coefficients], axis=-1)
        padded = np.concatenate([parameters, np.ones_like(parameters[..., :1])], axis=-1)
        geometric = np.sqrt(np.maximum(padded[..., self.amplitudes], LEAST_AMPLITUDE).prod(axis=-1))
        first, second = self.amplitudes.T
        return np.where(first == second, padded[..., first], geometric)[..., None] * np.tensordot(weights, terms, 1)

    def matrix(self, parameters: Array, spectra: Spectra) -> Array:
        """With axes (field, field, ℓ), as mocks are drawn from it."""
        rows, columns = spectra.indices
        matrix = np.zeros((len(spectra.names), len(spectra.names), self.terms.shape[-1]))
        matrix[rows, columns] = matrix[columns, rows] = self.combine(parameters, self.terms)
        return matrix

    def drawable(self, parameters: Array) -> Array:
        """With no bin's amplitude so low that its mocks would have no signal."""
        is_own = [
            name.startswith(AMPLITUDE) and start == 1 for name, start in zip(self.names, self.fiducial, strict=True)
        ]
        return np.where(is_own, np.maximum(parameters, LEAST_AMPLITUDE), parameters)


def _derivative(name: str, table: Derivative, collection: Collection, spectra: Spectra) -> Array:
    """Pixelised, with axes (pair, ℓ). Past its last multipole, which only leaks into the bands, it falls as 1/ℓ."""
    columns = (
        read_curves(str(table)) if isinstance(table, str | PathLike) else np.atleast_2d(np.asarray(table, float).T)
    )
    if len(columns) == 1:
        columns = np.array([np.arange(columns.shape[1]), columns[0]])
    if len(columns) - 1 != len(spectra.published) or not np.isfinite(columns).all():
        wanted = ", ".join(f"{spectra.names[i]} × {spectra.names[j]}" for i, j in spectra.published)
        raise InputError(
            f"The `derivative` {name} needs finite columns for ℓ and then {wanted}; it has {len(columns)}."
        )
    given, ell = columns[0], collection.geometry.scales
    low, high = spectra.bands[0].low, spectra.bands[-1].high - 1
    if given[0] > low or given[-1] < high or np.any(np.diff(given) <= 0):
        raise InputError(f"The `derivative` {name} must ascend through ℓ = {low} to {high}, the multipoles fitted.")
    beyond = np.minimum((given[-1] + 0.5) / (ell + 0.5), 1)
    rows = [np.interp(ell, given, column) * beyond for column in columns[1:]] + [0 * ell] * spectra.has_tracer
    return np.array(rows) * collection.response[spectra.indices]
