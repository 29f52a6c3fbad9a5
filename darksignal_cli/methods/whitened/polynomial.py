"""A gentle response in many templates at once: a polynomial whose prior falls off with its degree.

    f(x) = Σ_α θ_α Πᵢ Pᵢ,αᵢ(xᵢ),    Var θ_α = s · c^(templates in α − 1) · Πᵢ ρᵢ^αᵢ,

where the Pᵢ are orthonormal over the footprint. It is a Gaussian process with one length scale ρᵢ for each template,
cut to a finite basis. The evidence sets s, c and the ρᵢ, so many effects that are each too weak can enter together.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
import scipy
from scipy.linalg import lapack

from darksignal_cli.geometry.base import Array, Index
from darksignal_cli.methods.whitened.terms import POLYNOMIALS, Feature, Features

# The highest degree in several templates, and in one alone.
JOINT_DEGREE, OWN_DEGREE = 3, 6
# The means and the precisions of the Gaussian priors on log s (over the data's variance), log ρ and log c.
LOG_SIZE, LOG_DECAY, LOG_COUPLING = (-3.0, 0.1), (-1.5, 0.5), (-0.5, 0.5)
# A column with fewer degrees of freedom than this is not worth evaluating.
IDLE_COLUMN = 0.02


# (bin, power).
POWERS = POLYNOMIALS[:, :1].astype(float) ** np.arange(OWN_DEGREE + 1)


@dataclass(frozen=True, eq=False)
class Polynomial:
    """`degrees` is (column, input). `bases` is (input, degree, power): each Pᵢ in powers of `Feature.place`."""

    inputs: tuple[int, ...]
    degrees: Index
    bases: Array
    parameters: Array
    precisions: Array

    kind = "polynomial"

    @classmethod
    def on(cls, features: Features, inputs: tuple[int, ...], variance: float) -> Self:
        """Every column on offer, with the prior that is expected of data of this variance."""
        count, single = len(inputs), np.eye(len(inputs), dtype=int)
        joint = (combinations_with_replacement(range(count), total) for total in range(1, JOINT_DEGREE + 1))
        rows = [np.bincount(each, minlength=count) for total in joint for each in total]
        degrees = np.vstack([rows, *(single * degree for degree in range(JOINT_DEGREE + 1, OWN_DEGREE + 1))])
        bases = np.array([_orthonormal_basis(features[number]) for number in inputs])
        precisions = np.exp(-_prior_design(degrees) @ _hyperprior(count)[0]) / variance
        return cls(inputs, degrees, bases, np.zeros(len(degrees)), precisions)

    def columns(self, features: Features) -> Array:
        """(pixel, column)."""
        factors = self._factors(features, OWN_DEGREE)
        rows = np.empty((len(self.degrees), factors.shape[2]), np.float32)
        for row, (first, *others) in zip(rows, self._places, strict=True):
            np.multiply(factors[first], factors[others[0]] if others else 1, out=row)
            for other in others[1:]:
                row *= factors[other]
        return rows.T

    def values(self, features: Features) -> Array:
        """columns · parameters, with the columns that differ only in their last factor summed first."""
        alone, heads, sums = self._grouped
        total = sum(table.take(features[number].bins) for number, table in zip(self.inputs, alone, strict=True))
        factors = self._factors(features, JOINT_DEGREE - 1)
        for head, row in zip(heads, sums @ factors.reshape(sums.shape[1], -1), strict=True):
            for place in head:
                row *= factors[place]
            total += row
        return np.asarray(total)

    @cached_property
    def _tables(self) -> Array:
        """Each Pᵢ above the constant, as (input, degree − 1, bin)."""
        return (self.bases[:, 1:] @ POWERS.T).astype(np.float32)

    @cached_property
    def _places(self) -> list[tuple[tuple[int, int], ...]]:
        """Where each column's factors lie in the tables."""
        return [tuple((i, degree - 1) for i, degree in enumerate(own) if degree) for own in self.degrees.tolist()]

    @cached_property
    def _grouped(self) -> tuple[Array, list[tuple[tuple[int, int], ...]], Array]:
        """The sum in each input alone (input, bin); the leading factors of the rest; and what multiplies those."""
        alone = np.zeros(self._tables.shape[::2], np.float32)
        heads = list(dict.fromkeys(places[:-1] for places in self._places if len(places) > 1))
        sums = np.zeros((len(heads), len(self.inputs), JOINT_DEGREE - 1), np.float32)
        for (*head, last), parameter in zip(self._places, self.parameters.tolist(), strict=True):
            if head:
                sums[heads.index(tuple(head)), *last] = parameter
            else:
                alone[last[0]] += parameter * self._tables[last]
        return alone, heads, sums.reshape(len(heads), len(self.inputs) * (JOINT_DEGREE - 1))

    def _factors(self, features: Features, highest: int) -> Array:
        """(input, degree − 1, pixel)."""
        tables = zip(self.inputs, self._tables[:, :highest], strict=True)
        return np.array([table.take(features[number].bins, axis=1) for number, table in tables])

    def only(self, columns: Index) -> Self:
        own = {name: getattr(self, name)[columns] for name in ("degrees", "parameters", "precisions")}
        return replace(self, **own)

    def scaled(self, share: float) -> Self:
        """share × f, with a prior to match."""
        return replace(self, parameters=self.parameters * share, precisions=self.precisions / share)


def fit_polynomial(polynomial: Polynomial, gram: Array, variance: float) -> tuple[Polynomial, float, Array]:
    """With the best prior, from the Gram matrix of whitened [data, columns].

    Also its log evidence, and each column's degrees of freedom.
    """
    design, (centre, precision) = _prior_design(polynomial.degrees), _hyperprior(len(polynomial.inputs))
    width = 1 / np.sqrt(precision + np.abs(design).mean(axis=0) ** 2 * 8)

    def solved(logs: Array) -> tuple[float, Array, Array, Array]:
        """The log evidence, and the posterior's means and variances in units of the prior's s.d., and those."""
        spread = np.sqrt(variance * np.exp(design @ logs))
        root = np.linalg.cholesky(gram[1:, 1:] * np.outer(spread, spread) + np.eye(len(spread)))
        inverse = lapack.dtrtri(root, lower=True)[0]
        pulls = inverse @ (spread * gram[1:, 0])
        evidence = pulls @ pulls / 2 - np.log(np.diag(root)).sum() - precision @ (logs - centre) ** 2 / 2
        return float(evidence), pulls @ inverse, np.einsum("ij,ij->j", inverse, inverse), spread

    def loss(steps: Array) -> tuple[float, Array]:
        logs = centre + width * steps
        evidence, means, variances, _ = solved(logs)
        return -evidence, width * (precision * (logs - centre) - (means**2 + variances - 1) @ design / 2)

    bounds = [(-12 / width[0], 4 / width[0]), *((-6 / each, 2 / each) for each in width[1:])]
    options = {"maxfun": 16, "gtol": 0.5}
    best = scipy.optimize.minimize(
        loss, np.zeros(len(centre)), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    evidence, means, variances, spread = solved(centre + width * best.x)
    return replace(polynomial, parameters=spread * means, precisions=spread**-2), evidence, 1 - variances


def _prior_design(degrees: Index) -> Array:
    """log Var θ = this (column, hyperparameter) · [log s, each log ρ, log c]."""
    return np.column_stack([np.ones(len(degrees)), degrees, np.count_nonzero(degrees, axis=1) - 1])


def _hyperprior(inputs: int) -> Array:
    return np.array([LOG_SIZE, *[LOG_DECAY] * inputs, LOG_COUPLING]).T


def _orthonormal_basis(feature: Feature) -> Array:
    """A template with few distinct values has fewer polynomials. The ridge takes the rest to zero."""
    moments = POWERS.T * feature.counts @ POWERS / len(feature.bins)
    return np.linalg.inv(np.linalg.cholesky(moments + np.diag(1e-6 * np.diag(moments) + 1e-6)))
