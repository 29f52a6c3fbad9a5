"""The exported tables. Their fields, in upper case, are the columns of the FITS file."""

from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from darksignal_cli.core.results import NOT_IN_JSON, Result
from darksignal_cli.errors import InputError
from darksignal_cli.geometry.base import Array
from darksignal_cli.io.write.atomic import check_outputs
from darksignal_cli.io.write.provenance import provenance_cards
from darksignal_cli.io.write.tables import write_tables
from darksignal_cli.mocks.recipe import SkySummary


@dataclass(frozen=True)
class BandBias:
    """Powers are pseudo-C_ℓ / mean(coverage²) over the sky, averaged over the modes. Errors are Monte Carlo."""

    ell_min: int
    ell_max: int
    signal: float
    transfer: float
    transfer_err: float
    added: float
    added_err: float
    bias: float
    """The corrected map's power less that of the signal and noise."""
    bias_err: float
    sigma: float
    """The statistical error of one measurement."""
    bias_sigmas: float
    shift_if_doubled: float
    """How the bias changes if the signal has twice the power assumed."""
    shift_if_doubled_err: float
    shift_if_steeper: float
    shift_if_steeper_err: float
    measured: float
    """The corrected data's power, shot noise included."""
    debiased: float


@dataclass(frozen=True)
class RingBias:
    """Separations are in degrees, or in pixels on a flat map."""

    theta_min: float
    theta_max: float
    bias: float
    bias_err: float
    sigma: float
    bias_sigmas: float


@dataclass(frozen=True)
class ScaleBias:
    ell: int
    bias: float
    bias_err: float


@dataclass(frozen=True)
class TransferFunction(Result):
    method: str
    mocks: int
    contamination: str
    sky: SkySummary | None
    bands: tuple[BandBias, ...]
    separations: tuple[RingBias, ...]
    scales: tuple[ScaleBias, ...] = field(metadata=NOT_IN_JSON, repr=False)

    def debias(self, band_powers: ArrayLike) -> Array:
        """Band powers of a map that this method corrected, without their bias."""
        powers = np.asarray(band_powers, dtype=float)
        if powers.shape[-1:] != (len(self.bands),):
            raise InputError(f"Expected one power for each of {len(self.bands)} bands, not shape {powers.shape}.")
        return powers - [band.bias for band in self.bands]

    def write(self, path: str | Path) -> None:
        check_outputs([Path(path)], [file.path for file in self.provenance.files])
        parts = {
            "BANDS": (BandBias, self.bands),
            "WTHETA": (RingBias, self.separations),
            "ELL": (ScaleBias, self.scales),
        }
        tables = {
            name: {each.name.upper(): np.array([getattr(row, each.name) for row in rows]) for each in fields(kind)}
            for name, (kind, rows) in parts.items()
        }
        cards = {"DSKIND": "transfer", "DSMOCKS": self.mocks, "DSSIGNAL": self.sky and self.sky.spectrum}
        write_tables(Path(path), tables, cards | provenance_cards(self.provenance))
