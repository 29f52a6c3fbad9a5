"""Grading fixed weights on the evidence supplied. The tiers are cumulative: a FAIL stands when more is given."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from darksignal_cli.core.inputs import Inputs, WeightMap
from darksignal_cli.core.results import NOT_IN_JSON, Verdict
from darksignal_cli.core.survey import Footprint
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import Runner, one_thread
from darksignal_cli.geometry.base import Array
from darksignal_cli.geometry.sphere import transform_threads
from darksignal_cli.grading.audit import findings, signal_findings, statements
from darksignal_cli.grading.audit.auditor import Auditor
from darksignal_cli.grading.audit.blind import hide_data, hide_weights
from darksignal_cli.grading.audit.data_tier import DataEvidence
from darksignal_cli.grading.audit.expectations import Expectations
from darksignal_cli.grading.audit.findings import Finding
from darksignal_cli.grading.audit.next_steps import next_steps
from darksignal_cli.grading.audit.real_signal import RealSignal
from darksignal_cli.grading.audit.reproduction import Reproduction, reproduce
from darksignal_cli.grading.audit.weights_tier import Risk, WeightEvidence
from darksignal_cli.grading.controls.verdict import Controls, Graded, grade_method
from darksignal_cli.grading.diagnosis.view import SkyView
from darksignal_cli.grading.dipole_gates import with_weights_dipole
from darksignal_cli.grading.gates import GateResult, Gates
from darksignal_cli.grading.options import DEFAULT_MOCKS, GradingOptions
from darksignal_cli.grading.slopes import SlopeEvidence
from darksignal_cli.grading.survey_setup import SurveySetup
from darksignal_cli.grading.tracer.evidence import TracerEvidence
from darksignal_cli.io.tracer import Tracer
from darksignal_cli.methods.method import Method, MethodLike, as_method
from darksignal_cli.mocks.matched_recipe import Assumptions


@dataclass(frozen=True)
class Audit(Graded):
    tier: int
    """1 for weights and templates, 2 with the data, and 3 with a method that reproduces the weights."""
    risk: Risk
    risk_reason: str
    signal_sd_to_pass: float
    """The signal s.d. a pixel above which the first tier's bound is within the gates."""
    next_steps: tuple[str, ...]
    limits: Gates
    weights: WeightEvidence
    data: DataEvidence | None
    reproduction: Reproduction | None
    controls: Controls | None
    footprint: Footprint = field(metadata=NOT_IN_JSON, repr=False)
    maps: dict[str, Array] = field(metadata=NOT_IN_JSON, repr=False)
    tracer: TracerEvidence | None = field(default=None, kw_only=True)
    slopes: SlopeEvidence | None = field(default=None, kw_only=True)
    """With data and no tracer."""
    left_out: tuple[str, ...] = field(default=(), kw_only=True)
    """Templates that hold signal, or may, and that the weights do not follow. The other tests ignore them."""
    sky: SkyView | None = field(default=None, metadata=NOT_IN_JSON, repr=False, kw_only=True)


def audit(
    inputs: Inputs,
    method: MethodLike | None = None,
    *,
    tracer: Tracer | None = None,
    fitted_on_these_templates: bool = False,
    gates: Gates | str = "default",
    mocks: int = DEFAULT_MOCKS,
    lmin: int | None = None,
    lmax: int | None = None,
    debiased: bool = False,
    blind: bool = False,
    assume: Assumptions | None = None,
    seed: int = 0,
    runner: Runner | None = None,
    tests: int = 1,
    advise: bool = True,
) -> Audit:
    """Grade the weights that `inputs` was loaded with. `method` is the corrector said to have made them.

    `tracer` comes from `load_tracer`. With `advise`, remedies are tried, to fill in `next_steps`.
    """
    options = GradingOptions.of(gates, mocks, lmin, lmax, debiased, runner, tests)
    if not isinstance(inputs, Inputs) or inputs.weight_map is None:
        raise InputError("There are no weights to audit. Load them with load(weights=…).")
    if options.limits.paper:
        raise InputError("The paper's gates grade methods, not fixed weights. Use them with `controls`.")
    weight_map, method = inputs.weight_map, None if method is None else as_method(method)
    if inputs.survey and not inputs.survey.multiplicative:
        inputs = replace(inputs, survey=replace(inputs.survey, multiplicative=True), world=None)
    bands, cores = options.bands(inputs.footprint.geometry), options.runner.processes
    with one_thread(), transform_threads(cores):
        signal = RealSignal.of(inputs, tracer, bands, seed, tests)
        setup = SurveySetup.of(signal.inputs, assume, seed, blind)
        null = None if setup.survey is None or weight_map.invalid else Expectations.of(setup, bands, mocks, cores)
        auditor = Auditor(setup, bands, options.limits, debiased, null, tests)
        result = _graded(auditor, signal, weight_map, method, fitted_on_these_templates, options)
        if not advise:
            return result
        scales: dict[str, Any] = {"lmin": lmin, "lmax": lmax, "debiased": debiased, "gates": options.limits}
        again = partial(
            audit, tracer=tracer, blind=blind, assume=assume, seed=seed, runner=runner, advise=False, **scales
        )
        return replace(result, next_steps=next_steps(result, auditor, weight_map, again))


def _graded(
    auditor: Auditor,
    signal: RealSignal,
    weight_map: WeightMap,
    method: Method | None,
    fitted_on_these_templates: bool,
    options: GradingOptions,
) -> Audit:
    setup, limits, debiased = auditor.setup, auditor.limits, auditor.debiased
    missing = [name for name in weight_map.fitted_templates if name not in signal.given.footprint.template_names]
    declared = (weight_map.least_squares or fitted_on_these_templates) and not missing
    data = reproduction = graded = None
    found: list[GateResult] = []
    maps = {"Weights": weight_map.values}
    weights, finding, risk, why = auditor.first_tier(weight_map.values, declared, weight_map.lost_variance)
    if auditor.null:
        data, found, finding = auditor.second_tier(weight_map.values, weights)
        maps["Weights / the default corrector's"] = weight_map.values / auditor.null.reference.weights  # type: ignore[operator]
    if weight_map.invalid:
        finding = Finding(Verdict.FAIL, f"{weight_map.name} does not hold valid weights: {weight_map.invalid}.")
        risk, why = "high", "they are invalid"
    elif method is not None and auditor.null:
        reproduction = reproduce(setup, method, weight_map.values, auditor.bands, options.runner)
        if reproduction.reproduced:
            graded = grade_method(setup, method, options, thorough=True)
        finding = auditor.capped(
            findings.from_method(finding, found, method.label, graded), weights, limits.max_transfer_deficit
        )

    traced, slopes, of_signal, finding = auditor.real_signal(signal, finding, weights)
    found += of_signal
    if method is not None and setup.survey is None and not weight_map.invalid:
        as_selection = replace(signal.inputs, fitted_response=1 / weight_map.values - 1)
        graded = grade_method(SurveySetup.of(as_selection, setup.assumed, setup.seed), method, options, thorough=True)
        finding = findings.from_method_without_data(finding, method.label, graded)

    by_band = auditor.by_band(finding, found, weights, declared, graded, method is not None)
    found += [gate for gate in graded.gates if gate.source != "mocks"] if graded else []
    to_pass = auditor.signal_sd * np.sqrt(findings.passing_power(weights, declared, limits))
    said = statements.Statements(auditor.setup, limits, weights, data, graded if data else None, declared, debiased)
    hidden = setup.blind and setup.survey is not None
    result = Audit(
        *setup.record(
            **options.describe(),
            blind=setup.blind,
            fitted_on_these_templates=fitted_on_these_templates,
            **({"method": method.describe()} if method else {}),
        ),
        finding.verdict,
        finding.reason,
        said.tested() + signal_findings.tested(traced, slopes) + (graded.tested if graded and not data else ()),
        signal_findings.not_tested(said.not_tested(options.cuts_scales), traced, signal.left_out),
        said.assumptions(auditor.signal_sd, to_pass)
        + signal_findings.assumptions(traced)
        + (graded.assumptions if graded and not data else ()),
        tuple(found),
        1 if data is None else 3 if graded else 2,
        risk,
        why,
        np.nan if hidden else to_pass,
        (),
        limits,
        hide_weights(weights) if hidden else weights,
        hide_data(data) if hidden and data else data,
        reproduction,
        graded,
        setup.footprint,
        maps,
        tracer=traced,
        slopes=slopes,
        left_out=tuple(signal.left_out),
        sky=SkyView.of(setup, weight_map.values),
        bands=by_band,
        outliers=setup.outliers,
        resemblance=auditor.resemblance,
    )
    return result if weight_map.invalid else with_weights_dipole(result, setup, weight_map.values, options, declared)
