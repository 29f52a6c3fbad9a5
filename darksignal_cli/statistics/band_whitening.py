"""The Gaussian covariance of `Spectra` at any total power, applied without ever forming it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from darksignal_cli.geometry.base import Array, Flags
from darksignal_cli.statistics.spectra import Spectra
from darksignal_cli.statistics.windows import Windows

# No field's power, nor any combination's, is taken below this share of its usual level.
POWER_FLOOR = 1e-3


@dataclass(frozen=True, eq=False)
class BandWhitening:
    """If a band's total power is P = L·Lᵀ, a residual r becomes L⁻¹·r·L⁻ᵀ, whose elements are independent.

    `Windows.band_coupling` then gives their covariance between bands. L is lower triangular, so no element but the last
    depends on the tracer's own spectrum.
    """

    spectra: Spectra
    scale: Array
    """Of each field's usual power, with axes (band, field)."""
    across_bands: Array
    """Takes each pair's bands to unit covariance, with axes (pair, band, band). It is zero for those not used."""

    @classmethod
    def of(cls, windows: Windows, power: Array, used: Flags) -> Self:
        """`power` is a vector of usual total powers, and `used` has axes (pair, band)."""
        spectra, across = windows.spectra, np.zeros_like(windows.band_coupling)
        for number, (i, j) in enumerate(spectra.pairs):
            kept = np.ix_(used[number], used[number])
            coupling = windows.band_coupling[number][kept] * (1 + (i == j)) / spectra.overlaps[number] ** 2
            # Bands far narrower than the footprint resolves would make this singular.
            across[number][kept] = np.linalg.inv(np.linalg.cholesky(coupling + 1e-3 * np.diag(np.diag(coupling))))
        return cls(spectra, np.sqrt(np.diagonal(spectra.matrices(power), 0, -2, -1)), across)

    def roots(self, power: Array) -> Array:
        """L, with axes (…, band, field, field), for vectors of total power."""
        units = self.scale[:, :, None] * self.scale[:, None, :]
        strengths, directions = np.linalg.eigh(self.spectra.matrices(power) / units)
        return np.linalg.cholesky(
            units * (directions * np.maximum(strengths, POWER_FLOOR)[..., None, :] @ directions.mT)
        )

    def whiten(self, vectors: Array, power: Array) -> Array:
        """Residuals with axes (…, row, element), at the total power (…, element), brought to unit covariance."""
        inverse = np.linalg.inv(self.roots(power))[..., None, :, :, :]
        independent = self.spectra.by_pair(self._transformed(vectors, inverse))
        return np.einsum("pab,...pb->...pa", self.across_bands, independent).reshape(vectors.shape)

    def carry(self, residuals: Array, power: Array, other_power: Array) -> Array:
        """The residuals that the same random draws would have given at another total power."""
        return self._transformed(residuals, self.roots(other_power) @ np.linalg.inv(self.roots(power)))

    def _transformed(self, vectors: Array, matrices: Array) -> Array:
        return self.spectra.vector(matrices @ self.spectra.matrices(vectors) @ matrices.mT)
