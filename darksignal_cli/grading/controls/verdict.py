"""Grading a method on the five controls."""

import math
from dataclasses import dataclass

from darksignal_cli.core.results import Result, Verdict
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import Runner
from darksignal_cli.geometry.bands import gate_bands
from darksignal_cli.grading.controls.figures import FORCED_LOSS, ControlFigures
from darksignal_cli.grading.controls.sequential import FIRST_LOOK, Evidence, gather_evidence, is_broken, is_thin
from darksignal_cli.grading.controls.trials import ControlsPlan
from darksignal_cli.grading.gates import GateResult, Gates
from darksignal_cli.grading.survey_setup import DEFAULT_METHOD, Source, SurveySetup, check_mocks
from darksignal_cli.methods.method import Method, MethodLike, as_method
from darksignal_cli.mocks.matched_recipe import Assumptions
from darksignal_cli.mocks.recipe import SkySummary

DEFAULT_MOCKS = 400
OTHER_GATES = "The gates are not the default ones."
DEBIASED = "The analysis corrects its spectra for linear regression's forced loss (`debiased`)."
SCOPE = "Anything but the angular clustering of this one sample: not P(k) multipoles, nor cross-correlations."


@dataclass(frozen=True)
class Graded(Result):
    """A result that a pipeline can act on."""

    verdict: Verdict
    reason: str
    tested: tuple[str, ...]
    not_tested: tuple[str, ...]
    assumptions: tuple[str, ...]
    gates: tuple[GateResult, ...]


@dataclass(frozen=True)
class Controls(Graded):
    method: str
    mocks: int
    sky: SkySummary
    controls: tuple[ControlFigures, ...]


def controls(
    source: Source = None,
    method: MethodLike = DEFAULT_METHOD,
    *,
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
    thorough: bool = False,
) -> Controls:
    """Grade a method on up to `mocks` mocks of each control.

    `debiased` declares that the analysis corrects its spectra for linear regression's forced loss. `tests` is
    the number of runs, this one included, that share the chance of a false FAIL. A `thorough` run also
    decides the other controls of a method that fails with spurious templates.
    """
    check_mocks(mocks)
    setup, method = SurveySetup.of(source, assume, seed, blind), as_method(method)
    gates = gates if isinstance(gates, Gates) else Gates.named(gates)
    if method.traits.oracle:
        raise InputError(f"{method.name!r} is an oracle: it sees the truth, so it gets no verdict.")
    if gates.paper and (lmin is not None or lmax is not None):
        raise InputError("The paper's gates average over every scale, so they take no `lmin` or `lmax`.")
    bands = gate_bands(setup.footprint.geometry, lmin, lmax)
    plan = ControlsPlan(setup.prepared(), method, Method("linear"), bands, gates.paper)
    cap_forced_loss = setup.inputs is not None and not debiased
    evidence = gather_evidence(plan, gates, mocks, cap_forced_loss, runner or Runner(), tests, thorough)
    drawn = max(figures.mocks for figures in evidence.figures)
    scales = f"{bands[0].low} ≤ {setup.footprint.geometry.scale_name} < {bands[-1].high}"
    options = {"gates": gates, "mocks": mocks, "lmin": lmin, "lmax": lmax, "debiased": debiased, "blind": blind}
    return Controls(
        *setup.record(method=method.describe(), **options),
        *_verdict(method.label, evidence, drawn),
        tuple(f"{method.label} with {figures.name}, on {figures.mocks} mocks" for figures in evidence.figures),
        _not_tested(setup, gates, scales if lmin or lmax else None),
        _assumptions(setup.sky_summary(), evidence, gates, debiased),
        evidence.gates,
        method.label,
        drawn,
        setup.sky_summary(),
        evidence.figures,
    )


def sky_sentence(sky: SkySummary) -> str:
    noise = f"{sky.density:.4g} galaxies a pixel" if sky.density else f"noise of s.d. {sky.noise_sd:.3g} a pixel"
    spread = "" if math.isnan(sky.signal_sd) else f" of s.d. {sky.signal_sd:.3g}"
    signal = f"a signal{spread} with power {sky.spectrum}"
    return f"Mocks have {signal}, and {noise} ({sky.noise_origin})."


def _verdict(label: str, evidence: Evidence, drawn: int) -> tuple[Verdict, str]:
    if broken := [gate for gate in evidence.gates if is_broken(gate)]:
        worst = max(broken, key=lambda gate: gate.breach)
        return (Verdict.FAIL, f"{label} breaks {len(broken)} of {len(evidence.gates)} gates; {worst.sentence()}.")
    pending = [gate for gate in evidence.gates if gate.verdict is not Verdict.PASS]
    if not pending:
        return (
            Verdict.PASS,
            f"{label} keeps the signal and removes the contamination, within all {len(evidence.gates)} gates.",
        )
    if drawn < FIRST_LOOK:
        return Verdict.INCONCLUSIVE, f"a PASS needs at least {FIRST_LOOK} mocks; raise `mocks`."
    worst = max(pending, key=lambda gate: gate.breach)
    if worst.measure == FORCED_LOSS and worst.breach > 0:
        return Verdict.INCONCLUSIVE, (
            f"these templates force too large a loss on any method: {worst.sentence()}; "
            "use fewer templates, raise `lmin`, or pass `debiased` if your analysis corrects for it."
        )
    return (
        Verdict.INCONCLUSIVE,
        f"{drawn} mocks left {len(pending)} gates undecided; {worst.sentence()}; raise `mocks`.",
    )


def _not_tested(setup: SurveySetup, gates: Gates, scales: str | None) -> tuple[str, ...]:
    lines = [
        "Whether your own map is clean: this grades the method on mocks. "
        "Run: darksignal audit WEIGHTS --templates FILE --data DATA"
    ]
    if setup.survey is None:
        lines.append("Your survey's density, spectrum and selection. Run: darksignal controls DATA --templates FILE")
    if gates.paper:
        lines.append("Each band apart, added power, and preservation under contamination. Run with `gates=default`.")
    if scales:
        lines.append(f"Scales outside {scales}. Run without `lmin` and `lmax`.")
    return (*lines, "Contamination that no template traces.", SCOPE)


def _assumptions(sky: SkySummary, evidence: Evidence, gates: Gates, debiased: bool) -> tuple[str, ...]:
    lines = [sky_sentence(sky)]
    if gates not in (Gates(), Gates(paper=True)):
        lines.append(OTHER_GATES)
    if debiased:
        lines.append(DEBIASED)
    if not any(map(is_broken, evidence.gates)) and any(map(is_thin, evidence.figures)):
        lines.append("The method behaves alike on every sky: so few mocks can miss a failure that strikes only some.")
    return tuple(lines)
