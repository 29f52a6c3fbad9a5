"""A verdict for each band, under the overall one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from darksignal_cli.core.results import Verdict
from darksignal_cli.geometry.bands import Band
from darksignal_cli.grading.gates import GateResult


@dataclass(frozen=True)
class BandVerdict:
    band: Band
    verdict: Verdict


def band_verdicts(
    bands: Sequence[Band], overall: Verdict, gates: Sequence[GateResult], withheld: Collection[Band] = ()
) -> tuple[BandVerdict, ...]:
    """Each band answers to the gates that overlap it, and to those that have no band.

    `withheld` are the bands that something other than a gate keeps from passing. Where neither explains the overall
    verdict, it holds for every band, so that no band passes for want of a test.
    """
    failed = [gate for gate in gates if gate.verdict is Verdict.FAIL]
    unsettled = [gate for gate in gates if gate.verdict is not Verdict.PASS]
    explained = failed if overall is Verdict.FAIL else unsettled or withheld
    if overall is Verdict.PASS or not explained:
        return tuple(BandVerdict(band, overall) for band in bands)

    # A trend is tested on all scales at once. Where some bands' own gates are unsettled, it is theirs to answer for.
    if suspects := [gate.band for gate in unsettled if gate.band and gate.source == "data"]:
        trends = [gate for gate in failed if gate.band is None and gate.source == "data"]
        placed = [replace(gate, band=band) for gate in trends for band in suspects]
        failed, unsettled = ([*(gate for gate in each if gate not in trends), *placed] for each in (failed, unsettled))

    def verdict(band: Band) -> Verdict:
        if overall is Verdict.FAIL and any(_covers(gate, band) for gate in failed):
            return Verdict.FAIL
        undecided = band in withheld or any(_covers(gate, band) for gate in unsettled)
        return Verdict.INCONCLUSIVE if undecided else Verdict.PASS

    return tuple(BandVerdict(band, verdict(band)) for band in bands)


def _covers(gate: GateResult, band: Band) -> bool:
    return gate.band is None or gate.band.overlaps(band)
