"""How far a method's weights move f_NL, the bias and fσ₈ that linear theory fits to the multipoles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from darksignal_cli.core.results import Verdict
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import Runner
from darksignal_cli.experiments.impact.verdict import (
    DEFAULT_MAX_BIAS,
    ParameterImpact,
    check_max_bias,
    parameter_gates,
    verdict_of,
)
from darksignal_cli.experiments.multipoles.settings import MultipoleSettings
from darksignal_cli.experiments.multipoles.setup import MultipoleSetup, Sample, VolumeSummary
from darksignal_cli.experiments.multipoles.trials import (
    NOT_TESTED,
    TARGET_ERROR,
    Trials,
    check_trials,
    run_trials,
)
from darksignal_cli.geometry.base import Array
from darksignal_cli.grading.controls.verdict import Graded
from darksignal_cli.grading.survey_setup import DEFAULT_METHOD
from darksignal_cli.methods.method import MethodLike, as_method
from darksignal_cli.statistics.jackknife import Jackknife
from darksignal_cli.statistics.projection import best_fit
from darksignal_cli.theory.cosmology import DELTA_C
from darksignal_cli.volume.clustering import kaiser_multipoles

PARAMETERS = ("fnl", "bias", "fsigma8")
# Closer than this, f_NL has next to no effect on the tracer.
LEAST_RESPONSE = 0.1
SELECTIONS = {
    "none": "The mocks are uncontaminated, so any contamination that the method leaves is not counted.",
    "fitted": "The mocks have the selection that the reference model fits to the data, chance correlations included.",
}


@dataclass(frozen=True)
class MultipoleImpact(Graded):
    method: str
    mocks: int
    contamination: str
    volume: VolumeSummary
    k_min: float
    k_max: float
    parameters: dict[str, ParameterImpact]
    radial: dict[str, ParameterImpact]
    """The shifts from drawing the randoms' redshifts from the data. They are not the weights' doing, nor gated."""


@dataclass(frozen=True, eq=False)
class LinearModel:
    """P(k, μ) = [b + 2δ_c (b − p) f_NL / α(k) + f μ²]² P_m(k) through the window, with σ₈ fixed and f = fσ₈/σ₈."""

    setup: MultipoleSetup
    p: float

    @cached_property
    def fiducial(self) -> dict[str, float]:
        """The true values of the parameters that the multipoles can tell apart."""
        clustering, settings = self.setup.clustering, self.setup.settings
        values = {"fnl": 0.0, "bias": clustering.bias, "fsigma8": clustering.growth_rate * self._sigma8}
        free = abs(clustering.bias - self.p) >= LEAST_RESPONSE, True, settings.rsd and len(settings.multipoles) > 1
        return {name: value for (name, value), is_free in zip(values.items(), free, strict=True) if is_free}

    def __call__(self, vector: Array) -> Array:
        clustering, window = self.setup.clustering, self.setup.measurement.window
        given = dict(zip(self.fiducial, vector, strict=True))
        f = given["fsigma8"] / self._sigma8 if "fsigma8" in given else clustering.growth_rate
        b = given["bias"] + 2 * DELTA_C * (given["bias"] - self.p) * given.get("fnl", 0) / self._alpha
        return window(kaiser_multipoles(b, f) * clustering.matter_at(window.k)).ravel()

    def shifts(self, bias: Jackknife) -> dict[str, ParameterImpact]:
        """The whole model is fitted to its true multipoles plus the bias, since it is quadratic in f_NL."""
        truth, covariance = np.array(list(self.fiducial.values())), self.setup.covariance
        at_truth = best_fit(self, truth, covariance, self(truth))[1]
        found, projector = best_fit(self, truth, covariance, self(truth) + bias.value)
        moved = Jackknife(found - truth + (bias.rows - bias.value) @ projector.T)
        sigmas = np.sqrt(np.diag(at_truth @ covariance @ at_truth.T))
        return {
            name: ParameterImpact(moved[n].estimate(), sigmas[n], moved.error[n], evaluated_at=truth[n])
            for n, name in enumerate(self.fiducial)
        }

    @cached_property
    def _sigma8(self) -> float:
        return self.setup.settings.cosmology.sigma8(self.setup.survey.effective_redshift)

    @cached_property
    def _alpha(self) -> Array:
        cosmology = self.setup.settings.cosmology
        return cosmology.alpha(self.setup.measurement.window.k * cosmology.h, self.setup.survey.effective_redshift)


def multipole_impact(
    sample: Sample,
    method: MethodLike = DEFAULT_METHOD,
    *,
    parameters: Sequence[str] = (),
    max_bias: float = DEFAULT_MAX_BIAS,
    fnl_p: float = 1.0,
    debiased: bool = False,
    blind: bool = False,
    contamination: str = "fitted",
    mocks: int | None = None,
    seed: int = 0,
    runner: Runner | None = None,
    **settings: Any,
) -> MultipoleImpact:
    """The shifts in fnl, bias and fsigma8, which are always fitted together. `parameters` picks those to gate.

    `settings` are the fields of `MultipoleSettings`. A `debiased` analysis subtracts the bias of uncontaminated mocks,
    and is gated on the rest. Without `mocks`, they are drawn until the verdict is decided and errors are below 0.1σ.
    """
    method = as_method(method)
    check_max_bias(max_bias)
    check_trials(method, mocks)
    if not 0 <= fnl_p <= 3:
        raise InputError(f"`fnl_p` must be from 0 to 3, not {fnl_p:g}.")
    if unknown := [name for name in parameters if name not in PARAMETERS]:
        raise InputError(f"For P(k), `parameter` takes {', '.join(PARAMETERS)}; not {unknown[0]!r}.")
    setup = MultipoleSetup.of(sample, MultipoleSettings(**settings), seed)
    model, edges = LinearModel(setup, fnl_p), setup.measurement.edges
    _check_can_fit(model, parameters)

    def gated(trials: Trials, row: int = 1) -> dict[str, ParameterImpact]:
        found = model.shifts(trials.paired(row).bias)
        return {name: each for name, each in found.items() if not parameters or name in parameters}

    def shortfall(trials: Trials) -> float:
        found = gated(trials)
        undecided = verdict_of("", parameter_gates(found, max_bias, debiased))[0] is Verdict.INCONCLUSIVE
        return max(2.0 * undecided, *(each.monte_carlo_error / each.sigma / TARGET_ERROR for each in found.values()))

    trials = run_trials(setup, [method], runner, mocks, shortfall, contamination=contamination)
    found = gated(trials)
    if debiased and contamination != "none":
        clean = gated(run_trials(setup, [method], runner, len(trials), shortfall, shuffled=False))
        found = _with_selection_error(found, clean)
    gates = parameter_gates(found, max_bias, debiased)
    verdict, reason = verdict_of(method.label, gates)
    if verdict is Verdict.PASS and contamination == "fitted" and (problem := setup.unlike_data(blind)):
        verdict, reason = Verdict.INCONCLUSIVE, problem
    volume = setup.summary(blind)
    options = {"parameters": parameters, "max_bias": max_bias, "fnl_p": fnl_p, "debiased": debiased, "blind": blind}
    radial = gated(trials, 2)
    if volume.bias is None:
        found, radial = (
            {name: replace(each, evaluated_at=None) for name, each in rows.items()} for rows in (found, radial)
        )
    return MultipoleImpact(
        *setup.record(method=method.describe(), mocks=mocks, contamination=contamination, **options),
        verdict,
        reason,
        (f"{method.label} on {len(trials)} mocks, for {edges[0]:g} ≤ k < {edges[-1]:g} h/Mpc",),
        NOT_TESTED,
        (volume.sentence(), SELECTIONS[contamination], f"The true f_NL is 0, p is {fnl_p:g}, and errors are Gaussian."),
        gates,
        method.label,
        len(trials),
        contamination,
        volume,
        edges[0],
        edges[-1],
        found,
        radial,
    )


def _check_can_fit(model: LinearModel, parameters: Sequence[str]) -> None:
    needs = {
        "fnl": f"a bias that differs from `fnl_p` by {LEAST_RESPONSE:g} or more",
        "fsigma8": "redshift distortions, and more `multipoles` than the monopole",
    }
    for name in parameters:
        if name not in model.fiducial:
            raise InputError(f"`parameter={name}` needs {needs[name]}.")
    if len(model.setup.measurement.edges) - 1 < len(PARAMETERS):
        raise InputError(f"The fit needs at least {len(PARAMETERS)} bins in k. Raise `kmax`, or lower `dk`.")


def _with_selection_error(
    found: Mapping[str, ParameterImpact], clean: Mapping[str, ParameterImpact]
) -> dict[str, ParameterImpact]:
    """What the contamination adds to the shift is not in the template that an analysis subtracts."""
    return {
        name: replace(
            each,
            selection_error=abs(each.bias.value - clean[name].bias.value),
            monte_carlo_error=float(np.hypot(each.monte_carlo_error, clean[name].monte_carlo_error)),
        )
        for name, each in found.items()
    }
