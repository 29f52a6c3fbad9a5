"""Band powers as a statistic."""

from collections.abc import Sequence
from dataclasses import dataclass

from darksignal_cli.core.survey import Footprint
from darksignal_cli.geometry.bands import Band, band_means, weighted_modes
from darksignal_cli.geometry.base import Array


@dataclass(frozen=True, eq=False)
class BandPowers:
    """The pseudo-spectrum of one map, C_b = ⟨|a_ℓm[W·δ]|²⟩_b / ⟨W²⟩, for the coverage W (Hivon et al. 2002).

    The first mean is over the modes of band b, and the second over the whole sky. Shot noise is included.
    """

    footprint: Footprint
    bands: Sequence[Band]

    @property
    def labels(self) -> Sequence[str]:
        return [band.label for band in self.bands]

    def __call__(self, maps: Sequence[Array]) -> Array:
        return self.from_modes(weighted_modes(self.footprint.geometry, self.footprint.coverage, maps)[0])

    def from_modes(self, modes: Array) -> Array:
        """From a map's `weighted_modes`, where several statistics share one transform."""
        return band_means(self.footprint.geometry, self.bands, modes**2)
