"""Grading fixed weights on the evidence supplied."""

from dataclasses import dataclass

import numpy as np

from darksignal_cli.core.inputs import Inputs
from darksignal_cli.core.results import Verdict
from darksignal_cli.errors import InputError
from darksignal_cli.experiments.audit.weights_tier import WeightEvidence, examine_weights
from darksignal_cli.experiments.controls.gates import Gates
from darksignal_cli.experiments.controls.verdict import DEFAULT_MOCKS, SCOPE, Controls, Graded, controls
from darksignal_cli.experiments.runner import Runner
from darksignal_cli.experiments.scene import Scene
from darksignal_cli.geometry.bands import gate_bands
from darksignal_cli.methods.method import MethodLike, as_method
from darksignal_cli.simulation.matched_sky import Assumptions

LOW_END = 0.1


@dataclass(frozen=True)
class Audit(Graded):
    tier: int
    weights: WeightEvidence
    controls: Controls | None


def audit(
    inputs: Inputs,
    method: MethodLike | None = None,
    *,
    fitted_on_these_templates: bool = False,
    gates: Gates | str = "default",
    mocks: int = DEFAULT_MOCKS,
    lmin: int | None = None,
    lmax: int | None = None,
    debiased: bool = False,
    assume: Assumptions | None = None,
    seed: int = 0,
    runner: Runner | None = None,
) -> Audit:
    """Grade the weights that `inputs` was loaded with."""
    if inputs.weight_map is None:
        raise InputError("There are no weights to audit. Load them with load(weights=…).")
    scene, weights = Scene.of(inputs, assume, seed), inputs.weight_map
    limits = gates if isinstance(gates, Gates) else Gates.named(gates)
    known = scene.survey is not None or scene.assumed.spectrum is not None
    spectrum = scene.sky.spectrum.scaled(1.0 if known else LOW_END)
    evidence = examine_weights(
        inputs.footprint, weights.values, spectrum, gate_bands(inputs.footprint.geometry, lmin, lmax), seed
    )
    declared = weights.least_squares or fitted_on_these_templates
    whole = all(row.whole_bound <= limits.max_transfer_deficit for row in evidence.bands)
    remainder = all(
        row.remainder_bound <= limits.max_transfer_deficit
        and (debiased or row.forced_loss.high <= limits.max_forced_loss)
        for row in evidence.bands
    )
    verdict, reason = (Verdict.INCONCLUSIVE, "weights and templates alone cannot bound what these weights erased.")
    if weights.invalid:
        verdict, reason = Verdict.FAIL, f"the weights are invalid: {weights.invalid}."
    elif weights.lost_variance == 0 and (whole or (declared and remainder)):
        verdict, reason = (Verdict.PASS, "for preservation only, these weights lose no more than linear regression.")
    graded = None
    if method is not None and not weights.invalid:
        if scene.survey is None:
            raise InputError("--method needs --data, to check that it reproduces the weights.")
        refit = as_method(method).correct(scene.survey, seed).weights
        if refit is None or not np.allclose(refit, weights.values, rtol=1e-4):
            verdict, reason = Verdict.INCONCLUSIVE, "the method does not reproduce these weights."
        else:
            graded = controls(
                inputs,
                method,
                gates=limits,
                mocks=mocks,
                lmin=lmin,
                lmax=lmax,
                debiased=debiased,
                assume=assume,
                seed=seed,
                runner=runner,
            )
            verdict, reason = graded.verdict, graded.reason
    return Audit(
        *scene.record(),
        verdict,
        reason,
        ("what the weights can have erased", *(graded.tested if graded else ())),
        ("Whether contamination is left in the map.", SCOPE),
        (f"The signal's power is at least {1.0 if known else LOW_END:g} times {spectrum.origin}.",),
        graded.gates if graded else (),
        3 if graded else 1,
        evidence,
        graded,
    )
