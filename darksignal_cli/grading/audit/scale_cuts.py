"""The scales on which audits pass."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from darksignal_cli.core.results import Verdict
from darksignal_cli.geometry.bands import Band
from darksignal_cli.grading.audit.real_signal import TRACER_ERASED

if TYPE_CHECKING:
    from darksignal_cli.grading.audit.verdict import Audit

Scales = dict[str, int]


def passing_scales(
    results: "Sequence[Audit]", barred: Sequence[Band] = (), excuse_noise: bool = False
) -> Scales | None:
    """The `lmin` and `lmax` of the widest run of scales that pass in every result. None if there is none.

    With `excuse_noise`, a tracer that is only too noisy to decide bars no scale.
    """
    barred = [*barred, *(band for each in results for band in _barred(each, excuse_noise and tracer_is_noisy(each)))]
    scales = range(results[0].bands[0].band.low, results[0].bands[-1].band.high)
    is_open = groupby(scales, lambda scale: not any(band.low <= scale < band.high for band in barred))
    runs = [list(run) for passes, run in is_open if passes]
    if not (run := max(runs, key=lambda run: run[-1] / run[0], default=None)):
        return None
    return ({"lmin": run[0]} if run[0] != scales[0] else {}) | ({"lmax": run[-1]} if run[-1] != scales[-1] else {})


def tracer_is_noisy(result: "Audit") -> bool:
    """Whether the tracer withholds a PASS though it has found no sign of erasure."""
    if not (tracer := result.tracer) or tracer.untestable or tracer.holding:
        return False
    rows = (tracer.overall, *tracer.bands)
    if any(row.suspicious or row.foreground_explains or row.verdict is Verdict.FAIL for row in rows):
        return False
    return any(gate.id == TRACER_ERASED and gate.verdict is not Verdict.PASS for gate in result.gates)


def _barred(result: "Audit", excused: bool) -> Iterator[Band]:
    """A tracer has bands of its own, which are finer than the audit's."""
    unsettled = [gate for gate in result.gates if gate.verdict is not Verdict.PASS]
    # No cut escapes a test of all scales, whichever bands answer for it.
    everywhere = any(gate.band is None for gate in unsettled)
    for band in (row.band for row in result.bands if everywhere or row.verdict is not Verdict.PASS):
        own = [g for g in unsettled if g.band is None or (g.band.low < band.high and band.low < g.band.high)]
        if own and all(gate.source == "tracer" for gate in own):
            yield from (gate.band or band for gate in own if not (excused and gate.id == TRACER_ERASED))
        else:
            yield band
