"""The linear power spectrum of a tracer in redshift space."""

from dataclasses import dataclass

import numpy as np

from darksignal_cli.geometry.base import Array


@dataclass(frozen=True, eq=False)
class Clustering:
    """P(k, μ) = (b + f μ²)² P_m(k) (Kaiser 1987), at one redshift. `matter` is P_m at the ascending `k`."""

    k: Array
    matter: Array
    bias: float
    growth_rate: float

    def matter_at(self, k: Array) -> Array:
        return np.exp(np.interp(np.log(np.maximum(k, 1e-30)), np.log(self.k), np.log(self.matter), -np.inf, -np.inf))

    def power(self, k: Array, mu: Array | float) -> Array:
        return (self.bias + self.growth_rate * mu**2) ** 2 * self.matter_at(k)

    def multipoles(self, k: Array) -> Array:
        return kaiser_multipoles(self.bias, self.growth_rate) * self.matter_at(k)


def kaiser_multipoles(b: Array | float, f: float) -> Array:
    """The multipoles 0, 2 and 4 of (b + f μ²)², with axes (multipole, element of b)."""
    b = np.atleast_1d(b)
    return np.array([b**2 + 2 / 3 * b * f + f**2 / 5, 4 / 3 * b * f + 4 / 7 * f**2, np.full(len(b), 8 / 35 * f**2)])
