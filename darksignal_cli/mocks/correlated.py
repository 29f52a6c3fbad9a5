"""Several correlated fields on the sphere, solved and drawn by GLASS (Tessore et al. 2023)."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array, Geometry

# Fields are kept this far from perfect correlation, which rounding would take past it.
MIN_INDEPENDENCE = 1e-6


@dataclass(frozen=True, eq=False)
class CorrelatedFields:
    geometries: Sequence[Geometry]
    transformations: Sequence[Any]
    gaussian_spectra: Sequence[Array]
    """In GLASS's order."""

    @classmethod
    def of(cls, geometries: Sequence[Geometry], spectra: Array, lognormal: Sequence[bool]) -> Self:
        """`spectra` has axes (field, field, ℓ from 0). A field that is not `lognormal` is Gaussian."""
        import glass

        kinds = [glass.grf.Lognormal() if each else glass.grf.Normal() for each in lognormal]
        order = tuple(glass.spectra_indices(len(kinds)).T)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            # The solver's test is on relative errors, which a cross-spectrum that passes through zero never meets.
            warnings.filterwarnings("ignore", "Gaussian spectrum")
            solved = np.array(glass.solve_gaussian_spectra(kinds, list(realisable(spectra)[order])))
        if not np.isfinite(solved).all():
            raise InputError("No density contrast has this much power: check the spectra.")
        gaussian = np.zeros_like(spectra)
        gaussian[order] = gaussian[order[::-1]] = solved
        return cls(geometries, kinds, list(realisable(gaussian)[order]))

    def __call__(self, rng: np.random.Generator) -> list[Array]:
        """Each field on its own pixels."""
        import glass

        skies = glass.generate(self.transformations, self.gaussian_spectra, self.geometries[0].max_scale // 2, rng=rng)
        return [sky[geometry.pixels] for sky, geometry in zip(skies, self.geometries, strict=True)]


def realisable(spectra: Array) -> Array:
    """The same auto-spectra, with correlations weakened at any ℓ where no fields could have them."""
    by_ell = np.moveaxis(spectra, -1, 0)
    amplitudes = np.sqrt(np.maximum(np.diagonal(by_ell, 0, 1, 2), 0))
    units, identity = amplitudes[:, :, None] * amplitudes[:, None, :], np.eye(len(spectra))
    between = np.divide(by_ell, units, out=np.zeros_like(by_ell), where=units > 0) * (1 - identity)
    shrinkage = (1 - MIN_INDEPENDENCE) / np.maximum(-np.linalg.eigvalsh(between)[:, 0], 1 - MIN_INDEPENDENCE)
    return np.moveaxis(units * (identity + between * shrinkage[:, None, None]), 0, -1)
