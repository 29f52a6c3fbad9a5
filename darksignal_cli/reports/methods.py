"""The paragraph that a report offers for a paper's methods section."""

import re
from collections.abc import Iterable
from math import isnan

from darksignal_cli.core.advice import Advice
from darksignal_cli.core.results import Result, Verdict
from darksignal_cli.grading.controls.verdict import Graded

TEMPLATES_NAMED = 12


def methods_paragraph(result: Result, did: str, *findings: str, not_tested: Iterable[str] = ()) -> str:
    """ "We `did` with DarkSignal 1.2, on these inputs.", then the `findings` as sentences, then what was not tested."""
    provenance = result.provenance
    opening = (
        f"We {did} with DarkSignal {provenance.versions['darksignal-cli']} (seed {provenance.seed}), "
        f"on {_inputs(result)}."
    )
    return " ".join(
        filter(None, [opening, *findings, _listed("The following were not tested", map(_subject, not_tested))])
    )


def graded_paragraph(result: Graded, did: str, *findings: str) -> str:
    """As `methods_paragraph`, with the verdict, the gate nearest to deciding otherwise, and the assumptions."""
    verdict = f"The verdict was {result.verdict}: {_for_a_reader(result.reason)}."
    return methods_paragraph(
        result,
        did,
        verdict,
        _gates(result),
        *findings,
        _listed("The assumptions were as follows", result.assumptions),
        not_tested=result.not_tested,
    )


def _inputs(result: Result) -> str:
    inputs, names = result.inputs, result.inputs.templates
    nside = inputs.geometry.get("nside")
    pixels = f"HEALPix pixels at Nside {nside}" if nside else "pixels of a flat grid"
    named = f" ({', '.join(names)})" if 0 < len(names) <= TEMPLATES_NAMED else ""
    templates = f"{len(names)} template{'s' * (len(names) != 1)}{named}"
    return f"{inputs.pixels:,} {'simulated ' * inputs.simulated}{pixels} with {templates}"


def _gates(result: Graded) -> str:
    if not result.gates:
        return ""
    passed = sum(gate.verdict is Verdict.PASS for gate in result.gates)
    tally = f"Of {len(result.gates)} gates, {passed} passed."
    measured = [g for g in result.gates if g.estimate.low < g.estimate.high and not isnan(g.breach)]
    if result.verdict is not Verdict.PASS or not measured:
        return tally
    return f"{tally} The closest to its limit was this: {max(measured, key=lambda gate: gate.breach).sentence()}."


def _listed(lead: str, lines: Iterable[str]) -> str:
    clauses = [clause for line in lines if (clause := _for_a_reader(line))]
    lowered = (re.sub(r"^[A-Z](?=[a-z ])", lambda first: first[0].lower(), clause) for clause in clauses)
    return f"{lead}: {'; '.join(lowered)}." if clauses else ""


def _subject(line: str) -> str:
    """What a line says was not tested, with any reason in brackets and no later sentence."""
    subject, _, reason = re.split(r"\. (?=[A-Z])", _for_a_reader(line))[0].partition(": ")
    return f"{subject} ({reason})" if reason else subject


def _for_a_reader(line: str) -> str:
    """Without the clauses that tell the user which option to set."""
    text = re.sub(r" \(`[^`]*`\)", "", line.sentence if isinstance(line, Advice) else line)
    first, *rest = re.split(r"(?=[.;] )", text.rstrip("."))
    return "".join([first.replace("`", ""), *(clause for clause in rest if "`" not in clause)])
