"""The debiased spectra as a likelihood needs them: values, band windows and a full covariance."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from darksignal_cli.experiments.transfer.collection import Collection
from darksignal_cli.experiments.transfer.trials import Powers, beyond_chance
from darksignal_cli.geometry.base import Array
from darksignal_cli.io.write.atomic import atomic_path
from darksignal_cli.statistics.band_whitening import BandWhitening
from darksignal_cli.statistics.protocol import PairedMocks
from darksignal_cli.statistics.spectra import Spectra
from darksignal_cli.statistics.windows import Windows


@dataclass(frozen=True, eq=False)
class DataVector:
    """Vectors run over `spectra.published`, and within each pair over the bands. Shot noise is subtracted."""

    spectra: Spectra
    values: Array
    """Debiased. Before there are data, the mean of the clean mocks."""
    bias: Array
    windows: Array
    """With axes (pair, band, ℓ from 0). Applied to a theory C_ℓ, they give the mean of `values`."""
    statistical: Array
    selection: Array
    """These two covariances add up to `covariance`."""
    deconvolved: bool

    @classmethod
    def of(cls, collection: Collection, spectra: Spectra, mocks: Powers, data: Powers | None, deconvolve: bool) -> Self:
        """`mocks` has axes (mock, version, …), for the versions of `MockPlan.versions`."""
        windows, count = Windows(spectra), len(spectra.published) * len(spectra.bands)
        clean, corrected, linear = np.moveaxis(mocks.signal(windows), 1, 0)
        bias = PairedMocks(clean, corrected).bias.value
        statistical = _covariance(windows, corrected, *mocks.total.mean(axis=0)[:2])
        statistical += np.cov(corrected - clean, rowvar=False) / len(clean)
        values, selection = clean.mean(axis=0), np.zeros_like(statistical)
        if data is not None:
            values, draws = data.signal(windows)[0] - bias, Powers.of_baselines(collection, spectra).signal(windows)
            missed = values - (draws.mean(axis=0) - PairedMocks(clean, linear).bias.value)
            left = beyond_chance(missed, np.std(corrected - linear, axis=0))
            selection = np.cov(draws, rowvar=False) + np.outer(left, left)

        mixing = (
            windows.deconvolution() if deconvolve else np.tile(np.eye(len(spectra.bands)), (len(spectra.pairs), 1, 1))
        )
        full = block_diag(*mixing)[:count]
        theory_windows = mixing @ windows.matrix * collection.response[spectra.indices][:, None]
        statistical, selection = (full @ each @ full.T for each in (statistical, selection))
        return cls(
            spectra,
            full @ values,
            full @ bias,
            theory_windows[: len(spectra.published)],
            statistical,
            selection,
            deconvolve,
        )

    @property
    def covariance(self) -> Array:
        return self.statistical + self.selection

    def write_sacc(self, path: Path, collection: Collection, metadata: dict[str, Any]) -> None:
        import sacc

        spectra, store = self.spectra, sacc.Sacc()
        ell = np.arange(self.windows.shape[-1])
        for number, name in enumerate(spectra.names):
            if number == spectra.bins:
                store.add_tracer("Map", name, spin=0, quantity="cmb_convergence", ell=ell, beam=np.ones(len(ell)))
            elif collection.theory:
                sample = collection.theory.samples[number]
                store.add_tracer("NZ", name, sample.z, sample.nz, spin=0, quantity="galaxy_density")
            else:
                store.add_tracer("Misc", name, quantity="galaxy_density")
        centres = [np.average(ell[b.low : b.high], weights=2 * ell[b.low : b.high] + 1) for b in spectra.bands]
        for (i, j), values, window in zip(spectra.published, spectra.by_pair(self.values), self.windows, strict=True):
            # sacc names the CMB first in a cross-spectrum's type, and the tracers follow that order.
            kind, first, second = (
                ("galaxy_density_cl", i, j) if j < spectra.bins else ("cmbGalaxy_convergenceDensity_cl", j, i)
            )
            names = spectra.names[first], spectra.names[second]
            store.add_ell_cl(kind, *names, centres, values, window=sacc.BandpowerWindow(ell, window.T))
        store.add_covariance(self.covariance)
        store.metadata |= metadata | {"deconvolved": self.deconvolved}
        with atomic_path(path) as temporary:
            store.save_fits(str(temporary))


def _covariance(windows: Windows, corrected: Array, clean_power: Array, corrected_power: Array) -> Array:
    """Of the corrected mocks, scaled up by the power that they lost, since debiasing restores no information.

    With many bins there are more elements than mocks. So the mocks are whitened by the Gaussian covariance, and what
    correlations remain are shrunk toward zero by as much as their noise warrants (Ledoit & Wolf 2004).
    """
    from sklearn.covariance import ledoit_wolf

    whitening = BandWhitening.of(windows, clean_power, np.ones(windows.matrix.shape[:2], bool))
    white = whitening.whiten(corrected - corrected.mean(axis=0), corrected_power)
    spread, colouring = (
        white.std(axis=0, ddof=1),
        np.linalg.inv(whitening.whiten(np.eye(len(clean_power)), clean_power)),
    )
    correlation = ledoit_wolf(white / white.std(axis=0), assume_centered=True)[0]
    return colouring.T @ (correlation * np.outer(spread, spread)) @ colouring
