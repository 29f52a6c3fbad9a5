"""The bias that a method's weights put on each multipole, as a table and as a smooth template."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from darksignal_cli.core.results import NOT_IN_JSON, Estimate, Result
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import Runner
from darksignal_cli.experiments.multipoles.settings import MultipoleSettings
from darksignal_cli.experiments.multipoles.setup import MultipoleSetup, Sample, VolumeSummary
from darksignal_cli.experiments.multipoles.template import SmoothTemplate, fit_template
from darksignal_cli.experiments.multipoles.trials import TARGET_ERROR, Trials, check_trials, run_trials
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.survey_setup import DEFAULT_METHOD
from darksignal_cli.io.write.atomic import check_outputs
from darksignal_cli.io.write.provenance import provenance_cards
from darksignal_cli.io.write.tables import write_tables
from darksignal_cli.methods.method import MethodLike, as_method

FORMAT_VERSION = 1


@dataclass(frozen=True)
class MultipoleBias:
    """k is in h/Mpc, and powers in (Mpc/h)³. Each `_err` is a Monte Carlo error of 1σ."""

    ell: int
    k_min: float
    k_max: float
    k: float
    """The mean over the bin's volume."""
    power: float
    """The mocks' mean with perfect weights."""
    sigma: float
    """The Gaussian error of one measurement."""
    bias: Estimate
    """The power with the method's weights, less that with perfect ones."""
    bias_err: float
    bias_sigmas: float
    template: float
    radial: Estimate
    """The change from drawing the randoms' redshifts from the data, which is not the weights' doing."""
    radial_err: float
    radial_sigmas: float
    radial_template: float


@dataclass(frozen=True)
class MultipoleTransfer(Result):
    method: str
    mocks: int
    contamination: str
    volume: VolumeSummary
    multipoles: tuple[MultipoleBias, ...]
    templates: tuple[SmoothTemplate, ...]
    covariance: Array = field(metadata=NOT_IN_JSON, repr=False)
    bias_covariance: Array = field(metadata=NOT_IN_JSON, repr=False)
    """The first is of one measurement and the second of the Monte Carlo error, both in the order of `multipoles`."""

    def debias(self, powers: ArrayLike, *, radial: bool = False) -> Array:
        """Multipoles in the order of `multipoles`, less the weights' bias, and if `radial` that of shuffled randoms."""
        measured = np.asarray(powers, dtype=float)
        if measured.shape[-1:] != (len(self.multipoles),):
            raise InputError(f"Expected one power for each of {len(self.multipoles)} rows, not shape {measured.shape}.")
        return measured - [row.bias.value + radial * row.radial.value for row in self.multipoles]

    def write(self, path: str | Path) -> None:
        check_outputs([Path(path)], [file.path for file in self.provenance.files])
        columns = {
            each.name.upper(): [getattr(row, each.name) for row in self.multipoles] for each in fields(MultipoleBias)
        }
        terms = [
            (each.source, each.ell, *term)
            for each in self.templates
            for term in zip(each.powers, each.coefficients, strict=True)
        ]
        tables = {
            "MULTIPOLES": {
                name: np.array([getattr(v, "value", v) for v in values]) for name, values in columns.items()
            },
            "TEMPLATES": dict(
                zip(("SOURCE", "ELL", "POWER", "COEFFICIENT"), map(np.array, zip(*terms, strict=True)), strict=True)
            ),
            "COVARIANCE": {"MEASUREMENT": self.covariance, "MONTE_CARLO": self.bias_covariance},
        }
        cards = {"DSKIND": "multipoles", "DSFORMAT": FORMAT_VERSION, "DSMOCKS": self.mocks}
        cards |= {"DSZEFF": self.volume.z_effective, "DSBIAS": self.volume.bias, "DSFKP": self.volume.fkp_power}
        write_tables(Path(path), tables, cards | provenance_cards(self.provenance))


def multipole_transfer(
    sample: Sample,
    method: MethodLike = DEFAULT_METHOD,
    *,
    mocks: int | None = None,
    own_mocks: Sequence[str | Path] = (),
    contamination: str = "none",
    seed: int = 0,
    runner: Runner | None = None,
    **settings: Any,
) -> MultipoleTransfer:
    """A method's bias on P₀, P₂ and P₄. `settings` are the fields of `MultipoleSettings`.

    Without `mocks`, they are drawn until every Monte Carlo error is below 0.1σ. `own_mocks` are the paths of
    uncontaminated catalogues to use instead. With `contamination="fitted"`, our mocks have the data's selection.
    """
    method = as_method(method)
    if own_mocks and (mocks is not None or contamination != "none"):
        raise InputError("`own_mocks` are all used, as they are, so they take no `mocks` or `contamination`.")
    check_trials(method, len(own_mocks) or mocks)
    setup = MultipoleSetup.of(sample, MultipoleSettings(**settings), seed, own_mocks)

    def shortfall(trials: Trials) -> float:
        return max(np.max(trials.paired(row).bias.error / setup.sigma.ravel()) for row in (1, 2)) / TARGET_ERROR

    trials = run_trials(setup, [method], runner, mocks, shortfall, contamination=contamination)
    rows, templates = _tabulate(setup, trials)
    paired = trials.paired()
    return MultipoleTransfer(
        *setup.record(method=method.describe(), mocks=mocks, contamination=contamination, own_mocks=bool(own_mocks)),
        method.label,
        len(trials),
        contamination,
        setup.summary(),
        rows,
        templates,
        setup.covariance,
        np.atleast_2d(np.cov(paired.corrected - paired.clean, rowvar=False)) / len(trials),
    )


def _tabulate(setup: MultipoleSetup, trials: Trials) -> tuple[tuple[MultipoleBias, ...], tuple[SmoothTemplate, ...]]:
    edges, ells, sigma = setup.measurement.edges, setup.measurement.ells, setup.sigma
    k = 0.75 * np.diff(edges**4) / np.diff(edges**3)
    columns: list[Any] = [np.tile(k, len(ells)), trials.paired().clean.mean(axis=0), sigma.ravel()]
    templates = []
    for row, source in enumerate(("weights", "radial"), 1):
        paired = trials.paired(row)
        differences = (paired.corrected - paired.clean).reshape(len(trials), *sigma.shape)
        fits = [fit_template(source, ell, k, differences[:, n], sigma[n]) for n, ell in enumerate(ells)]
        bias, smooth = paired.bias, np.concatenate([fit(k) for fit in fits])
        columns += [bias.estimates(), bias.error, bias.value / sigma.ravel(), smooth]
        templates += fits
    labels = product(ells, pairwise(edges))
    rows = (MultipoleBias(ell, *ends, *rest) for (ell, ends), *rest in zip(labels, *columns, strict=True))
    return tuple(rows), tuple(templates)
