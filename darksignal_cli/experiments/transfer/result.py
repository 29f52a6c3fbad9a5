"""The exported tables. Their fields, in upper case, are the columns of the FITS file."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from darksignal_cli.core.results import NOT_IN_JSON, Result
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import one_thread
from darksignal_cli.experiments.transfer.collection import Collection
from darksignal_cli.experiments.transfer.likelihood import DataVector
from darksignal_cli.experiments.transfer.selection import SelectionUncertainty
from darksignal_cli.experiments.transfer.trials import Powers
from darksignal_cli.geometry.base import Array
from darksignal_cli.io.write.atomic import check_outputs
from darksignal_cli.io.write.provenance import provenance_cards
from darksignal_cli.io.write.tables import write_tables
from darksignal_cli.mocks.recipe import SkySummary
from darksignal_cli.statistics.spectra import Spectra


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
    bin: str


@dataclass(frozen=True)
class CrossBias:
    """As `BandBias`, for two fields. Powers are over the mean product of their coverages."""

    field_1: str
    field_2: str
    ell_min: int
    ell_max: int
    signal: float
    transfer: float
    """The product of the two fields' transfers. A tracer's is 1."""
    transfer_err: float
    added: float
    """The false correlation: the bias that the transfer does not explain."""
    added_err: float
    bias: float
    bias_err: float
    sigma: float
    bias_sigmas: float
    measured: float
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
    bin: str


@dataclass(frozen=True)
class ScaleBias:
    ell: int
    bias: float
    bias_err: float
    bin: str


@dataclass(frozen=True, eq=False)
class Measurements:
    """What the tables were made from."""

    collection: Collection
    spectra: Spectra
    mocks: Powers
    data: Powers | None


@dataclass(frozen=True)
class TransferFunction(Result):
    """With several bins, `bands`, `separations` and `scales` hold each one's rows in turn. `sky` is the first's."""

    method: str
    mocks: int
    contamination: str
    sky: SkySummary | None
    bands: tuple[BandBias, ...]
    separations: tuple[RingBias, ...]
    scales: tuple[ScaleBias, ...] = field(metadata=NOT_IN_JSON, repr=False)
    cross: tuple[CrossBias, ...]
    withheld: str | None
    """Why there is no bias to subtract, if the mocks do not resemble the data. Every bias is then NaN."""
    measurements: Measurements = field(metadata=NOT_IN_JSON, repr=False, compare=False)

    def debias(self, band_powers: ArrayLike) -> Array:
        """Band powers of a map that this method corrected, without their bias. They follow `bands`, then `cross`."""
        self._check_not_withheld()
        powers = np.asarray(band_powers, dtype=float)
        bias = [row.bias for row in self.bands] + [row.bias for row in self.cross]
        if powers.shape[-1:] not in ((len(self.bands),), (len(bias),)):
            raise InputError(f"Expected one power for each of {len(self.bands)} bands, not shape {powers.shape}.")
        return powers - bias[: powers.shape[-1]]

    def data_vector(self, deconvolve: bool = False) -> DataVector:
        """The debiased spectra less shot noise, with their windows and covariance; `deconvolve` undoes the mask."""
        self._check_not_withheld()
        made = self.measurements
        with one_thread():
            return DataVector.of(made.collection, made.spectra, made.mocks, made.data, deconvolve)

    def selection(self) -> SelectionUncertainty:
        return SelectionUncertainty.of(self.measurements.collection, self.measurements.spectra)

    def write_sacc(self, path: str | Path, deconvolve: bool = False) -> None:
        self._check_output(path)
        cards = {key: value for key, value in provenance_cards(self.provenance).items() if key != "DSOPTS"}
        self.data_vector(deconvolve).write_sacc(Path(path), self.measurements.collection, cards)

    def write(self, path: str | Path, deconvolve: bool = False) -> None:
        self._check_output(path)
        parts: dict[str, Sequence[Any]] = {
            "BANDS": self.bands,
            "WTHETA": self.separations,
            "ELL": self.scales,
            "CROSS": self.cross,
        }
        tables = {
            name: {each.name.upper(): np.array([getattr(row, each.name) for row in rows]) for each in fields(rows[0])}
            for name, rows in parts.items()
            if rows
        }
        if deconvolve and not self.withheld:
            vector, start = self.data_vector(deconvolve), 0
            columns = {"": vector.values, "_BIAS": vector.bias, "_SIGMA": np.sqrt(np.diag(vector.covariance))}
            for name in ("BANDS", "CROSS")[: 1 + bool(self.cross)]:
                rows = slice(start, start := start + len(parts[name]))
                tables[name] |= {f"DECONVOLVED{suffix}": values[rows] for suffix, values in columns.items()}
        cards = {"DSKIND": "transfer", "DSMOCKS": self.mocks, "DSSIGNAL": self.sky and self.sky.spectrum}
        write_tables(Path(path), tables, cards | {"DSNOBIAS": self.withheld} | provenance_cards(self.provenance))

    def _check_output(self, path: str | Path) -> None:
        check_outputs([Path(path)], [file.path for file in self.provenance.files])

    def _check_not_withheld(self) -> None:
        if self.withheld:
            raise InputError(f"There is no bias to subtract: {self.withheld}")
