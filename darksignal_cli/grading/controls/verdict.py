"""Grading a method on the five controls."""

import math
from dataclasses import dataclass, field, replace

from darksignal_cli.core.advice import Advice, Command, Needed, correct_then_audit
from darksignal_cli.core.results import Result, Verdict
from darksignal_cli.errors import InputError
from darksignal_cli.execution.runner import Runner
from darksignal_cli.grading.band_verdicts import BandVerdict, band_verdicts
from darksignal_cli.grading.controls.figures import FORCED_LOSS, LEFTOVER, ControlFigures
from darksignal_cli.grading.controls.sequential import FIRST_LOOK, Evidence, gather_evidence, is_broken
from darksignal_cli.grading.controls.trials import ControlsPlan
from darksignal_cli.grading.dipole_gates import with_method_dipole
from darksignal_cli.grading.gates import GateResult, Gates
from darksignal_cli.grading.options import DEFAULT_MOCKS, GradingOptions
from darksignal_cli.grading.resemblance import Resemblance
from darksignal_cli.grading.survey_setup import DEFAULT_METHOD, Source, SurveySetup
from darksignal_cli.methods.method import Method, MethodLike, as_method
from darksignal_cli.mocks.matched_recipe import Assumptions
from darksignal_cli.mocks.recipe import SkySummary
from darksignal_cli.statistics.outliers import Outliers

OTHER_GATES = "The gates are not the default ones."
DEBIASED = "The analysis corrects its spectra for linear regression's forced loss (`debiased`)."
SCOPE = "Anything but the angular clustering of this one sample. For parameters or P(k), use the impact command."


@dataclass(frozen=True)
class Graded(Result):
    """A result that a pipeline can act on."""

    verdict: Verdict
    reason: str
    tested: tuple[str, ...]
    not_tested: tuple[str, ...]
    assumptions: tuple[str, ...]
    gates: tuple[GateResult, ...]
    bands: tuple[BandVerdict, ...] = field(default=(), kw_only=True)
    outliers: Outliers | None = field(default=None, kw_only=True)
    resemblance: Resemblance | None = field(default=None, kw_only=True)
    """These two are None without data."""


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
    fail_fast: bool = False,
) -> Controls:
    """Grade a method on up to `mocks` mocks of each control.

    `debiased` declares that the analysis corrects its spectra for linear regression's forced loss. `tests` is
    the number of runs, this one included, that share the chance of a false FAIL. A `thorough` run also
    decides the other controls of a method that fails with spurious templates. With `fail_fast`, the control without
    contamination runs first, and no other does if it fails, which spares a slow method most of its fits.
    """
    options = replace(GradingOptions.of(gates, mocks, lmin, lmax, debiased, runner, tests), fail_fast=fail_fast)
    return grade_method(SurveySetup.of(source, assume, seed, blind), as_method(method), options, thorough)


def grade_method(setup: SurveySetup, method: Method, options: GradingOptions, thorough: bool = False) -> Controls:
    limits, geometry = options.limits, setup.footprint.geometry
    if method.traits.oracle:
        raise InputError(f"{method.name!r} is an oracle: it sees the truth, so it gets no verdict.")
    if limits.paper and (options.lmax or options.lmin or options.debiased):
        raise InputError("The paper's gates average over every scale, so they take no `lmin`, `lmax` or `debiased`.")
    bands = options.bands(geometry)
    resemblance = setup.resemblance(bands)
    evidence = gather_evidence(ControlsPlan.of(setup, method, Method("linear"), bands, limits.paper), options, thorough)
    drawn = max(figures.mocks for figures in evidence.figures)
    verdict, reason = _verdict(method.label, evidence, drawn)
    if verdict is not Verdict.FAIL and resemblance and resemblance.problem:
        verdict, reason = Verdict.INCONCLUSIVE, resemblance.problem
    gates = (*evidence.gates, *(resemblance.gates if resemblance else ()))
    scales = f"{bands[0].low} ≤ {geometry.scale_name} < {bands[-1].high}"
    result = Controls(
        *setup.record(method=method.describe(), **options.describe(), blind=setup.blind),
        verdict,
        reason,
        tuple(f"{method.label} with {figures.name}, on {figures.mocks} mocks" for figures in evidence.figures),
        _not_tested(setup, method, limits, scales if options.cuts_scales else None),
        _assumptions(setup.sky_summary(), evidence, limits, options.debiased),
        gates,
        method.label,
        drawn,
        setup.sky_summary(),
        evidence.figures,
        bands=() if limits.paper else band_verdicts(bands, verdict, gates),
        outliers=setup.outliers,
        resemblance=resemblance,
    )
    return with_method_dipole(result, setup, method, options)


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
        removes = "removes contamination that is linear in the templates"
        if leftover := [gate for gate in evidence.gates if gate.measure == LEFTOVER]:
            removes = f"leaves false power below {leftover[0].limit:g} of it under the selections that the data allow"
        return Verdict.PASS, f"{label} keeps the signal and {removes}, within all {len(evidence.gates)} gates."
    if drawn < FIRST_LOOK:
        return Verdict.INCONCLUSIVE, f"a PASS needs at least {FIRST_LOOK} mocks; raise `mocks`."
    worst = max(pending, key=lambda gate: gate.breach)
    if worst.measure == FORCED_LOSS and worst.breach > 0:
        return Verdict.INCONCLUSIVE, (
            f"these templates force too large a loss on any method: {worst.sentence()}; "
            "use fewer templates, raise `lmin`, or pass `debiased` if your analysis corrects for it."
        )
    if worst.measure == LEFTOVER and worst.breach > 0:
        return Verdict.INCONCLUSIVE, (
            f"{label} may leave contamination in this survey; {worst.sentence()}; "
            "use a more flexible method, or raise `lmin`."
        )
    return (
        Verdict.INCONCLUSIVE,
        f"{drawn} mocks left {len(pending)} gates undecided; {worst.sentence()}; raise `mocks`.",
    )


def _not_tested(setup: SurveySetup, method: Method, gates: Gates, scales: str | None) -> tuple[str, ...]:
    if setup.survey is None:
        sentence = "Your own map: its density, its spectrum, and what the method leaves of its selection."
        lines = [Advice(sentence, Command("controls", {"data": Needed("COUNTS"), "templates": Needed("TEMPLATES")}))]
    else:
        make, check = correct_then_audit()
        changes = {**check.changes, "method": method.name} | ({"gates": None} if gates.paper else {})
        sentence = "Whether your own map is clean: this grades the method on mocks."
        lines = [Advice(sentence, make, replace(check, changes=changes))]
    if gates.paper:
        sentence = "Each band apart, added power, and preservation under contamination."
        lines.append(Advice(sentence, Command("controls", {"gates": None})))
    if scales:
        lines.append(Advice(f"Scales outside {scales}.", Command("controls", {"lmin": None, "lmax": None})))
    return (*lines, "Contamination that no template traces.", SCOPE)


def _assumptions(sky: SkySummary, evidence: Evidence, gates: Gates, debiased: bool) -> tuple[str, ...]:
    lines = [sky_sentence(sky)]
    if gates not in (Gates(), Gates(paper=True)):
        lines.append(OTHER_GATES)
    if debiased:
        lines.append(DEBIASED)
    if not any(map(is_broken, evidence.gates)) and evidence.is_thin:
        lines.append("The method behaves alike on every sky: so few mocks can miss a failure that strikes only some.")
    return tuple(lines)
